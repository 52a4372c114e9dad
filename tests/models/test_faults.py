"""What goes wrong between us and a provider. Each test counts the calls made and the answers kept."""

import json
import socket
import threading
import time

import pytest

from prompttest.core.retries import Clock, seconds_until
from prompttest.github.http import GitHubError, Http
from tests.support.model import KEY, completion, error
from tests.support.project import JUDGE, MODEL, SUITE, cases, suite_text
from tests.support.providers import (
    Recorder,
    answers,
    cache_entries,
    holding,
    numbered,
    runs_kept,
)
from tests.support.server import Reply

ONCE = {"runs": 1}
PER_DAY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
PASSING = {
    **{str(status): error(status) for status in (408, 409, 429, 500, 502, 503, 504, 529)},
    "told to retry": error(400, headers={"x-should-retry": "true"}),
    "credit in flight": error(402, headers={"Retry-After": "0"}),
    "gateway page": Reply(502, b"<html>Bad gateway</html>"),
    "error inside 200": error(200, "ok", code=502),
    "rate limit inside 200": error(200, "ok", code="rate_limit_exceeded"),
    "error in a list": Reply(200, [{"error": {"code": 503, "message": "ok"}}]),
    "error in mid-answer": completion("ok so f", finish_reason="error"),
    "no choices": Reply(200, {"choices": []}),
    "no message": Reply(200, {"choices": [{"finish_reason": "stop"}]}),
    "content of another type": completion({"ok": 1}),
    "null": Reply(200, None),
    "not JSON": Reply(200, b"ok"),
    "no body": Reply(200, b""),
    "cut connection": Reply(200, completion("ok").body, cut=True),
}
FATAL = {
    "refused key": (error(401, f"Incorrect API key: {KEY}"), "check OPENAI_API_KEY"),
    "forbidden": (error(403, "Your account has been flagged"), "key was refused"),
    "aws token": (
        Reply(403, {"Message": "The security token in the request is expired"}),
        "403: The security",
    ),
    "azure token": (
        error(401, "Access token is missing, invalid, or have expired."),
        "expired; sign in again",
    ),
    "aws role": (
        Reply(403, {"message": "ci is not authorized to perform: bedrock:InvokeModel"}),
        "permission",
    ),
    "proxy login": (Reply(407, b""), "wants a valid login"),
    "gemini key": (error(400, "API key not valid. Please pass a valid API key."), "key was refused"),
    "openai quota": (error(429, type="insufficient_quota"), "quota or credit is spent"),
    "openai credit": (error(429, code="credit_balance_exhausted"), "is spent"),
    "openai usage": (error(429, code="organization_usage_limit_exceeded"), "is spent"),
    "openai spend": (error(429, code="project_spend_limit_exceeded"), "is spent"),
    "anthropic spend": (error(429, details={"error_code": "enforced_spend_limit_reached"}), "is spent"),
    "anthropic own limit": (error(400, "You have reached your specified API usage limits."), "is spent"),
    "anthropic credit": (error(400, "Your credit balance is too low"), "is spent"),
    "gemini day": (error(429, details=[PER_DAY, {"retryDelay": "20s"}]), "is spent"),
    "gemini day in a list": (Reply(429, [error(429, details=[PER_DAY]).body]), "is spent"),
    "openrouter credit": (error(402, code=402), "is spent"),
    "quota inside 200": (error(200, code=402), "is spent"),
    "day-long wait": (error(429, headers={"Retry-After": "86400"}), "wait 86,400 seconds"),
    "wait for a date": (error(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "to wait"),
}


@pytest.fixture(autouse=True)
def waits(set_clock):
    """Every wait of the client lands in this list, and takes no time."""
    waits = []
    set_clock(sleep=waits.append)
    return waits


def test_what_can_be_retried_is_retried_and_never_taken_for_an_answer(project, model):
    model.script = lambda asked: "ok" if asked.repeat else PASSING[asked.input]
    project.change_prompt(cases(*PASSING), pass_rule=ONCE)
    ran = project.run()
    assert {answer["text"] for answer in answers(ran)} == {"ok"}
    assert (ran.verdict, len(model.calls)) == ("pass", 4 * len(PASSING))
    assert runs_kept(ran) == len(cache_entries(project)) == 2 * len(PASSING)


def test_waits_double_up_to_a_cap_and_are_jittered(project, model, waits):
    model.script = lambda asked: error(500)
    project.change_prompt(cases("a"), pass_rule=ONCE)
    ran = project.run("--concurrency", 1)
    assert (ran.code, len(model.calls), runs_kept(ran), cache_entries(project)) == (3, 16, 0, [])
    for wait, most in zip(waits, [0.25, 0.5, 1, 2, 4, 4, 4] * 2, strict=True):
        assert most / 2 <= wait <= most
    assert len(set(waits)) == len(waits)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (error(429, headers={"Retry-After": "7"}), 7),
        (error(503, headers={"Retry-After": "9", "retry-after-ms": "8500"}), 8.5),
        (error(429, details=[{"retryDelay": "37s"}]), 37),
    ],
)
def test_the_providers_wait_is_kept(project, model, waits, fault, seconds):
    model.script = lambda asked: "ok" if asked.number else fault
    project.change_prompt(cases("a"), pass_rule=ONCE)
    assert (runs_kept(project.run()), len(model.calls), waits) == (2, 3, [seconds])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (" 1.5 ", 1.5),
        ("2m0s", 120),
        ("20ms", 0.02),
        ("1970-01-01T00:00:00Z", 0),
        ("1970-01-01T00:02:00Z", 20),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu Jan  1 00:02:00 1970", 20),
        ("-1", None),
        ("soon", None),
    ],
)
def test_ways_to_name_a_wait(text, seconds):
    assert seconds_until(text, now=100) == seconds


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (Reply(403, {"message": "You have exceeded a secondary rate limit."}), [60, 120]),
        (Reply(503, {"message": "Unavailable"}, {"Retry-After": "9"}), [9, 9, 9, 9]),
    ],
)
def test_github_is_left_in_peace_for_as_long_as_it_asks(waits, refusal, expected):
    with Recorder() as github, pytest.raises(GitHubError) as raised:
        github.script = lambda received: refusal
        Http(github.url, "none", Clock(time.monotonic, time.time, waits.append)).call("GET", "/user", "")
    assert (waits, raised.value.is_outage) == (expected, True)


@pytest.mark.parametrize(("fault", "reason"), FATAL.values(), ids=FATAL)
def test_a_fault_that_needs_a_person_stops_the_run_and_says_why(project, model, waits, fault, reason):
    model.script = lambda asked: "ok" if asked.number < 3 else fault
    project.change_prompt(numbered(4))
    ran = project.run("--concurrency", 1)
    assert (ran.code, ran.verdict, len(model.calls), waits) == (3, "undecided", 4, [])
    assert runs_kept(ran) == len(cache_entries(project)) == 3
    assert reason in " ".join(ran.output.split())


def test_a_fatal_fault_does_not_wait_for_calls_that_hang(project, model):
    project.change_prompt(numbered(4))
    with holding() as hold:
        model.script = lambda asked: error(401) if asked.number else hold.enter()
        ran = project.run("--concurrency", 2)
    assert (ran.verdict, len(model.calls), runs_kept(ran)) == ("undecided", 2, 0)


@pytest.mark.parametrize(
    "fault", [error(400, "Unknown parameter"), error(500, headers={"x-should-retry": "false"})]
)
def test_what_cannot_be_retried_is_asked_once(project, model, fault):
    model.script = lambda asked: fault if asked.input == "bad" else "ok"
    project.change_prompt(cases("bad", "good"))
    ran = project.run()
    assert ran.outcomes == {"bad": "undecided", "good": "unchanged_pass"}
    assert (ran.code, len(model.calls), len(cache_entries(project))) == (3, 20, 10)


def test_a_request_refused_for_its_content_length_or_answer_is_a_failed_run(project, model):
    refusals = {
        "azure": error(400, code="content_filter"),
        "length": error(400, code="context_length_exceeded"),
        "anthropic": error(400, "prompt is too long: 250000 tokens"),
        "size": error(413),
        "moderation": error(403, metadata={"flagged_input": "…"}),
        "inside 200": error(200, code="invalid_prompt"),
        "older llama-server": error(500, code=500, type="exceed_context_size_error"),
        "anthropic answer": error(400, "Output blocked by content filtering policy"),
        "groq tool": error(400, code="tool_use_failed", failed_generation="Your credit balance is too low"),
        "groq json": error(400, code="json_validate_failed", failed_generation="{"),
        "nova tool": Reply(424, {"message": "Model produced invalid sequence as part of ToolUse."}),
        "ollama tool": error(500, "error parsing tool call: raw='{'"),
    }
    model.script = lambda asked: refusals[asked.input] if "NEW" in asked.system else "ok"
    project.change_prompt(cases(*refusals), pass_rule={"runs": 1, "follow_up": 0})
    ran = project.run()
    assert (set(ran.outcomes.values()), len(model.calls), runs_kept(ran)) == ({"regressed"}, 24, 24)


def shared_context(model, room):
    """Like llama-server with its default slots: when the context is full, every call in it fails."""
    lock, inside = threading.Lock(), []

    def script(asked):
        call = {"overflowed": False}
        with lock:
            inside.append(call)
            if len(inside) > room:
                for each in inside:
                    each["overflowed"] = True
        time.sleep(0.02)
        with lock:
            inside[:] = [each for each in inside if each is not call]
        if call["overflowed"]:
            return error(500, "Context size has been exceeded.", code=500, type="server_error")
        return "ok"

    model.script = script


@pytest.mark.parametrize("room", [1, 3])
def test_calls_that_overflow_a_shared_context_are_sent_fewer_at_a_time(project, model, room):
    shared_context(model, room)
    project.change_prompt(numbered(3))
    ran = project.run()
    assert (ran.verdict, [answer["passed"] for answer in answers(ran)]) == ("pass", [True] * 15)
    assert len(model.calls) < 30 + 3 * 16


def test_a_call_that_overflows_the_context_alone_fails_its_run(project, model):
    shared_context(model, room=0)
    project.change_prompt(cases("a"), pass_rule=ONCE)
    (answer,) = answers(project.run())
    assert answer["passed"] is False and "does not fit the server's context" in answer["defect"]


def test_a_retired_baseline_model_is_not_asked_again_and_needs_acceptance(project, model):
    model.script = lambda asked: error(404, code="model_not_found") if asked.model == "retired" else "ok"
    project.change_prompt(numbered(3), model={**MODEL, "name": "retired"})
    project.write({SUITE: suite_text(numbered(3))})
    ran = project.run("--concurrency", 1)
    assert (ran.verdict, set(ran.outcomes.values()), len(model.calls)) == ("needs_acceptance", {"new"}, 16)


def test_a_stray_404_from_a_model_that_answers_is_retried(project, model):
    model.script = lambda asked: error(404) if asked.number == 2 else "ok"
    project.change_prompt(cases("a"))
    assert (runs_kept(project.run("--concurrency", 1)), len(model.calls)) == (10, 11)


@pytest.mark.parametrize("answered", [0, 30])
@pytest.mark.parametrize("status", [429, 500])
def test_a_server_that_stays_down_ends_the_run_undecided(project, model, waits, status, answered):
    model.script = lambda asked: "ok" if asked.number < answered else error(status)
    project.change_prompt(numbered(200))
    ran = project.run("--concurrency", 1)
    assert (ran.code, runs_kept(ran), len(cache_entries(project))) == (3, answered, answered)
    # Five calls use up their attempts, and the other thousands are not made.
    assert len(model.calls) - answered == len(waits) + 5
    assert sum(waits) < {429: 5 * 80, 500: 5 * 16}[status]
    assert f"HTTP {status}" in ran.findings[0]


@pytest.mark.parametrize("status", [429, 500])
def test_an_outage_is_seen_as_quickly_with_many_calls_at_once(project, model, status):
    model.script = lambda asked: error(status)
    project.change_prompt(numbered(200))
    ran = project.run()
    assert (ran.code, runs_kept(ran)) == (3, 0)
    assert len(model.calls) < 2000


@pytest.mark.parametrize("concurrency", [1, 64])
def test_one_case_that_always_fails_does_not_take_the_others_with_it(project, model, concurrency):
    model.script = lambda asked: error(500) if asked.input == "c0" else "ok"
    project.change_prompt(numbered(20), pass_rule={"runs": 2})
    ran = project.run("--concurrency", concurrency)
    assert (ran.code, runs_kept(ran), len(model.calls)) == (3, 76, 76 + 4 * 8)


def test_an_address_where_nothing_listens(project, waits):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        project.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{bound.getsockname()[1]}/v1"
        project.change_prompt(numbered(40))
        ran = project.run("--concurrency", 1)
    assert (ran.code, runs_kept(ran), len(waits)) == (3, 0, 5 * 3)
    assert "cannot reach 127.0.0.1" in ran.findings[0]


@pytest.mark.parametrize("concurrency", [1, 64])
def test_a_call_that_hangs_is_made_again(project, model, concurrency):
    project.change_prompt(cases("a"), pass_rule=ONCE)
    with holding() as hold:
        model.script = lambda asked: "ok" if asked.number else hold.enter()
        ran = project.run("--timeout-seconds", 2, "--concurrency", concurrency)
    assert (ran.verdict, runs_kept(ran), len(cache_entries(project))) == ("pass", 2, 2)
    assert len(model.calls) >= 3


def test_a_server_that_only_hangs_gets_one_round_and_a_last_chance(project, model):
    project.change_prompt(numbered(40))
    with holding() as hold:
        model.script = lambda asked: hold.enter()
        ran = project.run("--timeout-seconds", 0.4)
    assert (ran.code, runs_kept(ran), cache_entries(project)) == (3, 0, [])
    assert len(model.calls) <= 2 + 2


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", b" "),
        (b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(completion("ok").body).encode(), b" "),
    ],
    ids=["interim replies", "headers", "body", "body of no stated length"],
)
def test_a_reply_that_only_trickles_meets_the_timeout(project, model, start, drop):
    model.script = lambda asked: Reply(body=start, trickle=drop)
    project.change_prompt(cases("a"), pass_rule=ONCE)
    ran = project.run("--timeout-seconds", 0.1)
    assert (ran.code, runs_kept(ran)) == (3, 0)
    assert "no answer within 0.1 seconds" in ran.findings[0]


def flex(tier="flex"):
    return {"model": {**MODEL, "params": {"service_tier": tier}}, "pass_rule": ONCE}


@pytest.mark.parametrize("status", [429, 498, 503])
def test_a_busy_flex_tier_is_asked_again_for_a_quarter_of_an_hour(project, model, waits, status):
    model.script = lambda asked: "ok" if sum(waits) > 800 else error(status)
    project.change_prompt(cases("a"), **flex())
    assert project.run("--concurrency", 1).verdict == "pass"
    assert len(model.calls) < 40


def test_a_flex_tier_that_stays_busy_is_undecided_and_no_other_tier_is_paid_for(project, model, waits):
    model.script = lambda asked: error(429)
    project.change_prompt(cases("a"), **flex())
    ran = project.run("--concurrency", 1)
    assert (ran.code, {asked.body["service_tier"] for asked in model.calls}) == (3, {"flex"})
    assert 2 * 900 <= sum(waits) <= 2 * 960
    assert "take service_tier out of params" in ran.findings[0]


def test_a_busy_flex_tier_does_not_lower_the_concurrency(project, model):
    project.change_prompt(numbered(8), **flex())
    with holding() as hold:
        model.script = lambda asked: hold.enter(until_held=16) if asked.repeat > 1 else error(429)
        assert runs_kept(project.run()) == 16


@pytest.mark.parametrize(("tier", "seconds"), [("flex", 0.15), ("default", 0.05)])
def test_a_flex_tier_gets_a_longer_timeout(project, model, tier, seconds):
    project.change_prompt(cases("a"), **flex(tier))
    with holding() as hold:
        model.script = lambda asked: hold.enter()
        ran = project.run("--timeout-seconds", 0.05)
    assert f"no answer within {seconds} seconds" in ran.findings[0]


def test_an_unreadable_judge_is_asked_again_and_never_cached(project, model):
    def script(asked):
        if asked.model != JUDGE["name"]:
            return "ok"
        return "PASS" if asked.repeat >= 2 and '"lucky"' in asked.input else "Hard to say."

    model.script = script
    project.change_prompt(cases("lucky", "never"), judge=JUDGE, every_case=[{"judge": "Polite."}])
    ran = project.run()
    assert ran.outcomes == {"lucky": "unchanged_pass", "never": "undecided"}
    assert ran.result["usage"]["judge"]["calls"] == (10 + 2) + 10 * 3
    assert len(cache_entries(project)) == 20 + 10


def test_an_empty_answer_fails_its_run_and_is_not_asked_for_again(project, model):
    def script(asked):
        if asked.input == "cut off":
            return completion("", finish_reason="length")
        return "ok" if asked.repeat else " "

    model.script = script
    project.change_prompt(cases("empty", "cut off"), pass_rule=ONCE)
    runs = answers(project.run())
    assert [(run["passed"], run["empty"]) for run in runs] == [(False, True), (False, False)]
    assert len(model.calls) == 4
