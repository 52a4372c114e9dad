"""Messages, tools and files before any API sees them, and reasoning in an answer's text."""

import json
import tracemalloc
from dataclasses import replace

import pytest

from prompttest.core.answer import Answer
from prompttest.core.media import MediaStore
from prompttest.core.messages import find_history_mistake, tool_result
from prompttest.core.serialize import to_json
from prompttest.core.tools import Tool, ToolError, read_tools
from prompttest.models.providers import chat
from prompttest.models.providers.media_limits import MB, find_media_mistake
from prompttest.models.reasoning import without_reasoning
from prompttest.models.types import Model, Request
from tests.support.providers import chat_reply

MODEL = Model("openai", "gpt-6-luna")
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "مرحبا"}]
PNG, GIF, PDF = b"\x89PNG\r\n\x1a\n", b"GIF89a", b"%PDF-1.7"
SCHEMA = {"type": "object", "properties": {"type": {"type": "array", "items": {"type": ["string", "null"]}}}}
ABOUT = {"name": "track", "description": "Finds it."}


@pytest.mark.parametrize(
    ("model", "model_id", "key"),
    [
        (
            MODEL,
            "2ed7680a72c85c10a120ab01a31bf2f5d91de0934a095f46945a76c8500ab0db",
            "9cfd3e3de35880e77e99de33e179247d7e355139eab2b7a6acb1ab12e7911488",
        ),
        (
            Model("anthropic", "claude-haiku-5-5", {"max_tokens": 500, "betas": ["a"]}),
            "a86969da7b5196fc3c15010cd08a43b8e7be933ffcb17e2779e8e48155f6c4e5",
            "6807c32ed94ce41a474b5d6de7a246c012ff9987fb86c5feec0d92736886c2a7",
        ),
        (
            Model("azure", "bot", {"seed": 1}, "responses"),
            "93174cdea539b80c942ec82757f25a5dc97247c92c26a94adcbcf0dfe4b6e60c",
            "e23ffd249fb3d65af2b378cecf01a91afc2ac0a1afbc33fc6c0325a1c8e66ea8",
        ),
    ],
)
def test_ids_are_those_that_version_0_1_made(model, model_id, key):
    assert (model.id, Request(model, MESSAGES).key) == (model_id, key)


def attached(store, *contents, role="user", text="What is this?"):
    return [{"role": role, "content": text, "media": [store.add(each, "a.png") for each in contents]}]


def test_all_that_a_model_sees_is_in_the_key():
    plain, store = Request(MODEL, MESSAGES), MediaStore()
    tools = [Tool("a"), Tool("b"), Tool("a", "Finds it."), Tool("a", "", SCHEMA), Tool("a", strict=True)]
    requests = [
        plain,
        replace(plain, model=replace(MODEL, headers={"anthropic-beta": "a"})),
        *(replace(plain, tools=(tool,)) for tool in tools),
        *(replace(plain, messages=attached(store, PNG + ending)) for ending in (b"1", b"2")),
    ]
    assert len({request.key for request in requests}) == len(requests)
    assert replace(plain, model=replace(MODEL, allow_alias=True), media_store=store).key == plain.key


def test_a_picture_in_many_cases_is_held_once():
    store, picture = MediaStore(), PNG + bytes(3 * MB)
    tracemalloc.start()
    requests = [Request(MODEL, attached(store, picture), media_store=store) for _ in range(20)]
    assert len({request.key for request in requests}) == 1
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 5 * MB
    assert len(json.dumps(requests[0].messages)) < 300


def test_a_turn_can_be_stored_whatever_the_model_wrote():
    call = {"id": "\ud800", "function": {"name": "track", "arguments": "{}"}}
    answer = chat.read(chat_reply(reasoning="\ud800", tool_calls=[call]))
    assert json.loads(to_json(answer).encode())["raw_turn"] == answer.raw_turn


@pytest.mark.parametrize(
    ("provider", "name", "contents", "mistake"),
    [
        ("openai", "m", [PNG, GIF, PDF, b"\xff\xd8\xff", b"RIFF\n\0\0\0WEBP"], None),
        ("openai", "m", [b"PK\x03\x04"], "does not take"),
        ("openai", "m", [b""], "does not take"),
        ("gemini", "m", [GIF], "does not take"),
        ("vertex", "claude-haiku-5-5", [GIF], None),
        ("ollama", "m", [PDF], "does not take"),
        ("anthropic", "m", [PNG + bytes(4 * MB)], None),
        ("bedrock", "anthropic.m", [PNG + bytes(4 * MB)], "over 3.75 MB"),
        ("bedrock", "amazon.nova", [PDF + bytes(5 * MB)], "over 4.5 MB"),
        ("gemini", "m", [PNG + bytes(4 * MB)] * 19, "over 75 MB together"),
        ("bedrock", "amazon.nova", [PNG] * 20 + [PDF] * 5, None),
        ("bedrock", "amazon.nova", [PNG] * 21, "at most 20 images"),
        ("bedrock", "amazon.nova", [PDF] * 6, "at most 5 PDFs"),
        ("bedrock", "anthropic.claude-sonnet-5-6", [PNG] * 21, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whether_a_provider_takes_a_file(provider, name, contents, mistake):
    found = find_media_mistake(Model(provider, name), attached(MediaStore(), *contents))
    assert found is None if mistake is None else mistake in found[0]


def test_a_file_needs_the_right_message():
    assert "user's" in find_media_mistake(MODEL, attached(MediaStore(), PNG, role="system"))[0]
    assert "some text" in find_media_mistake(Model("bedrock", "m"), attached(MediaStore(), PDF, text=""))[0]


OPENAPI = {
    "type": "OBJECT",
    "properties": {"type": {"type": "ARRAY", "items": {"type": "STRING", "nullable": True}}},
}


@pytest.mark.parametrize(
    "declared",
    [
        [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}],
        [{"type": "function", **ABOUT, "parameters": SCHEMA, "strict": None}],
        [{**ABOUT, "input_schema": SCHEMA}],
        [{"type": "custom", **ABOUT, "input_schema": SCHEMA}],
        [{"functionDeclarations": [{**ABOUT, "parametersJsonSchema": SCHEMA}]}],
        {"function_declarations": [{**ABOUT, "parameters": OPENAPI}]},
        {"tools": [{"toolSpec": {**ABOUT, "inputSchema": {"json": SCHEMA}}}]},
        {"jsonrpc": "2.0", "result": {"tools": [{**ABOUT, "title": "Track", "inputSchema": SCHEMA}]}},
        {**ABOUT, "parameters": SCHEMA},
    ],
)
def test_every_shape_of_a_tool_reads_the_same(declared):
    assert read_tools(declared) == (Tool("track", "Finds it.", SCHEMA),)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (["track"], "not a mapping"),
        ([ABOUT, ABOUT], "two tools"),
        ([{"description": "Finds it."}], "no name"),
        ([{"type": "web_search_20260101", "name": "web_search"}], "no function"),
        ([{"functionDeclarations": [ABOUT], "googleSearch": {}}], "no name"),
        ([{**ABOUT, "paramters": SCHEMA}], 'unknown key "paramters"'),
        ([{**ABOUT, "parameters": {"order": {"type": "string"}}}], "schema of an object"),
        ([{**ABOUT, "parameters": SCHEMA, "input_schema": SCHEMA}], "both"),
        ([{**ABOUT, "description": ["a"]}], "not text"),
        ([{**ABOUT, "strict": "yes"}], "neither"),
    ],
)
def test_nothing_in_a_tool_is_dropped_in_silence(declared, message):
    with pytest.raises(ToolError, match=message):
        read_tools(declared)


def calling(*ids, arguments="{}"):
    calls = [{"id": id, "name": "track", "arguments": arguments} for id in ids]
    return {"role": "assistant", "content": "", "tool_calls": calls}


@pytest.mark.parametrize(
    ("history", "mistake"),
    [
        ([calling("a", "b"), tool_result("b", ""), tool_result("a", "")], None),
        ([calling("a", "b"), tool_result("a", "")], (0, '"b" has no result')),
        ([calling("a"), MESSAGES[1], tool_result("a", "")], (0, '"a" has no result')),
        ([calling("a"), tool_result("a", ""), tool_result("a", "")], (2, "no call")),
        ([calling("a"), tool_result("a", ""), calling("a")], (2, "two calls")),
        ([calling("a b")], (0, "letters")),
        ([calling("a", arguments='{"n": NaN}')], (0, "JSON object")),
    ],
)
def test_a_written_history_is_checked(history, mistake):
    found = find_history_mistake(history)
    assert found is None if mistake is None else (found[0] == mistake[0] and mistake[1] in found[1])


def answer_to(prompt, text, model=MODEL, tools=()):
    return without_reasoning(Request(model, [{"role": "user", "content": prompt}], tools=tools), Answer(text))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("\n<think>billing?</think>\n\nshipping", "shipping"),
        ("It could be billing.\n</think>\n\nshipping", "shipping"),
        ("<reasoning>billing?</reasoning><reasoning>No.</reasoning>shipping", "shipping"),
        ("<think>billing?</think>Write </think> to end.", "Write </think> to end."),
        ("<think>billing, or", ""),
        (" shipping", " shipping"),
        ("Use <think> and </think>.", "Use <think> and </think>."),
        ('{"tag": "</think>"}', '{"tag": "</think>"}'),
    ],
)
def test_inline_reasoning_is_no_part_of_the_answer(text, kept):
    assert answer_to("Think about your reasoning. <thinking>", text).text == kept


@pytest.mark.parametrize(
    "prompt", ["First reason inside <think> tags.", "End with </think>", "Reason in `think` tags.", "<THINK>"]
)
def test_a_tag_that_the_request_names_stays(prompt):
    assert answer_to(prompt, "<think>a</think>b").text == "<think>a</think>b"
    assert answer_to("Hi", "<think>a</think>b", tools=(Tool("t", prompt),)).text == "<think>a</think>b"


def test_only_the_named_tag_stays():
    text = "<think>a</think><reasoning>b</reasoning>c"
    assert answer_to("Explain in <reasoning>.", text).text == "<reasoning>b</reasoning>c"
