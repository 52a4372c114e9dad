"""One conversation through each vendor's own SDK. Every client is given the fake's address."""

import json
from dataclasses import dataclass

import anthropic
import openai
from google import genai
from openai.providers import bedrock

from tests.support.model import KEY

SYSTEM = "Be brief."
TURNS = [
    {"role": "user", "content": "مرحبا"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Where is it?"},
]
MESSAGES = [{"role": "system", "content": SYSTEM}, *TURNS]


@dataclass
class Reading:
    text: str
    tool_calls: list
    is_whole: bool
    served_model: str
    input_tokens: int
    output_tokens: int


def openai_client(url):
    return openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)


def bedrock_openai_client(url):
    return openai.OpenAI(provider=bedrock(base_url=url, api_key=KEY), max_retries=0)


def anthropic_client(url):
    return anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)


def bedrock_anthropic_client(url):
    return anthropic.AnthropicBedrockMantle(base_url=url, api_key=KEY, aws_region="us-east-1", max_retries=0)


def gemini_client(url):
    return genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url, "api_version": "v1beta"})


def chat(client, name, params):
    reply = client.chat.completions.create(model=name, messages=MESSAGES, **params)
    (choice,) = reply.choices
    message = choice.message
    return Reading(
        message.content or "",
        [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []],
        choice.finish_reason in ("stop", "tool_calls") and not message.refusal,
        reply.model,
        reply.usage.prompt_tokens,
        reply.usage.completion_tokens,
    )


def responses(client, name, params):
    reply = client.responses.create(model=name, input=MESSAGES, store=False, **params)
    parts = [part for item in reply.output if item.type == "message" for part in item.content]
    return Reading(
        reply.output_text,
        [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"],
        reply.status == "completed" and not any(part.type == "refusal" for part in parts),
        reply.model,
        reply.usage.input_tokens,
        reply.usage.output_tokens,
    )


def messages(client, name, params):
    reply = client.messages.create(
        model=name, system=SYSTEM, messages=TURNS, **{"max_tokens": 8192, **params}
    )
    usage = reply.usage
    return Reading(
        "".join(block.text for block in reply.content if block.type == "text"),
        [(block.name, block.input) for block in reply.content if block.type == "tool_use"],
        reply.stop_reason in ("end_turn", "stop_sequence", "tool_use"),
        reply.model,
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        usage.output_tokens,
    )


def generate_content(client, name, params):
    contents = [
        {"role": turn["role"].replace("assistant", "model"), "parts": [{"text": turn["content"]}]}
        for turn in TURNS
    ]
    config = {"system_instruction": SYSTEM, "automatic_function_calling": {"disable": True}, **params}
    reply = client.models.generate_content(model=name, contents=contents, config=config)
    usage = reply.usage_metadata
    sent = usage.prompt_token_count + usage.tool_use_prompt_token_count
    return Reading(
        reply.text or "",
        [(call.name, call.args) for call in reply.function_calls or []],
        bool(reply.candidates) and reply.candidates[0].finish_reason == "STOP",
        reply.model_version,
        sent,
        usage.total_token_count - sent,
    )
