"""What the gate can rely on when it starts runs: order, sharing, measures, and targets with several calls."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from prompttest.targets.prompt import PromptTarget

from prompttest.core.errors import ServiceError
from prompttest.gate.runner import Batch
from prompttest.gate.session import Session, in_parallel
from prompttest.gate.workspace import Workspace, validated
from prompttest.models.settings import Settings
from prompttest.repo.git import Repository
from tests.support.model import completion
from tests.support.project import JUDGE, cases
from tests.support.providers import PATIENCE_SECONDS, holding, numbered

JUDGED = {"judge": JUDGE, "every_case": [{"judge": "Polite."}, {"judge": "Short."}]}


@contextmanager
def opened(project, runs=1, **settings):
    """A runner for the working tree's suite, and a batch for each case."""
    settings = Settings(project.env, cache_dir=project.scratch / "cache", **settings)
    with Workspace(Repository.around(project.root), None, None) as workspace:
        (suite,) = validated(workspace.load())
        request = suite.configuration.request
        with Session(workspace, settings) as session:
            batches = [Batch(case, request(case.turns, case.variables), runs) for case in suite.cases]
            yield session.runner(suite), batches


def test_a_batch_is_done_while_another_is_still_waiting(project, model):
    project.change_prompt(cases("slow", "quick"))
    with holding() as hold, opened(project, runs=2) as (runner, batches):
        model.script = lambda asked: hold.enter() if asked.input == "slow" else "ok"
        slow, quick = runner.start_each(batches)
        assert [run.passed for run in quick.result(PATIENCE_SECONDS)] == [True, True]
        assert not slow.done()
    with pytest.raises(ServiceError, match="stopped"):
        slow.result(PATIENCE_SECONDS)


def test_start_each_keeps_the_batches_interleaved(project, model):
    project.change_prompt(cases("a", "b"))
    with opened(project, runs=3, concurrency=1) as (runner, batches):
        futures = runner.start_each([*batches, replace(batches[0], count=0)])
        assert [len(future.result()) for future in futures] == [3, 3, 0]
        assert runner.run([]) == []
    assert [asked.input for asked in model.calls] == ["a", "b"] * 3


def test_overlapping_starts_from_many_threads_call_and_judge_each_run_once(project, model):
    model.script = lambda asked: "PASS" if asked.model == JUDGE["name"] else f"answer {asked.number}"
    project.change_prompt(numbered(5), **JUDGED)
    with opened(project, runs=2) as (runner, batches):
        wanted = [replace(batch, start=start) for start in range(4) for batch in batches] * 10
        results = in_parallel(lambda batch: (runner.run([batch])[0], runner.take_outdated()), wanted)
    assert len({run.text for runs, _ in results for run in runs}) == 5 * 5
    assert results[:20] * 10 == results
    assert len(model.calls) == 5 * 5 * 3


def test_a_runs_criteria_are_judged_at_once(project, model):
    both = threading.Barrier(2, timeout=PATIENCE_SECONDS)

    def script(asked):
        if asked.model == JUDGE["name"]:
            both.wait()
        return "PASS"

    model.script = script
    project.change_prompt(cases("a"), **JUDGED)
    with opened(project) as (runner, batches):
        assert list(runner.run(batches)[0][0].judgements) == ["Polite.", "Short."]


def test_a_run_keeps_its_own_tokens_and_what_it_first_cost(project, model):
    model.script = lambda asked: "PASS"
    project.change_prompt(cases("a"), **JUDGED)
    with opened(project) as (runner, batches):
        ((first,),) = runner.run(batches)
    assert (first.input_tokens, first.output_tokens, first.cached) == (100, 20, False)
    assert first.cost_usd == pytest.approx(100 * 0.10e-6 + 20 * 0.50e-6)
    with opened(project) as (runner, batches):
        assert runner.run(batches) == [[replace(first, cached=True)]]


def test_unknown_tokens_are_not_zero(project, model):
    reply = completion("ok")
    del reply.body["usage"]
    model.script = lambda asked: reply
    project.change_prompt(cases("a"))
    with opened(project) as (runner, batches):
        ((run,),) = runner.run(batches)
    assert (run.input_tokens, run.output_tokens, run.cost_usd) == (None, None, None)


def test_a_batch_can_ask_for_answers_that_are_measured_now(project, model):
    project.change_prompt(cases("a"))
    with opened(project) as (runner, batches):
        runner.run(batches)
    with opened(project) as (runner, (batch,)):
        fresh = replace(batch, read_cache=False)
        assert [runner.run([each])[0][0].cached for each in (batch, fresh, fresh)] == [True, False, False]
    assert len(model.calls) == 2


def test_a_target_can_make_calls_that_depend_on_each_other(project, model, monkeypatch):
    async def converse(target, case, request, calls):
        first = await calls.ask(request)
        turns = [{"role": "assistant", "content": first.text}, {"role": "user", "content": "More."}]
        following = replace(request, messages=[*request.messages, *turns])
        await calls.ask(following)
        await calls.ask(following)
        return calls.transcript()

    monkeypatch.setattr(PromptTarget, "run", converse)
    model.script = lambda asked: f"ok {asked.number}"
    project.change_prompt(cases("a"))
    for cached in (False, True):
        with opened(project) as (runner, batches):
            ((run,),) = runner.run(batches)
        assert (run.text, run.input_tokens, run.cached, len(model.calls)) == ("ok 2", 300, cached, 3)
