"""The five APIs from the server's side. Nothing here uses the product's own dialects."""

import json
from dataclasses import dataclass, field

from tests.support.providers import anthropic_reply, chat_reply, gemini_reply, output_message, responses_reply


@dataclass
class Entry:
    """One message of a request. A tool's result is an entry of its own."""

    role: str
    text: str = ""
    # Of the assistant: (id, name) for each call.
    calls: list = field(default_factory=list)
    signature: str | None = None
    # Of a tool: the id of its call.
    answers: str | None = None
    files: int = 0


def pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def content_entry(role, content, **more):
    if not isinstance(content, list):
        return Entry(role, content or "", **more)
    texts = [part["text"] for part in content if "text" in part and not part.get("thought")]
    kinds = ("image_url", "file", "file_data", "source", "inlineData", "image", "document")
    files = sum(any(kind in part for kind in kinds) for part in content)
    return Entry(role, "".join(texts), files=files, **more)


class Chat:
    """With a signature on the first call, as Gemini's compatible endpoint gives it."""

    name, route = "chat", "/chat/completions"

    def tools(self, body):
        return [tool["function"] for tool in body.get("tools", [])]

    def entries(self, body):
        for message in body["messages"]:
            entry = content_entry(
                message["role"], message.get("content"), answers=message.get("tool_call_id")
            )
            for call in message.get("tool_calls") or []:
                entry.calls.append((call["id"], call["function"]["name"]))
                entry.signature = entry.signature or call.get("extra_content", {}).get("signature")
            yield entry

    def reply(self, text, calls, signature):
        written = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in calls
        ]
        if not written:
            return chat_reply(content=text)
        written[0]["extra_content"] = {"signature": signature}
        return chat_reply("tool_calls", content=text or None, tool_calls=written)

    def events(self, reply):
        (choice,) = reply["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(message["content"] or ""))]
        for index, call in enumerate(message.get("tool_calls", [])):
            function = call["function"]
            parts = [{**call, "function": {**function, "arguments": ""}}]
            parts += [{"function": {"arguments": piece}} for piece in pieces(function["arguments"])]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": reply["model"]}
        for delta in deltas:
            yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
        yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        yield {**chunk, "choices": [], "usage": reply["usage"]}


class Responses:
    name, route = "responses", "/responses"

    def tools(self, body):
        return body.get("tools", [])

    def entries(self, body):
        entries = [Entry("system", body["instructions"])] if "instructions" in body else []
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "function_call_output":
                entries.append(content_entry("tool", item["output"], answers=item["call_id"]))
                continue
            if item.get("role", "assistant") != "assistant":
                entries.append(content_entry(item["role"], item["content"]))
                continue
            if entries[-1].role != "assistant":
                entries.append(Entry("assistant"))
            if kind == "reasoning":
                entries[-1].signature = item.get("encrypted_content")
            elif kind == "function_call":
                entries[-1].calls.append((item["call_id"], item["name"]))
            else:
                entries[-1].text += content_entry("assistant", item["content"]).text
        return entries

    def reply(self, text, calls, signature):
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}]
        if text:
            output.append({**output_message(text), "id": "msg_1", "status": "completed"})
        for id, name, arguments in calls:
            call = {"id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            output.append({"type": "function_call", **call})
        return responses_reply(*output)

    def events(self, reply):
        yield {"type": "response.created", "response": {**reply, "status": "in_progress", "output": []}}
        for index, item in enumerate(reply["output"]):
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": reply}


class Messages:
    name, route = "messages", ("/v1/messages", ":rawPredict")

    def tools(self, body):
        return body.get("tools", [])

    def entries(self, body):
        yield content_entry("system", body.get("system"))
        for message in body["messages"]:
            entry = content_entry(message["role"], message["content"])
            blocks = message["content"] if isinstance(message["content"], list) else []
            # Results count only ahead of everything else.
            while blocks and blocks[0]["type"] == "tool_result":
                yield content_entry("tool", blocks[0]["content"], answers=blocks[0]["tool_use_id"])
                blocks = blocks[1:]
            for block in blocks:
                entry.signature = entry.signature or block.get("signature")
                if block["type"] == "tool_use":
                    entry.calls.append((block["id"], block["name"]))
            if blocks or entry.text:
                yield entry

    def reply(self, text, calls, signature):
        blocks = [
            {"type": "thinking", "thinking": "Let me see.", "signature": signature},
            *filter(None, [text]),
        ]
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        return {
            **anthropic_reply(*blocks, stop_reason="tool_use" if calls else "end_turn"),
            "role": "assistant",
        }

    def events(self, reply):
        start = {**reply, "content": [], "stop_reason": None, "usage": {**reply["usage"], "output_tokens": 1}}
        yield {"type": "message_start", "message": start}
        yield {"type": "ping"}
        for index, block in enumerate(reply["content"]):
            kind = block["type"]
            if kind == "tool_use":
                empty, text = {"input": {}}, json.dumps(block["input"]) if block["input"] else ""
                deltas = [{"type": "input_json_delta", "partial_json": each} for each in ["", *pieces(text)]]
            else:
                empty = {key: "" for key in block if key != "type"}
                deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
            yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": reply["usage"]["output_tokens"], "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


class Gemini:
    """A call without an id is known by its tool's name."""

    name, route = "gemini", (":generateContent", ":streamGenerateContent")

    def tools(self, body):
        return [each for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]

    def entries(self, body):
        yield content_entry("system", body.get("systemInstruction", {}).get("parts"))
        for content in body["contents"]:
            parts = content["parts"]
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            for result in results:
                yield Entry("tool", json.dumps(result["response"]), answers=result.get("id", result["name"]))
            if not results:
                entry = content_entry(content["role"].replace("model", "assistant"), parts)
                calls = [part for part in parts if "functionCall" in part]
                for call in (part["functionCall"] for part in calls):
                    entry.calls.append((call.get("id", call["name"]), call["name"]))
                entry.signature = (calls or parts)[0].get("thoughtSignature")
                yield entry

    def reply(self, text, calls, signature):
        parts = [{"functionCall": {"id": id, "name": name, "args": given}} for id, name, given in calls]
        if parts:
            parts[0]["thoughtSignature"] = signature
            return gemini_reply(*filter(None, [text]), *parts)
        return gemini_reply({"text": text, "thoughtSignature": signature})

    def events(self, reply):
        (candidate,) = reply["candidates"]
        for part in candidate["content"]["parts"]:
            parts = [{"text": piece} for piece in pieces(part["text"])] if list(part) == ["text"] else [part]
            for each in parts:
                content = {"role": "model", "parts": [each]}
                yield {"candidates": [{"content": content}], "usageMetadata": {"promptTokenCount": 1}}
        yield {**reply, "candidates": [{"finishReason": "STOP"}]}


class Converse:
    name, route = "converse", "/converse"

    def tools(self, body):
        return [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", [])]

    def entries(self, body):
        yield content_entry("system", body.get("system"))
        for message in body["messages"]:
            entry = content_entry(message["role"], message["content"])
            for block in message["content"]:
                if result := block.get("toolResult"):
                    yield content_entry("tool", result["content"], answers=result["toolUseId"])
                elif use := block.get("toolUse"):
                    entry.calls.append((use["toolUseId"], use["name"]))
                elif reasoning := block.get("reasoningContent"):
                    entry.signature = reasoning["reasoningText"].get("signature")
            if entry.text or entry.calls or entry.files:
                yield entry

    def reply(self, text, calls, signature):
        blocks = [{"reasoningContent": {"reasoningText": {"text": "Let me see.", "signature": signature}}}]
        blocks += [{"text": text}] if text else []
        blocks += [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in calls]
        usage = {"inputTokens": 10, "outputTokens": 20, "totalTokens": 120}
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {**usage, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
            "metrics": {"latencyMs": 1},
        }


FORMATS = (Chat(), Responses(), Messages(), Gemini(), Converse())
