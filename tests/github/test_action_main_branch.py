"""On the default branch: tags, the warm cache, and drift."""

import pytest

from prompttest.stored.record import read_message
from tests.support.github_site import GOOD, REGRESSED, prompt, suite
from tests.support.model import completion, error
from tests.support.project import SUITE, cases, git

pytest_plugins = ["tests.support.github_site"]
TAGGING = {"inputs": {"tag": "true"}, "permissions": {"contents": "write", "pull-requests": "read"}}


def record(site, tag):
    return read_message(git(site.github.origin, "cat-file", "tag", tag).partition("\n\n")[2])


def tags(site):
    return git(site.github.origin, "tag").split()


@pytest.mark.parametrize("fork", [False, True])
def test_the_tag_records_who_accepted_what_and_history_lists_it(site, project, fork):
    site.push({SUITE: suite(version="v1")})
    pull = site.open({**REGRESSED, SUITE: suite(version="v2", reason="Shorter")}, fork=fork)
    pull.dispatch()
    site.run(pull.label("mo"))
    ran = site.run(pull.land(), **TAGGING)
    assert (ran.code, ran.verdict, ran.commands) == (0, "accepted", [])
    made = record(site, "prompt/support/v2")
    assert (made.verdict, made.accepted_by, made.pull_request, made.passing) == ("accepted", "mo", 1, 2)
    assert made.commit == site.branches["main"] and "refund regressed" in made.findings[0]

    project.git("pull", "-q", "--tags", str(site.github.origin), "main")
    listing = project.cli("history").output
    assert "accepted by mo in pull request 1" in listing and "git checkout prompt/support/v2 --" in listing


def test_a_tagged_version_cannot_be_given_to_another_prompt_but_can_be_rolled_back_to(site):
    site.run(site.push({**GOOD, SUITE: suite(version="v1")}), **TAGGING)
    site.run(site.push({**prompt("two"), SUITE: suite(version="v2", reason="Two")}), **TAGGING)
    assert (
        site.open({**prompt("three"), SUITE: suite(version="v1", reason="Three")}).run().verdict == "blocked"
    )
    assert site.open({**GOOD, SUITE: suite(version="v1")}).run().verdict == "pass"


def test_a_push_with_no_pull_request_is_tested_and_recorded_as_it_is(site):
    ran = site.run(site.push(REGRESSED), **TAGGING)
    (tag,) = tags(site)
    assert (ran.code, record(site, tag).verdict, record(site, tag).accepted_by) == (
        1,
        "needs_acceptance",
        None,
    )


def test_a_suite_gets_its_first_record_once(site):
    first = site.run(site.push({"README.md": "One.\n"}), **TAGGING)
    assert first.code == 0 and record(site, *tags(site)).verdict == "first record"
    assert site.run(site.push({"README.md": "Two.\n"}), **TAGGING).model_calls == 0


@pytest.mark.parametrize("version", ["1.0 beta", "a..b.lock", ".~^:?*[\\@{x}.", "版/2"])
def test_any_version_makes_a_tag(site, version):
    site.run(site.push({SUITE: suite(version=version)}), **TAGGING)
    assert record(site, *tags(site)).version == version
    assert site.run(site.on_branch("schedule")).code == 0


def test_nothing_is_tagged_without_the_input_the_permission_or_the_answers(site, model):
    event = site.push({"README.md": "One.\n"})
    site.run(event, permissions=TAGGING["permissions"])
    assert 'add "contents: write"' in site.run(event, inputs={"tag": "true"}).log
    model.script = lambda asked: error(500)
    assert site.run(event, **TAGGING).code == 3 and not tags(site)


def test_a_merge_warms_the_cache_for_the_next_pull_request(site, tmp_path):
    pull, cache = site.open(GOOD), {"cache-dir": tmp_path / "cache"}
    pull.run()
    assert site.run(pull.land(), inputs=cache).model_calls == 3
    assert site.open(prompt("next")).run(inputs=cache).model_calls == 3


def test_a_push_to_another_branch_is_never_green(site):
    assert site.run(site.push({"README.md": "More.\n"}, "feature")).code == 2


def test_the_first_push_has_no_baseline(site):
    event = site.push({})
    event.payload["before"] = "0" * 40
    assert "every new case passes" in site.run(event).summary


@pytest.fixture
def recorded(site, tmp_path):
    """Gives a function that runs the schedule, with the cache that the push warmed."""
    inputs = {"tag": "true", "cache-dir": tmp_path / "cache"}
    site.run(site.push({SUITE: suite(pass_rule=None)}), inputs=inputs, permissions=TAGGING["permissions"])
    return lambda **options: site.run(site.on_branch("schedule"), inputs=inputs, **options)


def test_drift_is_found_with_fresh_answers(recorded, model):
    calm = recorded()
    assert (calm.code, calm.model_calls) == (0, 15)
    model.script = lambda asked: "wrong" if asked.input == "refund" else "ok"
    drifted = recorded(own_process=True)
    assert drifted.code == 1 and "Drift: 1 case regressed" in drifted.summary


def test_a_few_unlucky_runs_are_not_drift(recorded, model):
    model.script = lambda asked: "wrong" if asked.input == "refund" and asked.repeat in (20, 21) else "ok"
    ran = recorded()
    assert ran.code == 0 and "flaky" in ran.summary


def test_another_served_model_is_drift(recorded, model):
    model.script = lambda asked: completion("ok", "gpt-6-luna-2027-02")
    assert "Drift: the served model changed" in recorded().summary


@pytest.mark.parametrize("change", [GOOD, {SUITE: suite(pass_rule=None, cases=cases("all", "new"))}])
def test_with_nothing_to_compare_the_schedule_is_not_green(site, recorded, change):
    site.push(change)
    ran = recorded()
    assert ran.code == 3 and "no record to compare with" in ran.summary


def test_a_fall_to_40_percent_is_drift(recorded, model):
    model.script = lambda asked: "wrong" if asked.input == "refund" and asked.repeat % 5 < 3 else "ok"
    ran = recorded()
    assert ran.code == 1 and "Failed before: 0 of 20 runs" in ran.summary


def test_a_failing_case_that_was_added_since_the_record_is_no_drift_in_junit_either(
    site, recorded, model, tmp_path
):
    site.push({SUITE: suite(pass_rule=None, cases=cases("refund", "delivery", "added"))})
    model.script = lambda asked: "wrong" if asked.input == "added" else "ok"
    ran = site.run(site.on_branch("schedule"), inputs={"junit": str(tmp_path / "junit.xml")})
    assert (
        ran.code == 0
        and '<testsuites name="prompttest" tests="3" failures="0"' in (tmp_path / "junit.xml").read_text()
    )
