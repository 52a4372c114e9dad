"""How many calls are made at once, and in which order. Servers hold calls back by count, never by clock."""

import asyncio
import heapq
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest

from prompttest.models.pacing import ConcurrencyLimiter, pause_from
from prompttest.models.retries import CircuitBreaker
from prompttest.models.transport import Capacity
from tests.support.model import completion, error
from tests.support.project import JUDGE, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text
from tests.support.providers import (
    Recorder,
    answers,
    anthropic_reply,
    holding,
    numbered,
    runs_kept,
)

LONG = "Be brief. " * 300
TIMED = [{"max_latency_seconds": 100}]


class Clock:
    """The time as the client sees it. Only the fake server and sleeping move it."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(set_clock):
    clock = Clock()
    set_clock(monotonic=clock.monotonic, sleep=clock.sleep)
    return clock


def serial(clock, seconds):
    """A script that serves one call at a time, each for `seconds(asked)` on the clock."""
    turn = threading.Lock()

    def script(asked):
        with turn:
            # Lets the calls that are on their way join the queue.
            time.sleep(0.002)
            clock.now += seconds(asked)
        return "ok"

    return script


def test_concurrency_grows_to_its_ceiling_and_no_further(project, model):
    project.change_prompt(numbered(20))
    with holding() as hold:
        model.script = lambda asked: "ok" if asked.number < 16 else hold.enter(until_held=40)
        ran = project.run("--concurrency", 40)
    assert (runs_kept(ran), len(model.calls), model.most_at_once) == (200, 200, 40)


@pytest.mark.parametrize("status", [429, 503])
def test_a_concurrency_wall_is_found_and_loses_nothing(project, model, set_clock, status):
    places, served = threading.Semaphore(4), threading.Condition()

    def wait_for_an_answer(seconds):
        with served:
            served.wait(0.2)

    def script(asked):
        if not places.acquire(blocking=False):
            return error(status)
        time.sleep(0.01)
        places.release()
        with served:
            served.notify()
        return "ok"

    set_clock(async_sleep=lambda seconds: asyncio.to_thread(wait_for_an_answer, seconds))
    model.script = script
    project.change_prompt(numbered(20))
    ran = project.run()
    assert (ran.verdict, runs_kept(ran)) == ("pass", 200)
    # Without giving up places, each answer would bring a dozen refusals.
    assert len(model.calls) < 1000


@pytest.mark.parametrize("tells", [False, True])
def test_a_limit_by_the_minute_is_waited_out(project, model, clock, tells):
    used = Counter()

    def script(asked):
        minute, gone = divmod(clock.now, 60)
        used[minute] += 1
        if used[minute] > 15:
            return error(429)
        reply = completion("ok")
        if tells:
            reply.headers["x-ratelimit-remaining-requests"] = str(15 - used[minute])
            reply.headers["x-ratelimit-reset-requests"] = f"{60 - gone}s"
        return reply

    model.script = script
    project.change_prompt(numbered(5))
    assert runs_kept(project.run("--concurrency", 1)) == 50
    # Four windows, and the last is entered within one wait of its opening.
    assert 180 <= clock.now <= 184
    assert (len(model.calls) == 50) == tells


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"x-ratelimit-remaining-requests": "11", "x-ratelimit-reset-requests": "6s"}, 0),
        ({"x-ratelimit-remaining-requests": "10", "x-ratelimit-reset-requests": "6s"}, 6),
        ({"X-RateLimit-Remaining-Tokens": "900", "x-ratelimit-reset-tokens": "1m2s"}, 62),
        ({"anthropic-ratelimit-requests-remaining": "0", "anthropic-ratelimit-requests-reset": "3"}, 3),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "24h"}, 0),
        ({"x-ratelimit-remaining-requests": "0"}, 0),
        (
            {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "24h"}
            | {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "7s"},
            7,
        ),
    ],
)
def test_pacing_headers_count_the_calls_under_way(headers, seconds):
    assert pause_from(headers, in_flight=10, tokens_per_call=100, now=0) == seconds


@pytest.mark.parametrize(
    ("capacity", "seconds"), [(Capacity(True), s) for s in (0.1, 2, 15)] + [(Capacity(True, 2), 90)]
)
def test_the_queue_of_a_serial_server_stays_within_the_timeout(capacity, seconds):
    limiter = ConcurrencyLimiter(capacity, ceiling=1024, timeout_seconds=300)
    now, queue, longest = 0.0, [], 0.0
    for _ in range(3000):
        queue += [now] * (limiter.limit - len(queue))
        now += seconds
        waited = now - heapq.heappop(queue)
        limiter.record_answer(waited, len(queue) + 1)
        longest = max(longest, waited)
    assert longest < 300


@pytest.mark.parametrize(("provider", "seconds"), [("openai", 10), ("llamacpp", 40)])
def test_a_slow_serial_server_is_not_flooded_into_timeouts(project, model, clock, provider, seconds):
    project.env["LLAMACPP_BASE_URL"] = project.env["OPENAI_BASE_URL"]
    model.script = serial(clock, lambda asked: seconds)
    project.change_prompt(numbered(10), model={"provider": provider, "name": "local"})
    ran = project.run()
    assert (runs_kept(ran), len(model.calls)) == (100, 100)
    assert model.most_at_once * seconds < 300


def test_waiting_in_our_own_queue_is_not_latency(project, model, clock):
    model.script = serial(clock, lambda asked: 60)
    project.change_prompt(numbered(4), every_case=TIMED)
    ran = project.run()
    assert (ran.suite["candidate"]["passing"], len(model.calls), model.most_at_once) == (4, 40, 1)
    assert {answer["seconds"] for answer in answers(ran)} == {60}


def test_a_slow_answer_fails_and_those_queued_behind_it_in_the_server_do_not(project, model, clock):
    model.script = serial(clock, lambda asked: 150 if asked.input == "c7" and "NEW" in asked.system else 1)
    project.change_prompt(numbered(10), every_case=TIMED, pass_rule={"follow_up": 0})
    ran = project.run("--timeout-seconds", 3600)
    passed = {id: (case["baseline"]["passed"], case["candidate"]["passed"]) for id, case in ran.cases.items()}
    assert passed == {**dict.fromkeys(passed, (5, 5)), "c7": (5, 0)}
    assert len(model.calls) == 100


def test_a_slow_share_of_answers_gets_no_second_chance(project, model, clock):
    model.script = serial(clock, lambda asked: 150 if "NEW" in asked.system and asked.repeat < 2 else 1)
    project.change_prompt(numbered(10), every_case=TIMED, pass_rule={"follow_up": 0})
    ran = project.run("--timeout-seconds", 3600)
    assert {case["candidate"]["passed"] for case in ran.cases.values()} == {3}
    assert (len(model.calls), model.most_at_once) == (100, 1)


def test_a_judge_on_the_same_server_does_not_hold_up_timed_calls(project, model, clock):
    wait = serial(clock, lambda asked: 60)
    model.script = lambda asked: wait(asked) and ("PASS" if asked.model == JUDGE["name"] else "ok")
    project.change_prompt(numbered(4), judge=JUDGE, every_case=[*TIMED, {"judge": "Polite."}])
    ran = project.run("--timeout-seconds", 3600)
    assert (ran.suite["baseline"]["passing"], ran.suite["candidate"]["passing"], len(model.calls)) == (
        4,
        4,
        80,
    )


def test_answers_that_queued_before_there_was_a_latency_check_are_fetched_again(project, model, clock):
    model.script = serial(clock, lambda asked: 60)
    project.change_prompt(numbered(2))
    project.run("--timeout-seconds", 3600)
    project.write({SUITE: suite_text(numbered(2), every_case=[{"contains": "ok"}, *TIMED])})
    model.calls.clear()
    assert all(answer["passed"] for answer in answers(project.run()))
    # Those that came in time too, or only the late ones would get a second chance.
    assert len(model.calls) == 20
    model.calls.clear()
    assert (project.run().verdict, model.calls) == ("pass", [])


def test_a_model_is_not_down_while_a_slow_first_answer_may_be_on_its_way():
    breaker = CircuitBreaker()
    breaker.failing_calls = 10
    assert breaker.sees_outage
    breaker.first_attempts_under_way = 6
    assert not breaker.sees_outage


def test_the_versions_are_interleaved_also_after_a_retry(project, model, no_waiting):
    model.script = lambda asked: error(500) if asked.number == 3 else "ok"
    project.change_prompt(cases("a", "b"))
    project.run("--concurrency", 1)
    del model.calls[3]
    order = [(asked.input, "NEW" in asked.system) for asked in model.calls]
    assert order == [("a", False), ("a", True), ("b", False), ("b", True)] * 5


def test_all_suites_share_one_queue_and_one_ceiling(project, model):
    suites = {f"s{n}.prompttest.yaml": suite_text(cases(f"c{n}"), pass_rule={"runs": 1}) for n in range(6)}
    project.commit({"prompt.md": OLD_PROMPT, **suites})
    project.write({"prompt.md": NEW_PROMPT})
    with holding() as hold:
        # No suite has more than two calls.
        model.script = lambda asked: hold.enter(until_held=7)
        ran = project.run("--concurrency", 7)
    assert (ran.verdict, len(model.calls), model.most_at_once) == ("pass", 12, 7)


def test_the_ceiling_holds_across_providers(project, model):
    with Recorder() as other, holding() as hold:
        project.env["OTHER_BASE_URL"] = other.url
        other.script = model.script = lambda call: hold.enter() and completion("ok")
        project.change_prompt(numbered(4), model={"provider": "other", "name": "m"})
        project.write({SUITE: suite_text(numbered(4))})
        process = project.start("run", "--concurrency", 3)
        hold.wait_for(3)
        time.sleep(0.05)
        held = hold.held
        hold.release()
        process.communicate()
    assert (held, len(other.received), len(model.calls)) == (3, 20, 20)


def test_a_long_system_prompt_is_cached_by_one_call_before_the_rest_fan_out(project, model):
    warm, early = set(), []

    def script(asked):
        if asked.system not in warm:
            early.append(asked.input)
            time.sleep(0.02)
            warm.add(asked.system)
            return "ok"
        return hold.enter(until_held=16)

    project.change_prompt(numbered(5))
    project.commit({"prompt.md": LONG})
    project.write({"prompt.md": LONG + "NEW"})
    with holding() as hold:
        model.script = script
        ran = project.run()
    assert (early, runs_kept(ran), len(model.calls)) == (["c0", "c0"], 50, 50)
    (part,) = model.calls[0].body["messages"][0]["content"]
    assert part["prompt_cache_breakpoint"] == {"mode": "explicit"}


def test_prompt_caching_keeps_the_versions_interleaved(project, model):
    project.change_prompt(numbered(3))
    project.commit({"prompt.md": LONG})
    project.write({"prompt.md": LONG + "NEW"})
    project.run("--concurrency", 1)
    assert all(("NEW" in one.system) != ("NEW" in two.system) for one, two in pairwise(model.calls))


def test_the_rest_go_on_when_the_first_call_is_lost(project, model, no_waiting):
    model.script = lambda asked: error(500) if asked.input == "c0" else "ok"
    project.change_prompt(numbered(5), pass_rule={"runs": 1})
    project.write({"prompt.md": LONG})
    assert (runs_kept(project.run()), len(model.calls)) == (8, 8 + 2 * 8)


def test_anthropic_is_asked_to_cache_only_a_long_system_prompt(project):
    with Recorder() as server:
        server.script = lambda received: anthropic_reply("ok")
        project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "none"}
        model = {"provider": "anthropic", "name": "claude-haiku-5-5"}
        project.change_prompt(cases("a"), model=model, pass_rule={"runs": 1})
        project.write({"prompt.md": LONG.strip()})
        project.run("--concurrency", 1)
    short, long = (received.body["system"] for received in server.received)
    assert short.strip() == OLD_PROMPT.strip()
    assert long == [{"type": "text", "text": LONG.strip(), "cache_control": {"type": "ephemeral"}}]


def test_the_header_option_tags_every_call_and_cannot_replace_the_key(project, model):
    model.script = lambda asked: "PASS" if asked.model == JUDGE["name"] else "ok"
    project.change_prompt(cases("a"), judge=JUDGE, every_case=[{"judge": "Polite."}])
    project.run("--header", "X-Source: prompt tests", "--header", "authorization: other")
    sent = [(asked.headers["x-source"], asked.headers["authorization"]) for asked in model.calls]
    assert sent == [("prompt tests", f"Bearer {project.env['OPENAI_API_KEY']}")] * 20
    assert project.run("--header", "X-Source").code == 2
