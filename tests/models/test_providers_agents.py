"""Tool loops, files and logged traffic in every API, beside the vendors' SDKs."""

import json
import os
import random
from dataclasses import replace
from unittest import mock

import pytest
import requests

from prompttest.core.answer import ToolCall
from prompttest.core.media import MediaStore
from prompttest.core.messages import tool_result, without_raw_turn
from prompttest.core.tools import Tool
from prompttest.models.faults import Fault
from prompttest.models.providers import catalog, chat, converse, gemini, responses
from prompttest.models.providers.catalog import DIALECTS
from prompttest.models.providers.dialect import joined
from prompttest.models.providers.logged import api_of_body, api_of_path, read_request
from prompttest.models.providers.parameters import Api
from prompttest.models.providers.streams import assemble_stream
from prompttest.models.types import Model, Request
from tests.support import providers_agents as agent
from tests.support import providers_sdks as sdk
from tests.support.providers import chat_reply, gemini_reply, output_message, responses_reply
from tests.support.providers_fake import AWS_ENV, MODELS, FakeProviders, Turn, event_stream
from tests.support.providers_formats import FORMATS

RECORDED = [Api.CHAT, Api.RESPONSES, Api.MESSAGES, Api.GEMINI]
FORMAT = {each.name: each for each in FORMATS}
HELLO = [{"role": "user", "content": "Hello"}]
CALLS = [("a", "track", {"order": "٢\u2028"}), ("b", "refund", {})]


@pytest.fixture(autouse=True)
def only_our_credentials(tmp_path):
    with mock.patch.dict(os.environ, {**AWS_ENV, "HOME": str(tmp_path)}, clear=True):
        yield


@pytest.fixture
def fake():
    with FakeProviders() as server:
        server.script = agent.script
        yield server


def sent_by_sdk(api):
    with FakeProviders() as server:
        server.script = agent.script
        agent.THEIRS[api](server)
    return [each.received for each in server.conversations]


@pytest.mark.parametrize("api", MODELS)
def test_each_step_is_what_the_sdk_sends(fake, api):
    assert agent.ours(fake, api)[-1]["content"] == "Welcome."
    ours = [(each.received.path, each.received.body) for each in fake.conversations]
    theirs = [(each.path, each.body) for each in sent_by_sdk(api)]
    if api == "gemini":
        theirs = [(path, agent.as_google_reads_it(body)) for path, body in theirs]
    assert len(ours) == 4
    assert ours == theirs
    last = fake.conversations[-1]
    assert (last.api, last.system, last.tools, last.files) == (api, agent.SYSTEM, agent.TOOLS, 2)
    assert last.called == ["track", "track", "refund", "track"]


def without_last_result(messages):
    return messages[:-1] if messages[-1]["role"] == "tool" else messages


def under_another_prompt(messages):
    return [{"role": "system", "content": f"Step {len(messages)}."}, *messages[1:]]


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize(
    ("change", "refusal"), [(without_last_result, "has no result"), (under_another_prompt, "is invalid")]
)
def test_the_fake_refuses_a_broken_conversation(fake, api, change, refusal):
    assert agent.ours(fake, api, change) is None
    assert refusal in fake.refusals[0]


@pytest.mark.parametrize("api", MODELS)
def test_the_fake_refuses_a_dropped_signature(fake, api, monkeypatch):
    monkeypatch.setattr(gemini, "STAND_IN_SIGNATURE", None)
    assert agent.ours(fake, api, lambda messages: [without_raw_turn(each) for each in messages]) is None
    assert fake.refusals == ["a call is missing its signature"]


@pytest.mark.parametrize("source", MODELS)
def test_a_turn_from_one_api_goes_to_another_without_its_signature(fake, source):
    messages, store = agent.ours(fake, source), MediaStore()
    agent.opening(store)
    for api in set(Api) - {source}:
        request = Request(Model("x", "m"), messages, media_store=store)
        portable = replace(request, messages=[without_raw_turn(each) for each in messages])
        assert DIALECTS[api].write(request) == DIALECTS[api].write(portable)


def test_gemini_calls_without_ids_are_answered_in_their_order():
    parts = [{"functionCall": {"name": "track", "args": {"order": order}}} for order in "12"]
    turn = gemini.read(gemini_reply(*parts)).as_message(1)
    one, two = (call["id"] for call in turn["tool_calls"])
    messages = [*HELLO, turn, tool_result(two, "[2]"), tool_result(one, "{}")]
    assert gemini.write(Request(Model("gemini", "m"), messages))[1]["contents"][2]["parts"] == [
        {"functionResponse": {"name": "track", "response": {}}},
        {"functionResponse": {"name": "track", "response": {"output": "[2]"}}},
    ]


def test_all_parts_of_a_continued_answer_go_back():
    parts = [{"text": "o", "thoughtSignature": "c2ln"}, {"functionCall": {"name": "track"}}]
    answer = joined(*(gemini.read(gemini_reply(part)) for part in parts))
    body = gemini.write(Request(Model("gemini", "m"), [*HELLO, answer.as_message()]))[1]
    assert body["contents"][1]["parts"] == parts


@pytest.mark.parametrize("arguments", [None, "null"])
def test_null_arguments_are_none(arguments):
    function = {"name": "track", "arguments": arguments}
    answers = [
        chat.read(chat_reply(tool_calls=[{"function": function}])),
        responses.read(responses_reply({"type": "function_call", **function})),
        *(DIALECTS[Api(api)].read(FORMAT[api].reply("", [("a", "track", None)], "s")) for api in MODELS),
    ]
    assert {answer.tool_calls for answer in answers} == {(ToolCall("track", "{}"),)}


def test_commentary_is_no_part_of_the_answer():
    remark = {**output_message("Maybe billing. "), "phase": "commentary"}
    answer = responses.read(responses_reply(remark, {**output_message("shipping"), "phase": "final_answer"}))
    assert answer.text == "shipping"
    assert remark in responses.write(Request(Model("openai", "m"), [*HELLO, answer.as_message()]))[1]["input"]


@pytest.mark.parametrize(
    ("params", "tools", "path"),
    [
        ({}, (), "/chat/completions"),
        ({}, (Tool("track"),), "/responses"),
        ({"reasoning_effort": "none"}, (Tool("track"),), "/chat/completions"),
    ],
)
def test_tools_with_reasoning_go_to_responses(params, tools, path):
    assert catalog.write(Request(Model("openai", "gpt-6-luna", params), HELLO, tools=tools))[0] == path


@pytest.mark.parametrize("api", RECORDED)
def test_built_in_tools_under_params_stay_beside_the_suites(api):
    model = Model("x", "m", {"tools": [{"type": "web_search"}]})
    tools = DIALECTS[api].write(Request(model, HELLO, tools=(Tool("track"),)))[1]["tools"]
    assert tools[0] == {"type": "web_search"} and '"track"' in json.dumps(tools[1])
    assert len(model.params["tools"]) == 1


def test_a_tool_without_arguments_is_sent_with_empty_properties():
    written = chat.write_tool(Tool("track", parameters={"type": "object"}))
    assert written["function"]["parameters"] == {"type": "object", "properties": {}}


def test_a_bedrock_model_without_a_status_field_reads_the_error():
    request = Request(Model("bedrock", "meta.llama4"), [tool_result("a", "No.", is_error=True)])
    (block,) = converse.write(request)[1]["messages"][0]["content"]
    assert block == {"toolResult": {"toolUseId": "a", "content": [{"text": "Error: No."}]}}


def meaning(messages):
    """What a conversation says, whatever its ids and its API's way to mark an error."""
    names = {call["id"]: call for each in messages for call in each.get("tool_calls", [])}
    return [
        (
            each["role"],
            ("Error: " if each.get("is_error") else "") + each["content"],
            [media["sha256"] for media in each.get("media", [])],
            [(call["name"], json.loads(call["arguments"])) for call in each.get("tool_calls", [])],
            names[each["tool_call_id"]]["name"] if each["role"] == "tool" else None,
        )
        for each in messages
    ]


@pytest.mark.parametrize("api", RECORDED)
def test_what_an_sdk_sent_is_read_back(fake, api):
    received, store = sent_by_sdk(api)[-1], MediaStore()
    assert api_of_path(received.path) == api_of_body(received.body) == api
    logged = read_request(api, received.body, store)
    assert meaning(logged.messages) == meaning(agent.ours(fake, api)[:-1])
    assert [replace(tool, strict=None) for tool in logged.tools] == list(agent.neutral_tools())
    assert logged.left_out == []
    assert [store.as_bytes(media) for media in logged.messages[5]["media"]] == [agent.PNG, agent.PDF]

    # Google's SDK sends its settings even when there are none.
    params = {key: value for key, value in logged.params.items() if value != {}}
    model = Model("x", MODELS[api]["name"], params)
    written = DIALECTS[api].write(Request(model, logged.messages, tuple(logged.tools), store))[1]
    assert written == fake.conversations[-1].received.body


def test_what_cannot_be_held_is_named():
    image = {"type": "input_image", "image_url": "https://example.invalid/a.png"}
    body = {
        "instructions": "Be brief.",
        "previous_response_id": "resp_1",
        "tools": [{"type": "web_search"}],
        "input": [{"role": "user", "content": [image]}, {"type": "item_reference", "id": "x"}],
    }
    logged = read_request(Api.RESPONSES, body, MediaStore())
    assert logged.messages[0] == {"role": "system", "content": "Be brief."}
    assert len(logged.left_out) == 4


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/messages/count_tokens", "/v1/responses/resp_1"])
def test_other_routes_are_no_api_of_ours(path):
    assert api_of_path(path) is None


def damaged(value, chance):
    if chance.random() < 0.03:
        return chance.choice([None, 7, "x", [], {}, [None], True])
    if isinstance(value, dict):
        return {key: damaged(each, chance) for key, each in value.items() if chance.random() > 0.01}
    if isinstance(value, list):
        return [damaged(each, chance) for each in value]
    return value


@pytest.mark.parametrize("api", RECORDED)
def test_a_damaged_request_is_read_or_refused(api):
    body, outcomes = sent_by_sdk(api)[-1].body, set()
    for seed in range(300):
        try:
            logged = read_request(api, damaged(body, random.Random(seed)), MediaStore())
        except ValueError as error:
            outcomes.add(str(error))
        else:
            outcomes.add("read")
            assert all(isinstance(message["content"], str) for message in logged.messages)
    assert outcomes == {"read", f"the body is no request to the {api} API"}


def streamed_by_sdk(api, url):
    """Returns the text and calls that the SDK puts together from a stream."""
    if api is Api.CHAT:
        with sdk.openai_client(url) as client, client.chat.completions.stream(model="m", messages=HELLO) as s:
            message = s.get_final_completion().choices[0].message
        calls = [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls]
        return message.content, calls
    if api is Api.RESPONSES:
        with sdk.openai_client(url) as client, client.responses.stream(model="m", input=HELLO) as stream:
            reply = stream.get_final_response()
        calls = [
            (each.name, json.loads(each.arguments)) for each in reply.output if each.type == "function_call"
        ]
        return reply.output_text, calls
    if api is Api.MESSAGES:
        with (
            sdk.anthropic_client(url) as client,
            client.messages.stream(model="m", max_tokens=9, messages=HELLO) as s,
        ):
            _, text, *uses = s.get_final_message().content
        return text.text, [(each.name, each.input) for each in uses]
    with sdk.gemini_client(url) as client:
        chunks = list(client.models.generate_content_stream(model="m", contents="Hello"))
    calls = [(each.name, each.args) for chunk in chunks for each in chunk.function_calls or []]
    return "".join(chunk.text or "" for chunk in chunks), calls


@pytest.mark.parametrize("api", RECORDED)
def test_a_stream_is_put_together_as_the_sdk_does_it(fake, api):
    fake.script = lambda conversation: Turn("ok, नमस्ते", [("track", {"order": "٢"}), ("refund", {})])
    theirs = streamed_by_sdk(api, fake.url)
    received = fake.conversations[0].received
    stream = requests.post(fake.url + received.path, json=received.body, timeout=60).content.decode()
    answer = DIALECTS[api].read(assemble_stream(api_of_path(received.path), stream))
    assert (answer.text, [(call.name, json.loads(call.arguments)) for call in answer.tool_calls]) == theirs


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("api", RECORDED)
def test_a_stream_reads_as_the_whole_reply_does(api, line_end):
    reply = FORMAT[api].reply(agent.FINAL, CALLS, "c2ln")
    stream = f": keep-alive\n\n{event_stream(FORMAT[api], reply)}".replace("\n", line_end)
    streamed, whole = DIALECTS[api].read(assemble_stream(api, stream)), DIALECTS[api].read(reply)
    assert streamed == whole
    assert [call.id for call in streamed.tool_calls] == ["a", "b"]
    # Gemini's text stays in the pieces that it came in.
    assert api is Api.GEMINI or json.loads(streamed.raw_turn) == json.loads(whole.raw_turn)
    assert "c2ln" in streamed.raw_turn


@pytest.mark.parametrize("api", RECORDED)
def test_a_stream_that_breaks_off_is_never_an_answer(api):
    reply = FORMAT[api].reply("ok, shipped", CALLS, "c2ln")
    stream, whole = event_stream(FORMAT[api], reply), DIALECTS[api].read(reply)
    faults = 0
    for end in range(0, len(stream), 23):
        try:
            answer = DIALECTS[api].read(assemble_stream(api, stream[:end]))
        except Fault:
            faults += 1
        else:
            assert (answer.text, answer.tool_calls) == (whole.text, whole.tool_calls)
    assert faults > 10


@pytest.mark.parametrize("api", RECORDED)
def test_an_error_in_a_stream_is_an_error_body(api):
    stream = 'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n'
    assert assemble_stream(api, stream) == {"error": {"message": "Overloaded"}}


@pytest.mark.parametrize("place", [{"index": 0}, {}])
def test_streamed_calls_that_share_an_index_stay_apart(place):
    calls = [{**place, "id": id, "function": {"name": "track", "arguments": "{}"}} for id in "ab"]
    choices = [*({"delta": {"tool_calls": [call]}} for call in calls), {"finish_reason": "stop"}]
    stream = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    answer = chat.read(assemble_stream(Api.CHAT, stream))
    assert [(call.id, call.arguments) for call in answer.tool_calls] == [("a", "{}"), ("b", "{}")]
