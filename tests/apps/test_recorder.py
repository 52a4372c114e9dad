"""The recorder's calls: what is shared and paid for, what a run's trace holds, and whose fault a wait is."""

import base64
import json
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from prompttest.core.errors import InputError
from prompttest.core.serialize import digest
from prompttest.models.calls import MissingAnswerError
from tests.apps.recorder_bench import Bench, chat
from tests.support.model import KEY, completion, error
from tests.support.providers_fake import FakeProviders, Turn
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_waiting")
EVENTS = {"Content-Type": "text/event-stream"}


@pytest.fixture
def bench(tmp_path, model):
    model.script = lambda asked: f"answer {asked.number}"
    with Bench(tmp_path, model.env) as opened:
        yield opened


def said(reply):
    return reply.json()["choices"][0]["message"]["content"]


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({'model': 'gpt-6-luna', 'choices': [choice]})}\n\n"


def tool_loop(call_id, result="shipped"):
    call = {"id": call_id, "type": "function", "function": {"name": "track", "arguments": "{}"}}
    body = chat()
    body["messages"].append({"role": "assistant", "content": None, "tool_calls": [call]})
    body["messages"].append({"role": "tool", "tool_call_id": call_id, "content": result})
    return body


def test_versions_share_a_runs_answers_but_repeats_and_other_runs_get_their_own(bench):
    seen = []
    for scope, side in [("a #0", "candidate"), ("a #0", "baseline"), ("a #1", "baseline")]:
        bench.record(scope, side)
        seen.append([said(bench.post(chat())) for _ in range(2)])
    assert seen == [["answer 0", "answer 1"], ["answer 0", "answer 1"], ["answer 2", "answer 3"]]


@pytest.mark.parametrize(
    ("request_with", "calls"),
    [
        (lambda id: chat(metadata={"trace": id}, user=id, safety_identifier=id, prompt_cache_key=id), 1),
        (tool_loop, 1),
        (lambda id: tool_loop("same", result=id), 2),
        (lambda id: chat(seed=id), 2),
        (lambda id: chat(response_format={"metadata": id}), 2),
        (lambda id: chat(thread={"type": "create"}), 2),
    ],
    ids=["metadata", "tool-call ids", "a result", "a parameter", "an inner metadata", "a thread"],
)
def test_only_what_can_change_an_answer_stops_sharing(bench, model, request_with, calls):
    for side in ("baseline", "candidate"):
        bench.record(side=side)
        bench.post(request_with(side))
    assert (len(model.calls), model.calls[0].body) == (calls, request_with("baseline"))


def test_a_version_that_lost_its_key_does_not_live_on_the_others_answers(bench, model):
    model.script = lambda asked: "ok" if KEY in asked.headers["authorization"] else error(401)
    bench.post(chat())
    bench.record()
    bench.post(chat(), key="")
    with pytest.raises(MissingAnswerError, match="the key was refused"):
        bench.finish()


def test_a_stream_and_its_headers_are_the_same_from_the_cache(tmp_path, model):
    stream = (chunk({"content": "ök"}) + chunk({}, "stop") + "data: [DONE]\n\n").encode()
    headers = {**EVENTS, "X-Request-Id": "req_1", "Set-Cookie": "session=1"}
    model.script = lambda asked: Reply(body=stream, headers=headers)
    for is_cached in (False, True):
        with Bench(tmp_path, model.env) as bench:
            reply = bench.post(chat(stream=True))
            (step,) = bench.finish().steps
        assert (reply.content, step.answer.text, step.cached) == (stream, "ök", is_cached)
        assert (reply.headers["x-request-id"], reply.headers.get("set-cookie")) == ("req_1", None)
    assert [asked.body for asked in model.calls] == [chat(stream=True)]


def test_a_cache_of_the_last_release_still_serves_a_tool_loop(tmp_path, model):
    call = {"id": "call_x", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    stored_call = {"name": "track", "arguments": "{}", "id": "call_x"}
    steps = [
        (chat(), completion("", tool_calls=[call]), [stored_call]),
        (tool_loop("call_x"), completion("old"), []),
    ]
    (tmp_path / "cache/answers-v1").mkdir(parents=True)
    for body, reply, calls in steps:
        request_key = digest("/v1/chat/completions", [], [], True, json.dumps(sorted(body.items())))
        raw_turn = json.dumps([200, "application/json", json.dumps(reply.body), False])
        answer = {"text": "old", "tool_calls": calls, "tokens": None, "seconds": 1, "raw_turn": raw_turn}
        file = tmp_path / f"cache/answers-v1/{digest(model.url, request_key, 'a #0.0')}.json"
        file.write_text(json.dumps({"answer": answer, "at": time.time()}))
    with Bench(tmp_path, model.env) as bench:
        assert [bench.post(body).json() for body, _, _ in steps] == [reply.body for _, reply, _ in steps]
    assert model.calls == []


def test_embeddings_are_shared_by_all_runs_and_cached_but_are_no_steps(tmp_path, model):
    asked = []
    model.respond = lambda received: asked.append(received.body) or Reply(body={"data": [len(asked)]})
    for _ in range(2):
        with Bench(tmp_path, model.env) as bench:
            for scope in ("a #0", "a #1"):
                recording = bench.record(scope)
                assert bench.post({"model": "e", "input": "a"}, "/embeddings").json() == {"data": [1]}
            assert bench.finish().input_tokens is None
    assert (len(asked), recording.trace().recorded_calls, bool(recording.trace().sent)) == (1, 0, True)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(400, "Unsupported parameter: 'top_k'"), "top_k"),
        (error(400, "prompt is too long"), "refused for its content or length"),
        (error(404, "no thread", type="thread_not_found"), "no thread"),
        (completion("ok, it is on its", finish_reason="length"), "cut off"),
        (completion("", finish_reason="content_filter"), "filter"),
    ],
)
def test_a_spoiled_call_reaches_the_application_as_it_came(bench, model, reply, reason):
    model.script = lambda asked: reply
    got = bench.post(chat())
    assert (got.status_code, got.json(), len(model.calls)) == (reply.status, reply.body, 1)
    assert bench.finish("A fallback.").answer.unusable is None
    assert bench.usage().model.cost_usd is not None
    (spoiled,) = bench.recording.trace().spoiled_calls
    assert reason in spoiled


def test_an_outage_is_retried_unseen_or_else_leaves_the_run_missing(bench, model):
    model.script = lambda asked: error(503) if asked.number < 2 or asked.input == "b" else "ok"
    assert (said(bench.post(chat())), bench.recording.trace().spoiled_calls) == ("ok", ())
    assert bench.post(chat("b")).status_code == 400
    with pytest.raises(MissingAnswerError, match="503"):
        bench.finish()


def test_another_route_passes_once_and_its_last_failure_leaves_the_run_missing(bench, model):
    statuses = iter([503, 200, 503])
    model.respond = lambda received: Reply(next(statuses), received.body)
    assert [bench.post({"input": "a"}, "/moderations").status_code for _ in range(2)] == [503, 200]
    bench.finish()
    bench.post({"input": "a"}, "/moderations")
    with pytest.raises(MissingAnswerError, match="/v1/moderations: HTTP 503"):
        bench.finish()


def test_a_run_in_a_loop_is_stopped(tmp_path, model, monkeypatch):
    monkeypatch.setattr("prompttest.apps.recorder.recording.MAX_CALLS_PER_RUN", 2)
    with Bench(tmp_path, model.env) as bench:
        assert [bench.post(chat()).status_code for _ in range(3)] == [200, 200, 400]
        with pytest.raises(MissingAnswerError, match="over 2 calls"):
            bench.finish()


def test_a_mistake_in_the_users_settings_is_not_the_applications_crash(tmp_path):
    env = {"OPENAI_BASE_URL": "https://127.0.0.1:1/v1", "SSL_CERT_FILE": str(tmp_path / "gone.pem")}
    with Bench(tmp_path, env) as bench:
        bench.post(chat())
        with pytest.raises(InputError, match="SSL_CERT_FILE"):
            bench.finish()


def test_each_turn_has_its_own_steps_and_tool_messages(bench, model):
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    model.script = lambda asked: completion("", tool_calls=[call]) if asked.number == 0 else "ok"
    bench.post(chat())
    bench.post(tool_loop("c1"))
    first = bench.finish(" ok\n")
    assert (len(first.steps), [each["content"] for each in first.messages]) == (2, ["", "shipped"])
    assert bench.recording.trace().passes_answer_on
    bench.post(chat("Thanks."))
    second, trace = bench.finish("Something else."), bench.recording.trace()
    assert (len(second.steps), second.messages, trace.recorded_calls) == (1, (), 3)
    assert (trace.passes_answer_on, trace.served_models) == (False, {("gpt-6-luna", "gpt-6-luna")})


def test_prompts_show_parameters_and_no_key(bench):
    bench.post(chat(system=f"Key {KEY}", temperature=0.2, user="u", tools=[{"type": "web_search"}]))
    assert bench.recording.trace().prompts[0].split("\n") == [
        *("[model] gpt-6-luna", "[parameter] temperature: 0.2", "[system]", "Key [key]", "[user]", "a"),
        '[also] the tool {"type": "web_search"}',
    ]


def sent_by(bench, *bodies):
    recording = bench.record()
    for body in bodies:
        bench.post(body)
    return recording.trace().sent


def test_every_change_that_can_change_an_answer_changes_what_is_sent(bench):
    first = chat(system="One.\nTwo.")
    assert sent_by(bench, first) == sent_by(bench, {"user": "u", **first})
    changes = [{"model": "other"}, {"temperature": 1}, {"temperature": "1"}, chat(system="Two.\nOne.")]
    versions = [[first], [first, first], *([{**first, **change}] for change in changes)]
    assert len({sent_by(bench, *bodies) for bodies in versions}) == len(versions)


def test_an_edit_beside_the_time_is_left_when_what_varies_is_discarded(bench):
    def steady(rule):
        return sent_by(bench, chat(system=f"It is 9:01. {rule}")) & sent_by(
            bench, chat(system=f"It is 9:02. {rule}")
        )

    assert steady("Be kind.") == steady("Be kind.") != steady("Be rude.")


def hang_up(bench, body, timeout=0.1):
    with pytest.raises(requests.RequestException):
        bench.post(body, timeout=timeout)
    bench.finish()
    return bench.recording


def test_hanging_up_on_a_slow_model_fails_the_run_and_so_does_its_replay_in_time(bench, model):
    model.script = lambda asked: time.sleep(0.6) or "ok"
    for options in ({}, {"at_model_speed": True}):
        bench.record(**options)
        recording = hang_up(bench, chat())
        assert ("stopped waiting" in recording.gave_up, recording.was_held_up) == (True, False)
    recording = bench.record()
    assert said(bench.post(chat())) == "ok"
    # The model's time counts toward the answer's, although it was replayed at once.
    assert (bench.finish().seconds >= 0.6, recording.was_impatient, len(model.calls)) == (True, False, 1)


def test_hanging_up_during_our_retries_is_not_held_against_the_application(bench, model):
    model.script = lambda asked: (time.sleep(0.9) or error(503)) if asked.number == 0 else "ok"
    recording = hang_up(bench, chat(), timeout=0.5)
    assert (recording.gave_up, recording.was_held_up, recording.own_seconds < 0.9) == (None, True, True)


def test_a_call_left_in_the_background_does_not_fail_the_run(bench, model):
    model.script = lambda asked: time.sleep(0.6) or "ok"
    with ThreadPoolExecutor() as pool:
        pool.submit(bench.post, chat())
        while not model.calls:
            time.sleep(0.005)
        bench.finish()
    recording = bench.recording
    assert (recording.gave_up, recording.was_held_up, recording.was_impatient) == (None, False, True)


def test_a_timeout_between_a_streams_pieces_is_not_tripped_by_its_length(bench, model):
    stream = (chunk({"content": "ok"}) * 50 + chunk({}, "stop")).encode()

    def trickle(handler):
        handler.rfile.read(int(handler.headers["content-length"]))
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(stream), stream[:9]))
        time.sleep(1)
        handler.wfile.write(stream[9:])

    model._server.RequestHandlerClass.do_POST = trickle
    recording = hang_up(bench, chat(stream=True), timeout=0.6)
    assert (recording.gave_up, recording.was_held_up) == (None, True)
    bench.record(at_model_speed=True)
    started = time.monotonic()
    assert bench.post(chat(stream=True), timeout=0.6).content == stream
    assert time.monotonic() - started > 0.9


def test_a_tool_call_that_goes_on_under_the_id_null(bench, model):
    def part(id, **function):
        return chunk({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]})

    stream = part("a", name="stock", arguments='{"item":') + part("null", arguments='"pan"}')
    model.script = lambda asked: Reply(body=(stream + chunk({}, "tool_calls")).encode(), headers=EVENTS)
    bench.post(chat(stream=True))
    (call,) = bench.finish().tool_calls
    assert (call.id, call.name, call.arguments) == ("a", "stock", '{"item":"pan"}')


def aws_event(kind, payload):
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
        for name, value in [(b":message-type", b"event"), (b":event-type", kind.encode())]
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = start + struct.pack(">I", zlib.crc32(start)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


CONVERSE_STREAM = [
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "o"}}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "k"}}),
    (
        "contentBlockStart",
        {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "t", "name": "track"}}},
    ),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": '{"id": '}}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": "1}"}}}),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": {"inputTokens": 7, "outputTokens": 2}}),
]
MESSAGES_STREAM = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 7}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "ok"}},
    {
        "type": "content_block_start",
        "index": 1,
        "content_block": {"type": "tool_use", "id": "t", "name": "track", "input": {"id": 1}},
    },
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    {"type": "message_stop"},
]
OLLAMA_STREAM = [
    {"message": {"content": "o"}, "done": False},
    {"message": {"tool_calls": [{"function": {"name": "track", "arguments": {"id": 1}}}]}, "done": False},
    {"message": {"content": "k"}, "done": True, "done_reason": "stop", "prompt_eval_count": 7},
]
OTHER_STREAMS = {
    "/model/amazon.nova/converse-stream": b"".join(aws_event(*event) for event in CONVERSE_STREAM),
    "/model/anthropic.claude/invoke-with-response-stream": b"".join(
        aws_event("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
        for event in MESSAGES_STREAM
    ),
    "/api/chat": "".join(json.dumps(part) + "\n" for part in OLLAMA_STREAM).encode(),
}


@pytest.mark.parametrize("path", OTHER_STREAMS)
def test_streams_that_are_no_server_sent_events(bench, model, path):
    stream = OTHER_STREAMS[path]
    replies = iter([stream[: len(stream) // 2], stream])
    model.respond = lambda received: Reply(body=next(replies))
    assert bench.post({"messages": []}, path).content == stream
    reply = bench.finish()
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    assert (reply.steps[0].answer.text, calls, reply.input_tokens) == ("ok", [("track", '{"id": 1}')], 7)


def test_a_tools_result_is_found_in_ollamas_request(tmp_path, model):
    model.respond = lambda received: Reply(body=OTHER_STREAMS["/api/chat"])
    first = chat()
    turns = [{"role": "assistant", **OLLAMA_STREAM[1]["message"]}, {"role": "tool", "content": "shipped"}]
    with Bench(tmp_path, {"OLLAMA_HOST": model.url}) as bench:
        for body in (first, {**first, "messages": first["messages"] + turns}):
            bench.post(body, "/api/chat", "OLLAMA_HOST")
        assert bench.finish().messages[1]["content"] == "shipped"


def test_the_flex_tier_has_its_own_price(bench):
    bench.post(chat())
    bench.post(chat(service_tier="flex"))
    usual, flex = bench.finish().steps
    assert flex.cost_usd == usual.cost_usd / 2


def test_one_server_that_stands_in_for_two_providers_has_the_prices_of_each(tmp_path):
    with FakeProviders() as fake, Bench(tmp_path, fake.env) as bench:
        fake.script = lambda conversation: Turn("ok")
        body = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": chat()["messages"][1:]}
        bench.post(body, "/v1/messages", "ANTHROPIC_BASE_URL")
        bench.post(chat())
        assert all(step.cost_usd for step in bench.finish().steps)
