"""What the gate can rely on when it starts runs: order, sharing and measures."""

import asyncio
import threading
from dataclasses import replace

import pytest

from prompttest.gate.runner import Batch
from prompttest.gate.session import open_session
from prompttest.gate.workspace import Workspace, validated
from prompttest.models.calls import Call
from prompttest.models.settings import Settings
from prompttest.repo.git import Repository
from tests.support.model import completion
from tests.support.project import JUDGE, cases
from tests.support.providers import PATIENCE_SECONDS, holding, numbered

JUDGED = {"judge": JUDGE, "every_case": [{"judge": "Polite."}, {"judge": "Short."}]}


def in_session(project, work, runs=1, **settings):
    """Awaits `work(session, runner, batches)`, with a batch for each case of the working tree's suite."""

    async def main():
        async with open_session(workspace, settings) as session:
            return await work(session, session.runner(suite), batches)

    settings = Settings(project.env, cache_dir=project.scratch / "cache", **settings)
    with Workspace(Repository.around(project.root), None, None) as workspace:
        (suite,) = validated(workspace.load())
        request = suite.configuration.request
        batches = [Batch(case, request(case.turns, case.variables), runs) for case in suite.cases]
        return asyncio.run(main())


def only_run(project):
    ((run,),) = in_session(project, lambda session, runner, batches: runner.run(batches))
    return run


def test_a_batch_is_done_while_another_is_still_waiting(project, model):
    async def work(session, runner, batches):
        slow, quick = runner.start(batches)
        assert [run.passed for run in await quick] == [True, True]
        assert not slow.done()

    project.change_prompt(cases("slow", "quick"))
    with holding() as hold:
        model.script = lambda asked: hold.enter() if asked.input == "slow" else "ok"
        in_session(project, work, runs=2)


def test_batches_are_interleaved(project, model):
    async def work(session, runner, batches):
        done = await runner.run([*batches, replace(batches[0], count=0)])
        assert [len(runs) for runs in done] == [3, 3, 0]
        assert await runner.run([]) == []

    project.change_prompt(cases("a", "b"))
    in_session(project, work, runs=3, concurrency=1)
    assert [asked.input for asked in model.calls] == ["a", "b"] * 3


def test_overlapping_starts_call_and_judge_each_run_once(project, model):
    async def work(session, runner, batches):
        wanted = [replace(batch, start=start) for start in range(4) for batch in batches] * 10
        return await asyncio.gather(*(runner.run([batch]) for batch in wanted))

    model.script = lambda asked: "PASS" if asked.model == JUDGE["name"] else f"answer {asked.number}"
    project.change_prompt(numbered(5), **JUDGED)
    results = in_session(project, work, runs=2)
    assert len({run.text for (runs,) in results for run in runs}) == 5 * 5
    assert results[:20] * 10 == results
    assert len(model.calls) == 5 * 5 * 3


def test_a_cancelled_call_holds_up_neither_its_twin_nor_the_queue(project, model):
    async def work(session, runner, batches):
        calls = [Call(batches[0].request, repeat_id) for repeat_id in ("0", "1", "0", "2")]
        sent, queued, *others = [asyncio.create_task(session.client.ask(call)) for call in calls]
        await asyncio.to_thread(hold.wait_for, 1)
        sent.cancel()
        queued.cancel()
        return await asyncio.wait_for(asyncio.gather(*others), PATIENCE_SECONDS)

    project.change_prompt(cases("a"))
    with holding() as hold:
        model.script = lambda asked: "ok" if asked.number else hold.enter()
        steps = in_session(project, work, concurrency=1)
    assert ([step.answer.text for step in steps], len(model.calls)) == (["ok", "ok"], 3)


def test_a_runs_criteria_are_judged_at_once(project, model):
    both = threading.Barrier(2, timeout=PATIENCE_SECONDS)

    def script(asked):
        if asked.model == JUDGE["name"]:
            both.wait()
        return "PASS"

    model.script = script
    project.change_prompt(cases("a"), **JUDGED)
    assert list(only_run(project).judgements) == ["Polite.", "Short."]


def test_a_run_keeps_its_own_tokens_and_what_it_first_cost(project, model):
    model.script = lambda asked: "PASS"
    project.change_prompt(cases("a"), **JUDGED)
    first = only_run(project)
    assert (first.input_tokens, first.output_tokens, first.cached) == (100, 20, False)
    assert first.cost_usd == pytest.approx(100 * 0.10e-6 + 20 * 0.50e-6)
    assert only_run(project) == replace(first, cached=True)


def test_unknown_tokens_are_not_zero(project, model):
    reply = completion("ok")
    del reply.body["usage"]
    model.script = lambda asked: reply
    project.change_prompt(cases("a"))
    run = only_run(project)
    assert (run.input_tokens, run.output_tokens, run.cost_usd) == (None, None, None)


def test_a_batch_can_ask_for_answers_that_are_measured_now(project, model):
    async def work(session, runner, batches):
        fresh = replace(batches[0], read_cache=False)
        return [(await runner.run([each]))[0][0].cached for each in (batches[0], fresh, fresh)]

    project.change_prompt(cases("a"))
    only_run(project)
    assert (in_session(project, work), len(model.calls)) == ([True, False, False], 2)
