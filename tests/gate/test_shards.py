"""Shards on several machines, merged by copying their caches, give one machine's verdict."""

import shutil

import pytest

from tests.support.model import FakeModel, by_rates, error, without
from tests.support.project import JUDGE, cases
from tests.support.providers import numbered

ANSWER = by_rates({"c1": (5, 0), "c2": (0, 5), "c3": (5, 0), "c4": (0, 0)})


def script(asked):
    return "PASS" if asked.model == JUDGE["name"] else ANSWER(asked)


@pytest.fixture
def changed(project, model):
    model.script = script
    project.change_prompt(numbered(12), judge=JUDGE, every_case=[{"contains": "ok"}, {"judge": "Polite."}])


def run_shards(project, *indexes):
    for index in indexes:
        cache = project.scratch / f"shard-{index}"
        ran = project.cli("run", "--shard", f"{index}/3", "--cache-dir", cache)
        assert ran.code == 0, ran.output
        shutil.copytree(cache, project.scratch / "merged", dirs_exist_ok=True)


@pytest.mark.parametrize("indexes", [(1, 2, 3), (1, 3)], ids=["all", "one lost"])
def test_merged_shards_give_one_machines_result_for_the_same_calls(project, model, changed, indexes):
    run_shards(project, *indexes)
    by_shards = len(model.calls)
    merged = project.run("--cache-dir", project.scratch / "merged")
    with FakeModel() as alone:
        alone.script = script
        project.env |= alone.env
        single = project.run()
    assert merged.verdict == single.verdict == "needs_acceptance"
    varying = ("seconds", "seconds_p95", "cached", "rises")
    assert without(merged.result["suites"], *varying) == without(single.result["suites"], *varying)
    assert len(model.calls) == len(alone.calls)
    # 120 first runs, each with its judgement.
    assert (by_shards == 240) == (len(indexes) == 3)


def test_a_shard_with_missing_runs_says_so(project, model, changed):
    model.script = lambda asked: error(401)
    ran = project.cli("run", "--shard", "1/1")
    assert (ran.code, "120 runs of this shard are missing" in ran.output) == (3, True)


@pytest.mark.parametrize("arguments", [["0/3"], ["4/3"], ["1"], ["1/3", "--no-cache"]])
def test_a_shard_that_makes_no_sense_is_refused(project, model, changed, arguments):
    assert (project.cli("run", "--shard", *arguments).code, model.calls) == (2, [])


def test_a_shards_own_report_is_never_a_pass(project):
    project.change_prompt(cases("a", "b"))
    ran = project.run("--shard", "1/2")
    assert (ran.code, ran.verdict) == (0, "undecided")
