"""One agent's conversation, held by us and by each vendor's SDK, written as their documents show it.

The user sends a picture and a PDF, after an earlier exchange with a tool that no model wrote. The model calls
two tools at once, of which one fails, and then a third. After its answer, the user thanks it.
"""

import base64
import json
from contextlib import closing

import botocore.config
import botocore.session
import requests
from google.genai import types

from prompttest.core.media import MediaStore
from prompttest.core.messages import tool_result
from prompttest.core.tools import read_tools
from prompttest.models.providers import resolve
from prompttest.models.types import Model, Request
from tests.support import providers_sdks as sdk
from tests.support.providers_fake import AWS_ENV, MODELS, Turn

PNG, PDF = b"\x89PNG\r\n\x1a\n\xfb\xff\xfe picture", b"%PDF-1.7 invoice"
PNG64, PDF64 = base64.b64encode(PNG).decode(), base64.b64encode(PDF).decode()
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = {"track": "Finds an order.", "refund": "Pays it back."}
SYSTEM, FIRST, QUESTION, THANKS = "Be brief.", "Where is 1?", "And this one, ٢?", "Thanks."
EARLIER, SHIPPED, FAILURE = {"order": "1"}, {"status": "shipped"}, "No such order."
FINAL = "ok, it has\u2028shipped नमस्ते"


def script(conversation):
    if conversation.input == THANKS:
        return "Welcome."
    if len(conversation.results) == 1:
        return Turn("One moment.", [("track", {"order": "٢"}), ("refund", {"order": "3"})])
    if len(conversation.results) == 3:
        return Turn(calls=[("track", {})])
    return FINAL


def opening(store):
    return [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": FIRST},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "c1", "name": "track", "arguments": json.dumps(EARLIER)}],
        },
        tool_result("c1", json.dumps(SHIPPED)),
        {"role": "assistant", "content": "Shipped."},
        {"role": "user", "content": QUESTION, "media": [store.add(PNG, "a.png"), store.add(PDF, "b.pdf")]},
    ]


def neutral_tools():
    return read_tools(
        [{"name": name, "description": text, "inputSchema": SCHEMA} for name, text in TOOLS.items()]
    )


def post(request, env):
    """One call, with nothing but the endpoint and its dialect."""
    endpoint = resolve(request.model, env)
    path, body = endpoint.dialect.write(request)
    url, content = endpoint.address + path, json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **endpoint.headers}
    if endpoint.signer:
        headers |= endpoint.signer.headers(url, content)
    with requests.Session() as session:
        session.trust_env = False
        reply = session.post(url, content, headers=headers, timeout=60)
    return endpoint.dialect.read(reply.json()) if reply.ok else None


def ours(fake, api, change=lambda messages: messages):
    """Returns the messages at the end, or None if a request was refused. `change` may spoil each request."""
    store = MediaStore()
    model, messages = Model(**MODELS[api]), opening(store)
    while answer := post(Request(model, change(messages), neutral_tools(), store), fake.env):
        messages.append(answer.as_message(len(messages)))
        for call in messages[-1].get("tool_calls", []):
            is_error = call["name"] == "refund"
            messages.append(tool_result(call["id"], FAILURE if is_error else json.dumps(SHIPPED), is_error))
        if answer.text == FINAL:
            messages.append({"role": "user", "content": THANKS})
        elif not answer.tool_calls:
            return messages
    return None


def _text_result(name):
    return f"Error: {FAILURE}" if name == "refund" else json.dumps(SHIPPED)


def chat(fake):
    tools = [
        {"type": "function", "function": {"name": name, "description": text, "parameters": SCHEMA}}
        for name, text in TOOLS.items()
    ]
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": json.dumps(EARLIER)}}
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}},
        {"type": "file", "file": {"filename": "b.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"}},
        {"type": "text", "text": QUESTION},
    ]
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": FIRST},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps(SHIPPED)},
        {"role": "assistant", "content": "Shipped."},
        {"role": "user", "content": parts},
    ]
    with sdk.openai_client(f"{fake.url}/v1") as client:
        for _ in range(4):
            reply = client.chat.completions.create(
                model=MODELS["chat"]["name"], messages=messages, tools=tools
            )
            message = reply.choices[0].message
            results = [
                {"role": "tool", "tool_call_id": call.id, "content": _text_result(call.function.name)}
                for call in message.tool_calls or []
            ]
            messages += [message, *(results or [{"role": "user", "content": THANKS}])]


def responses(fake):
    tools = [
        {"type": "function", "name": name, "description": text, "parameters": SCHEMA, "strict": False}
        for name, text in TOOLS.items()
    ]
    parts = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG64}", "detail": "auto"},
        {"type": "input_file", "filename": "b.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"},
        {"type": "input_text", "text": QUESTION},
    ]
    items = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": FIRST},
        {"type": "function_call", "call_id": "c1", "name": "track", "arguments": json.dumps(EARLIER)},
        {"type": "function_call_output", "call_id": "c1", "output": json.dumps(SHIPPED)},
        {"role": "assistant", "content": "Shipped."},
        {"role": "user", "content": parts},
    ]
    with sdk.openai_client(f"{fake.url}/v1") as client:
        for _ in range(4):
            reply = client.responses.create(
                model=MODELS["responses"]["name"], input=items, tools=tools, store=False
            )
            results = [
                {"type": "function_call_output", "call_id": item.call_id, "output": _text_result(item.name)}
                for item in reply.output
                if item.type == "function_call"
            ]
            items += [*reply.output, *(results or [{"role": "user", "content": THANKS}])]


def messages(fake):
    def result(id, name):
        outcome = (
            {"content": FAILURE, "is_error": True} if name == "refund" else {"content": json.dumps(SHIPPED)}
        )
        return {"type": "tool_result", "tool_use_id": id, **outcome}

    tools = [{"name": name, "description": text, "input_schema": SCHEMA} for name, text in TOOLS.items()]
    blocks = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG64}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF64}},
        {"type": "text", "text": QUESTION},
    ]
    turns = [
        {"role": "user", "content": FIRST},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "track", "input": EARLIER}],
        },
        {"role": "user", "content": [result("c1", "track")]},
        {"role": "assistant", "content": "Shipped."},
        {"role": "user", "content": blocks},
    ]
    with sdk.anthropic_client(fake.url) as client:
        for _ in range(4):
            reply = client.messages.create(
                model=MODELS["messages"]["name"], max_tokens=8192, system=SYSTEM, messages=turns, tools=tools
            )
            results = [result(block.id, block.name) for block in reply.content if block.type == "tool_use"]
            turns += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results or THANKS},
            ]


def gemini(fake):
    def result(name, id=None):
        response = {"error": FAILURE} if name == "refund" else SHIPPED
        return types.Part(function_response=types.FunctionResponse(name=name, id=id, response=response))

    declarations = [
        types.FunctionDeclaration(name=name, description=text, parameters_json_schema=SCHEMA)
        for name, text in TOOLS.items()
    ]
    config = types.GenerateContentConfig(
        system_instruction=SYSTEM,
        tools=[types.Tool(function_declarations=declarations)],
        automatic_function_calling={"disable": True},
    )
    call = {"name": "track", "args": EARLIER}
    files = [
        types.Part.from_bytes(data=PNG, mime_type="image/png"),
        types.Part.from_bytes(data=PDF, mime_type="application/pdf"),
    ]
    contents = [
        types.UserContent(FIRST),
        types.ModelContent(
            types.Part(function_call=call, thought_signature="skip_thought_signature_validator")
        ),
        types.UserContent(result("track")),
        types.ModelContent("Shipped."),
        types.UserContent([*files, QUESTION]),
    ]
    with sdk.gemini_client(fake.url) as client:
        for _ in range(4):
            reply = client.models.generate_content(
                model=MODELS["gemini"]["name"], contents=contents, config=config
            )
            results = [result(call.name, call.id) for call in reply.function_calls or []]
            contents += [reply.candidates[0].content, types.UserContent(results or THANKS)]


def converse_client(url):
    """It is given everything, so that it looks for no credentials."""
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        AWS_ENV["AWS_REGION"],
        endpoint_url=url,
        aws_access_key_id=AWS_ENV["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=AWS_ENV["AWS_SECRET_ACCESS_KEY"],
        aws_session_token=AWS_ENV["AWS_SESSION_TOKEN"],
        config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}, defaults_mode="legacy"),
    )
    return closing(client)


def converse(fake):
    def result(id, name):
        if name == "refund":
            return {"toolResult": {"toolUseId": id, "content": [{"text": FAILURE}], "status": "error"}}
        return {"toolResult": {"toolUseId": id, "content": [{"text": json.dumps(SHIPPED)}]}}

    tools = [
        {"toolSpec": {"name": name, "description": text, "inputSchema": {"json": SCHEMA}}}
        for name, text in TOOLS.items()
    ]
    blocks = [
        {"image": {"format": "png", "source": {"bytes": PNG}}},
        {"document": {"format": "pdf", "name": "document 5-2", "source": {"bytes": PDF}}},
        {"text": QUESTION},
    ]
    turns = [
        {"role": "user", "content": [{"text": FIRST}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c1", "name": "track", "input": EARLIER}}],
        },
        {"role": "user", "content": [result("c1", "track")]},
        {"role": "assistant", "content": [{"text": "Shipped."}]},
        {"role": "user", "content": blocks},
    ]
    with converse_client(fake.url) as client:
        for _ in range(4):
            message = client.converse(
                modelId=MODELS["converse"]["name"],
                system=[{"text": SYSTEM}],
                messages=turns,
                toolConfig={"tools": tools},
            )["output"]["message"]
            uses = [block["toolUse"] for block in message["content"] if "toolUse" in block]
            results = [result(use["toolUseId"], use["name"]) for use in uses]
            turns += [message, {"role": "user", "content": results or [{"text": THANKS}]}]


THEIRS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini, "converse": converse}


def as_google_reads_it(body):
    """Google's SDK writes empty settings, some keys in snake case, URL-safe base64, and a system role."""
    assert body.pop("generationConfig") == {}
    body.get("systemInstruction", {}).pop("role", None)
    text = json.dumps(body).replace(base64.urlsafe_b64encode(PNG).decode(), PNG64)
    return json.loads(
        text.replace("parameters_json_schema", "parametersJsonSchema").replace("mime_type", "mimeType")
    )
