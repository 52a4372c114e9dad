"""No answer is paid for twice, and nothing but a whole, current answer comes from the cache."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from prompttest.core.answer import Answer, Tokens, ToolCall
from prompttest.models import cache
from prompttest.models.cache import DAY_SECONDS
from prompttest.models.pinning import can_move
from prompttest.models.types import Model
from tests.support.model import FakeModel, by_rates, completion, error, without
from tests.support.project import JUDGE, MODEL, SUITE, cases, suite_text
from tests.support.providers import (
    PATIENCE_SECONDS,
    answers,
    cache_entries,
    holding,
    numbered,
    runs_kept,
)


def calls_of(project, model, *arguments):
    model.calls.clear()
    ran = project.run(*arguments)
    assert ran.code in (0, 1), ran.output
    return len(model.calls)


def test_a_second_run_makes_no_call_and_gives_the_same_result(project, model):
    answer = by_rates({"c0": (5, 1)})
    model.script = lambda asked: "PASS" if asked.model == JUDGE["name"] else answer(asked)
    project.change_prompt(numbered(3), judge=JUDGE, every_case=[{"contains": "ok"}, {"judge": "Polite."}])
    first, paid = project.run(), len(model.calls)
    second = project.run()
    assert first.cases["c0"]["follow_up"]
    assert len(model.calls) == paid
    assert without(second.result["suites"], "cached", "rises") == without(
        first.result["suites"], "cached", "rises"
    )
    assert sum(spend["cached"] for spend in second.result["usage"].values()) == paid


def test_only_what_changes_the_request_is_paid_for_again(project, model):
    project.change_prompt(cases("a"))
    assert calls_of(project, model) == 10
    project.write({SUITE: suite_text(cases("a"), every_case=[{"max_words": 5}])})
    assert calls_of(project, model) == 0
    project.write({SUITE: suite_text(cases("a"), pass_rule={"runs": 6})})
    assert calls_of(project, model) == 2
    project.write({SUITE: suite_text(cases("a"), model={**MODEL, "params": {"seed": 1}})})
    assert calls_of(project, model) == 5
    project.env["OPENAI_API_KEY"] = "another-key"
    assert calls_of(project, model) == 0
    with FakeModel() as elsewhere:
        project.env |= elsewhere.env
        assert calls_of(project, elsewhere) == 10


def test_no_cache_reads_and_writes_nothing(project, model):
    project.change_prompt(cases("a"))
    assert (calls_of(project, model, "--no-cache"), cache_entries(project)) == (10, [])
    project.run()
    assert calls_of(project, model, "--no-cache") == 10


def test_damaged_entries_are_fetched_again(project, model):
    project.change_prompt(cases("a"))
    project.run()
    whole = cache_entries(project)[0].read_bytes()
    damaged = [b"", whole[:-1], whole[:40], b"\0" * len(whole), b"[]", whole.replace(b'"ok"', b"null")]
    for path, content in zip(cache_entries(project), damaged, strict=False):
        path.write_bytes(content)
    assert calls_of(project, model) == len(damaged)
    assert calls_of(project, model) == 0


def test_optional_fields_of_an_answer_are_kept_and_unknown_ones_ignored(monkeypatch):
    @dataclass(frozen=True)
    class LaterCall(ToolCall):
        marks: list | None = None

    @dataclass(frozen=True)
    class LaterAnswer(Answer):
        parts: dict | None = None

    answer = LaterAnswer("ok", (LaterCall("f", "{}", marks=[1]),), tokens=Tokens(3, 4), parts={"a": [None]})
    content = cache.write_entry(cache.CacheEntry(answer, 5.0)).encode()
    assert cache.read_entry(content).answer == Answer("ok", (ToolCall("f", "{}"),), tokens=Tokens(3, 4))
    monkeypatch.setattr(cache, "Answer", LaterAnswer)
    monkeypatch.setattr(cache, "ToolCall", LaterCall)
    assert cache.read_entry(content).answer == answer


def test_entries_expire_after_thirty_days_whatever_the_files_date(project, model):
    project.change_prompt(cases("a"))
    project.run()
    for path, days in zip(cache_entries(project), (29, 31, 400), strict=False):
        entry = json.loads(path.read_bytes())
        path.write_text(json.dumps({**entry, "at": entry["at"] - days * DAY_SECONDS}))
    assert calls_of(project, model) == 2


def test_old_entries_are_deleted(project, model):
    project.change_prompt(cases("a"))
    project.run()
    for path in cache_entries(project)[0].parent.iterdir():
        os.utime(path, (0, 0))
    project.write({SUITE: suite_text(cases("b"))})
    project.run()
    assert len(cache_entries(project)) == 10


def test_an_entry_that_cannot_be_written_loses_no_answer(project, model):
    project.change_prompt(cases("a"))
    project.run()
    for path in cache_entries(project):
        path.unlink()
        path.mkdir()
    ran = project.run()
    assert (ran.code, runs_kept(ran)) == (0, 10)
    assert ran.output.count("cannot write to the cache") == 1


@pytest.mark.parametrize("outage", [completion(None), error(400, code="context_length_exceeded")])
def test_an_outage_is_not_kept_as_the_baseline(project, model, outage):
    model.script = lambda asked: outage
    project.change_prompt(cases("a"))
    project.run()
    assert cache_entries(project) == []
    model.script = by_rates({"a": (5, 0)})
    assert project.run().outcomes == {"a": "regressed"}


@pytest.mark.parametrize("empty_run", [0, 4])
def test_running_again_gives_an_empty_answer_no_second_chance(project, model, empty_run):
    model.script = lambda asked: "" if asked.input == "down" or asked.repeat == empty_run else "ok"
    project.change_prompt(cases("slips", "down"), pass_rule={"follow_up": 0})
    project.run("--concurrency", 1)
    model.calls.clear()
    model.script = lambda asked: "ok"
    ran = project.run()
    assert [case["candidate"]["passed"] for case in ran.cases.values()] == [4, 5]
    assert {asked.input for asked in model.calls} == {"down"}


def test_an_entry_with_the_stamp_of_an_earlier_release_opens():
    stored = json.loads(cache.write_entry(cache.CacheEntry(Answer("ok"), 5.0)))
    assert cache.read_entry(json.dumps({**stored, "stamp": "abc"}).encode()).answer == Answer("ok")


@pytest.mark.parametrize(
    "outage",
    [{"text": ""}, {"text": "", "defect": "refused", "served_model": None, "tokens": None, "seconds": 0.0}],
)
def test_an_outage_that_an_earlier_release_cached_is_fetched_again(project, model, outage):
    project.change_prompt(cases("a"))
    project.run()
    for path in cache_entries(project):
        entry = json.loads(path.read_bytes())
        path.write_text(json.dumps({**entry, "answer": {**entry["answer"], **outage}}))
    assert calls_of(project, model) == 10


def test_an_unusable_cache_directory_is_refused_before_any_call(project, model):
    project.change_prompt(cases("a"))
    ran = project.run("--cache-dir", project.root / "prompt.md" / "cache")
    assert (ran.code, model.calls) == (2, [])


@pytest.mark.parametrize(("stop", "suites"), [("SIGINT", 1), ("SIGINT", 2), ("SIGKILL", 1)])
def test_after_an_interruption_only_the_missing_answers_are_paid_for(project, model, stop, suites):
    project.change_prompt(numbered(4 // suites))
    if suites == 2:
        project.write({"other.prompttest.yaml": suite_text(cases("x", "y"))})
    # A shell's background job inherits an ignored Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with holding() as hold:
        model.script = lambda asked: "ok" if asked.number < 13 else hold.enter()
        process = project.start("run", "--concurrency", 1 if suites == 2 else 4)
        signal.signal(signal.SIGINT, before)
        hold.wait_for(1 if suites == 2 else 4)
        process.send_signal(getattr(signal, stop))
        output = process.communicate(timeout=PATIENCE_SECONDS)[0]
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9}[stop]
    assert "Traceback" not in output
    assert len(cache_entries(project)) == 13
    model.script = lambda asked: "ok"
    assert calls_of(project, model) == 40 - 13


def test_cached_answers_of_another_served_model_are_fetched_again(project, model):
    model.script = lambda asked: completion("wrong", "snapshot-1")
    project.change_prompt(numbered(2))
    project.run()
    # The old snapshot's failing baseline would hide this regression.
    model.script = lambda asked: completion("wrong" if "NEWER" in asked.system else "ok", "snapshot-2")
    project.write({"prompt.md": "NEWER", SUITE: suite_text(numbered(2), pass_rule={"follow_up": 0})})
    assert calls_of(project, model) == 20
    ran = project.run()
    assert set(ran.outcomes.values()) == {"regressed"}
    assert {answer["served_model"] for answer in answers(ran, "baseline")} == {"snapshot-2"}
    assert len(model.calls) == 21


MOVING = {
    "alias": {**MODEL, "name": "gpt-5.5", "allow_alias": True},
    "deployment": {"provider": "azure", "name": "gpt-6-luna"},
    "route": {"provider": "openrouter", "name": "openai/gpt-6-luna"},
    "own server": {"provider": "vllm", "name": "support"},
    "own server in OpenAI's place": {**MODEL, "name": "support"},
}


@pytest.mark.parametrize("moving", MOVING.values(), ids=MOVING)
def test_a_wholly_cached_run_notices_that_a_name_has_moved(project, model, moving):
    for provider in ("AZURE", "OPENROUTER", "VLLM"):
        project.env |= {name.replace("OPENAI", provider): value for name, value in model.env.items()}
    project.change_prompt(numbered(2), model=moving, pass_rule={"follow_up": 0})
    assert project.run().verdict == "pass"
    model.script = lambda asked: completion("wrong" if "NEW" in asked.system else "ok", "another")
    model.calls.clear()
    ran = project.run("--max-calls", 20)
    assert (set(ran.outcomes.values()), len(model.calls)) == ({"regressed"}, 20)
    assert ran.suite["baseline"]["served_models"] == ["another"]


def test_the_call_that_asks_who_serves_a_name_is_no_second_try(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.change_prompt(cases("a"), model={**MODEL, "name": "support"})
    first = project.run()
    stored = [path.read_bytes() for path in cache_entries(project)]
    model.script = lambda asked: "ok, another answer"
    model.calls.clear()
    second = project.run()
    assert (second.outcomes, len(model.calls)) == ({"a": "regressed"}, 1)
    assert without(second.suite["cases"], "cached") == without(first.suite["cases"], "cached")
    assert [path.read_bytes() for path in cache_entries(project)] == stored


@pytest.mark.parametrize("fault", [error(500), error(400, "temperature is not supported"), error(404)])
def test_a_name_that_can_move_and_gives_no_answer_does_not_pass_on_old_ones(
    project, model, no_waiting, fault
):
    project.change_prompt(cases("a"), model={**MODEL, "name": "support"})
    project.run()
    model.script = lambda asked: fault
    assert project.run().verdict == "undecided"
    model.script = lambda asked: "ok"
    assert calls_of(project, model) == 1


@pytest.mark.parametrize(
    ("provider", "name", "served"),
    [
        ("openai", "gpt-5.5-2026-04-23", "gpt-5.5-2026-04-23"),
        ("gemini", "gemma-4-31b-it", "gemma-4-31b-it"),
        ("bedrock", "anthropic.claude-haiku-5-5", "claude-haiku-5-5"),
    ],
)
def test_a_pinned_name_at_its_vendor_cannot_move(provider, name, served):
    assert not can_move(Model(provider, name), served, is_at_vendor=True)


def test_starting_again_for_another_served_model_gives_follow_ups_no_new_budget(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.change_prompt(cases("a", "b"))
    project.run("--max-calls", 20)
    # The first runs are cached, so only the follow-up of "a" shows that another model has taken over.
    answer = by_rates({"b": (5, 0)})
    model.script = lambda asked: completion(answer(asked), "another")
    model.calls.clear()
    ran = project.run("--max-calls", 40)
    assert (ran.findings, len(model.calls)) == (["max-calls (40) left no room to follow up b"], 40)


def test_a_cache_of_two_served_models_is_brought_up_to_the_newer(project, model):
    model.script = lambda asked: completion("ok", "snapshot-1" if asked.number < 4 else "snapshot-2")
    project.change_prompt(cases("a"))
    assert "served model changed in mid-run" in project.run("--concurrency", 1).findings[0]
    assert (project.run().verdict, len(model.calls)) == ("pass", 14)


def test_a_run_with_no_affected_suite_imports_nothing_heavy(project):
    project.change_prompt(cases("a"))
    project.commit({})
    project.write({"README.md": "No suite reads this."})
    command = [sys.executable, "-X", "importtime", "-m", "prompttest", "run"]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {
        "asyncio",
        "aiohttp",
        "requests",
        "numpy",
        "scipy",
        "pydantic",
        "genai_prices",
        "jinja2",
        "jsonschema",
        "rich",
        "prompttest.gate.baselines",
        "prompttest.gate.session",
    }
