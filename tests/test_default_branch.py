"""After the merge: tags, the warm cache, history, drift; and shards."""

import shlex

import pytest

from prompttest.gate.records import local_records
from prompttest.suite.git import Repository
from tests.support.model import by_rates, completion
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text


def versioned(version, prompt):
    return {"prompt.md": prompt, SUITE: suite_text(cases("a", "b"), version=version, reason="Why")}


@pytest.fixture
def tagged(hub):
    hub.inputs["tag"] = "true"
    assert hub.run(hub.move(versioned("v1", OLD_PROMPT))).code == 0
    return hub


def records(hub):
    return local_records(Repository(hub.project.root))


def test_a_merge_is_tagged_with_who_accepted_what(tagged):
    hub, tagged.as_process = tagged, True
    pull = hub.open(versioned("v2", NEW_PROMPT))
    hub.test(pull)
    hub.label(pull, "maintainer")
    job = hub.merge(pull)
    assert (job.code, job.verdict, job.model_calls) == (0, "accepted", 10)
    record = records(hub)["prompt/support/v2"]
    assert (record.commit, record.pull_request, record.accepted_by) == (
        pull.merged_as,
        pull.number,
        "maintainer",
    )
    assert (record.model, record.passing) == (
        "openai/gpt-6-luna",
        1,
    ) and "Case a regressed" in record.findings[0]
    assert (hub.rerun(job).code, len(records(hub))) == (0, 2)


def test_history_gives_a_command_that_rolls_back(tagged):
    hub, project = tagged, tagged.project
    hub.run(hub.move(versioned("v2", "Another prompt.")))
    project.git("checkout", "-q", "main")
    output = project.cli("history").output
    assert "2 of 2 cases pass" in output and "prompt/support/v2" in output
    (command,) = (line for line in output.splitlines() if "git checkout prompt/support/v1" in line)
    project.git(*shlex.split(command)[3:])
    assert ((project.root / "prompt.md").read_text(), project.run().verdict) == (OLD_PROMPT, "pass")


def test_a_tagged_version_cannot_name_another_configuration(tagged):
    tagged.run(tagged.move(versioned("v2", "Another prompt.")))
    assert tagged.test(tagged.open(versioned("v1", "A third prompt."))).verdict == "blocked"
    assert tagged.test(tagged.open(versioned("v1", OLD_PROMPT))).verdict == "pass"


def test_without_a_version_the_tag_has_the_id_and_without_tag_there_is_none(hub):
    hub.run(hub.move({"prompt.md": "One."}))
    assert records(hub) == {}
    hub.run(hub.move({"prompt.md": "Two."}), tag="true")
    ((name, record),) = records(hub).items()
    assert name == f"prompt/support/{record.id}"


def test_a_merge_warms_the_cache_for_the_next_pull_request(hub):
    first = hub.open({"prompt.md": "One."})
    hub.test(first)
    hub.inputs["cache-dir"] = hub.project.scratch / "cache"
    assert hub.merge(first).model_calls == 10
    assert hub.test(hub.open({"prompt.md": "Two."})).model_calls == 10


def test_a_regression_pushed_straight_to_main_is_red(hub):
    assert hub.run(hub.move({"prompt.md": NEW_PROMPT})).code == 1


@pytest.mark.parametrize("event", ["push", "workflow_dispatch", "pull_request_target"])
def test_no_other_run_can_put_a_green_job_on_a_pull_requests_commit(hub, event):
    pull = hub.open({"prompt.md": NEW_PROMPT})
    assert hub.run(hub.trigger(event, {"before": pull.head}, pull.head, "refs/heads/feature")).code == 2


def test_drift_is_caught_afresh_despite_a_warm_cache(tagged, model):
    tagged.inputs["cache-dir"], tagged.as_process = tagged.project.scratch / "cache", True
    assert tagged.run(tagged.trigger("schedule")).code == 0
    model.script = by_rates({"b": (0, 0)})
    job = tagged.run(tagged.trigger("schedule"))
    assert job.code == 1 and "Drift: 1 case regressed" in job.summary


def test_noise_is_no_drift(tagged, model):
    start = len(model.calls)
    model.script = lambda asked: "wrong" if asked.number < start + 4 else "ok"
    assert tagged.run(tagged.trigger("schedule")).code == 0


def test_another_served_model_is_drift(tagged, model):
    model.script = lambda asked: completion("ok", "gpt-6-luna-swapped")
    assert "served model changed since the record" in tagged.run(tagged.trigger("schedule")).summary


def test_a_schedule_without_a_record_is_not_green(hub):
    job = hub.run(hub.trigger("schedule"))
    assert (job.code, job.model_calls) == (3, 0) and "set tag: true" in job.summary


def test_shards_leave_the_verdict_to_the_last_job(hub):
    hub.inputs["cache-dir"] = hub.project.scratch / "cache"
    hub.move({SUITE: suite_text(cases(*"bcdefgh"))})
    pull = hub.open({"prompt.md": NEW_PROMPT})
    shards = [hub.test(pull, shard=f"{index}/3") for index in (1, 2, 3)]
    assert ({job.verdict for job in shards}, sum(job.model_calls for job in shards)) == ({"shard"}, 70)
    assert (pull.comments, hub.check(pull.head)) == ([], None)
    last = hub.test(pull)
    assert (last.verdict, last.model_calls) == ("pass", 0)
    assert hub.test(pull, shard="1/3", cache_dir=hub.project.scratch / "empty").model_calls == 0
