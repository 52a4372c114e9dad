"""Each adapter beside its vendor's SDK. Both talk to one fake, and must send and read the same."""

import json
from dataclasses import dataclass
from typing import get_args

import pytest
from openai.types.shared.chat_model import ChatModel
from openai.types.shared.responses_model import ResponsesModel

from prompttest.core.errors import InputError
from prompttest.models.providers import resolve
from prompttest.models.providers.catalog import needs_responses
from prompttest.models.types import Model, Request
from tests.support import providers_sdks as sdk
from tests.support.model import KEY
from tests.support.project import Project
from tests.support.providers import (
    Recorder,
    answers,
    anthropic_reply,
    ask_once,
    chat_reply,
    gemini_reply,
    output_message,
    responses_reply,
)

ARGUMENTS = {"order": "٥٥٢١"}
FUNCTION = {"name": "track", "arguments": json.dumps(ARGUMENTS)}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
CHAT_TOOL = {"type": "function", "function": {"name": "track", "parameters": SCHEMA}}
FLAT_TOOL = {"type": "function", "strict": False, "name": "track", "parameters": SCHEMA}
REPLIES = {
    sdk.chat: {
        "text": chat_reply(content="ok, नमस्ते"),
        "tool": chat_reply(
            "tool_calls", content=None, tool_calls=[{"type": "function", "function": FUNCTION}]
        ),
        "thinking": chat_reply(reasoning="Let me see."),
        "refusal": chat_reply(content=None, refusal="I cannot help."),
        "filtered": chat_reply("content_filter", content=None),
        "cut off": chat_reply("length"),
        "empty": chat_reply(content=None),
    },
    sdk.responses: {
        "text": responses_reply(output_message("o", None, "k")),
        "tool": responses_reply({"type": "function_call", **FUNCTION}),
        "thinking": responses_reply({"type": "reasoning", "summary": []}, output_message("ok")),
        "refusal": responses_reply(output_message({"type": "refusal", "refusal": "I cannot help."})),
        "filtered": responses_reply(incomplete="content_filter"),
        "cut off": responses_reply(output_message("ok"), incomplete="max_output_tokens"),
        "out of time": responses_reply(output_message("ok"), incomplete="reasoning_deadline_exceeded"),
        "empty": responses_reply(),
    },
    sdk.messages: {
        "text": anthropic_reply("o", "k"),
        "tool": anthropic_reply(
            "ok", {"type": "tool_use", "name": "track", "input": ARGUMENTS}, stop_reason="tool_use"
        ),
        "thinking": anthropic_reply({"type": "thinking", "thinking": "Let me see."}, "ok"),
        "refusal": anthropic_reply(stop_reason="refusal"),
        "cut off": anthropic_reply("ok", stop_reason="max_tokens"),
        "window full": anthropic_reply("ok", stop_reason="model_context_window_exceeded"),
        "paused": anthropic_reply("ok", stop_reason="pause_turn"),
        "empty": anthropic_reply(),
    },
    sdk.generate_content: {
        "text": gemini_reply("o", "k"),
        "tool": gemini_reply({"functionCall": {"name": "track", "args": ARGUMENTS}}),
        "thinking": gemini_reply({"text": "Let me see.", "thought": True}, "ok"),
        "refusal": {**gemini_reply(), "candidates": None, "promptFeedback": {"blockReason": "SAFETY"}},
        "filtered": gemini_reply(finishReason="RECITATION"),
        "cut off": gemini_reply("ok", finishReason="MAX_TOKENS"),
        "empty": gemini_reply(),
    },
}


@dataclass
class Vendor:
    provider: str
    name: str
    params: dict
    call: object = sdk.chat
    client: object = sdk.openai_client
    sdk_path: str = "/v1"
    # Where we translate the parameters.
    sdk_params: dict | None = None


VENDORS = {
    "openai": Vendor("openai", "gpt-6-luna", {"reasoning_effort": "none", "tools": [CHAT_TOOL]}),
    "responses": Vendor("openai", "gpt-5.5-pro-2026-04-23", {"reasoning": {"effort": "high"}}, sdk.responses),
    "responses for tools": Vendor(
        "openai",
        "gpt-6-luna",
        {
            "reasoning_effort": "low",
            "tools": [CHAT_TOOL],
            "tool_choice": {"type": "function", "function": {"name": "track"}},
            "max_completion_tokens": 500,
            "verbosity": "low",
            "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        },
        sdk.responses,
        sdk_params={
            "reasoning": {"effort": "low"},
            "tools": [FLAT_TOOL],
            "tool_choice": {"type": "function", "name": "track"},
            "max_output_tokens": 500,
            "text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}, "verbosity": "low"},
        },
    ),
    "azure": Vendor("azure", "my-deployment", {"seed": 7}, sdk_path="/openai/v1"),
    "bedrock": Vendor("bedrock", "openai.gpt-oss-20b", {}, sdk.chat, sdk.bedrock_openai_client, "/openai/v1"),
    "bedrock claude": Vendor(
        "bedrock", "anthropic.claude-haiku-5-5", {}, sdk.messages, sdk.bedrock_anthropic_client, "/anthropic"
    ),
    "openrouter": Vendor("openrouter", "openai/gpt-6-luna", {"temperature": 0.5}, sdk_path="/api/v1"),
    "compatible": Vendor("my-server", "gpt-5.5-pro", {}),
    "anthropic": Vendor(
        "anthropic",
        "claude-haiku-5-5",
        {"max_tokens": 500, "tools": [{"name": "track", "input_schema": SCHEMA}]},
        sdk.messages,
        sdk.anthropic_client,
        "",
    ),
    "gemini": Vendor(
        "gemini",
        "gemini-3.8-flash",
        {
            "maxOutputTokens": 500,
            "stopSequences": ["END"],
            "labels": {"team": "support"},
            "tools": [{"functionDeclarations": [{"name": "track"}]}],
            "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        },
        sdk.generate_content,
        sdk.gemini_client,
        "",
    ),
}


@pytest.fixture
def server():
    with Recorder() as recorder:
        yield recorder


@pytest.fixture
def project(tmp_path, server):
    paths = {"BEDROCK": "/openai/v1", "OPENROUTER": "/api/v1", "ANTHROPIC": "", "GEMINI": "/v1beta"}
    paths |= dict.fromkeys(("OPENAI", "MY_SERVER"), "/v1/")
    env = {f"{name}_BASE_URL": server.url + path for name, path in paths.items()}
    env |= {f"{name}_API_KEY": KEY for name in (*paths, "AZURE_OPENAI") if name != "BEDROCK"}
    return Project(tmp_path, {**env, "AZURE_OPENAI_ENDPOINT": server.url, "AWS_BEARER_TOKEN_BEDROCK": KEY})


def both_readings(project, server, vendor):
    model = {"provider": vendor.provider, "name": vendor.name, "params": vendor.params}
    ran = ask_once(project, model, sdk.SYSTEM, sdk.TURNS)
    (answer,), usage = answers(ran), ran.result["usage"]["model"]
    assert answer["error"] is None
    reasons = set(answer["failures"].values()) - {"the answer is empty"}
    ours = sdk.Reading(
        answer["text"],
        [(call["name"], json.loads(call["arguments"])) for call in answer["tool_calls"]],
        not any(
            reason.startswith(("the answer was", "the model", "the request", "the provider"))
            for reason in reasons
        ),
        answer["served_model"],
        usage["input_tokens"],
        usage["output_tokens"],
    )
    with vendor.client(server.url + vendor.sdk_path) as client:
        return ours, vendor.call(client, vendor.name, vendor.sdk_params or vendor.params), answer


@pytest.mark.parametrize("vendor", VENDORS.values(), ids=VENDORS)
def test_the_request_is_the_sdks(project, server, vendor):
    server.script = lambda received: REPLIES[vendor.call]["text"]
    our_reading, their_reading, answer = both_readings(project, server, vendor)
    ours, theirs = server.received
    # Google's SDK gives the system text a role, which the API ignores.
    theirs.body.get("systemInstruction", {}).pop("role", None)
    assert (ours.method, ours.path, ours.body) == (theirs.method, theirs.path, theirs.body)
    for header in ("authorization", "x-goog-api-key", "content-type"):
        assert ours.headers.get(header) == theirs.headers.get(header)
    assert ("anthropic-version" in ours.headers) == ("anthropic-version" in theirs.headers)
    assert our_reading == their_reading
    assert answer["passed"]


@pytest.mark.parametrize(
    ("vendor", "kind"),
    [
        (name, kind)
        for name in ("openai", "responses", "anthropic", "gemini")
        for kind in REPLIES[VENDORS[name].call]
        if kind != "text"
    ],
)
def test_the_reply_is_read_as_the_sdk_reads_it(project, server, vendor, kind):
    server.script = lambda received: REPLIES[VENDORS[vendor].call][kind]
    ours, theirs, answer = both_readings(project, server, VENDORS[vendor])
    assert ours == theirs
    assert answer["passed"] == (theirs.is_whole and "ok" in theirs.text)


def test_gemini_is_asked_to_continue_as_its_sdk_does(project, server):
    unfinished = gemini_reply("o", finishReason="CONTINUATION", continuationToken="bW9yZQ==")
    server.script = lambda received: gemini_reply("k") if "continuationToken" in received.body else unfinished
    ours, theirs, _ = both_readings(project, server, VENDORS["gemini"])
    assert ours == theirs
    assert (ours.text, ours.output_tokens) == ("ok", 40)
    assert [each.body.get("continuationToken") for each in server.received] == [None, "bW9yZQ=="] * 2


def test_an_answer_that_never_stops_continuing_is_cut_off(project, server):
    server.script = lambda received: gemini_reply(
        "ok", finishReason="CONTINUATION", continuationToken="bW9yZQ=="
    )
    ran = ask_once(project, {"provider": "gemini", "name": "gemini-3.8-flash"})
    assert "cut off" in answers(ran)[0]["failures"]["contains: ok"]
    assert len(server.received) == 8


def test_a_disabled_gemini_account_is_not_a_failed_run(project, server):
    server.script = lambda received: gemini_reply(finishReason="PUP_LIMITED_DISABLED")
    assert ask_once(project, {"provider": "gemini", "name": "gemini-3.8-flash"}).verdict == "undecided"


def test_a_compatible_servers_thinking_is_no_part_of_the_answer(project, server):
    content = [{"type": "thinking", "thinking": "…"}, {"type": "text", "text": "ok"}]
    server.script = lambda received: chat_reply(content=content)
    assert answers(ask_once(project, {"provider": "my-server", "name": "qwen3"}))[0]["text"] == "ok"


def test_openai_bills_the_organization_and_project_that_the_sdk_would(project, server):
    project.env |= {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj_2"}
    ask_once(project, {"provider": "openai", "name": "gpt-6-luna"})
    headers = server.received[0].headers
    assert (headers["openai-organization"], headers["openai-project"]) == ("org-1", "proj_2")


def test_one_model_can_be_compared_across_two_apis(project, server):
    server.script = lambda received: REPLIES[sdk.responses if "input" in received.body else sdk.chat]["text"]
    ask_once(project, {"provider": "openai", "name": "gpt-6-luna"})
    project.commit({})
    server.received.clear()
    suite = project.root / "support.prompttest.yaml"
    suite.write_text(suite.read_text().replace("  name:", "  api: responses\n  name:"))
    project.run("--no-cache")
    assert sorted(each.path for each in server.received) == ["/v1/chat/completions", "/v1/responses"]


def test_models_that_the_sdk_lists_only_for_responses_go_there():
    listed = {name for part in get_args(ResponsesModel) for name in get_args(part)}
    only = listed - set(get_args(ChatModel))
    assert only
    assert [name for name in only if not needs_responses(Request(Model("openai", name), []))] == []


@pytest.mark.parametrize(
    ("provider", "name", "env", "address"),
    [
        ("openai", "m", {}, "https://api.openai.com/v1"),
        ("anthropic", "m", {}, "https://api.anthropic.com"),
        ("gemini", "m", {}, "https://generativelanguage.googleapis.com/v1beta"),
        ("openrouter", "m", {}, "https://openrouter.ai/api/v1"),
        (
            "azure",
            "m",
            {"AZURE_OPENAI_ENDPOINT": "https://a.openai.azure.com/"},
            "https://a.openai.azure.com/openai/v1",
        ),
        ("bedrock", "m", {"AWS_REGION": "r"}, "https://bedrock-runtime.r.amazonaws.com/openai/v1"),
        ("bedrock", "m", {"AWS_REGION": "cn-r"}, "https://bedrock-runtime.cn-r.amazonaws.com.cn/openai/v1"),
        (
            "bedrock",
            "us.anthropic.m",
            {"AWS_REGION": "r"},
            "https://bedrock-runtime.r.amazonaws.com/anthropic",
        ),
        ("ollama", "m", {}, "http://localhost:11434"),
        ("vllm", "m", {}, "http://localhost:8000/v1"),
        ("llamacpp", "m", {}, "http://localhost:8080/v1"),
    ],
)
def test_default_addresses(provider, name, env, address):
    """Only the text is compared; nothing is sent."""
    endpoint = resolve(Model(provider, name), {f"{provider.upper()}_API_KEY": KEY, **env})
    assert endpoint.address == address
    assert endpoint.capacity.may_queue == address.startswith("http:")


@pytest.mark.parametrize(
    ("provider", "env", "named"),
    [
        ("openai", {}, "OPENAI_API_KEY"),
        ("openai", {"OPENAI_API_KEY": "two\nlines"}, "OPENAI_API_KEY holds a line break"),
        ("bedrock", {}, "AWS_REGION"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "a.example"}, "AZURE_OPENAI_ENDPOINT is not a web address"),
        ("my-server", {}, "MY_SERVER_BASE_URL"),
    ],
)
def test_a_missing_or_broken_setting_is_named(provider, env, named):
    with pytest.raises(InputError, match=named):
        resolve(Model(provider, "m"), env)
