"""Fresh runs through the real command."""

import json

import pytest

from tests.support.model import by_rates, error, without
from tests.support.project import JUDGE, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text


def unlucky_start(asked):
    return "wrong" if asked.input == "a" and "NEW" in asked.system and asked.repeat < 2 else "ok"


def test_noise_is_flaky_and_does_not_block(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b"))
    ran = project.run()
    assert (ran.code, ran.outcomes["a"], ran.cases["a"]["candidate"]["passed"]) == (0, "flaky", 3)
    follow_up = ran.cases["a"]["follow_up"]
    assert (follow_up["conclusion"], follow_up["candidate"]["runs"]) == ("noise", 10)


def test_a_critical_failure_that_is_not_shown_to_be_a_fall_can_be_accepted(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b", critical=["a"]))
    ran = project.run()
    assert (ran.verdict, ran.outcomes["a"]) == ("needs_acceptance", "flaky")
    assert [finding["kind"] for finding in ran.suite["findings"]] == ["critical_unproved"]
    assert ran.cases["a"]["follow_up"]["baseline"]["runs"] == 40


@pytest.mark.parametrize(
    ("script", "follow_up", "verdict"),
    [
        (unlucky_start, 320, "pass"),
        (by_rates({"a": (5, 4)}), 320, "blocked"),
        (by_rates({"a": (3, 3)}), 320, "pass"),
        (by_rates({"a": (5, 3)}), 5, "needs_acceptance"),
        (by_rates({"a": (5, 0)}), 3, "blocked"),
        (by_rates({"a": (5, 4)}), 0, "pass"),
        (by_rates({"a": (5, 3)}), 0, "blocked"),
    ],
)
def test_a_known_critical_failure_is_red_only_where_it_is_worse(project, model, script, follow_up, verdict):
    model.script = script
    suite = cases("a", "b", critical=["a"])
    project.change_prompt(suite, known_failures=["a"], pass_rule={"follow_up": follow_up})
    assert project.run().verdict == verdict


def test_a_known_critical_failure_that_is_held_out_stays_withheld(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b", critical=["a"], held_out=True), known_failures=["a"])
    assert project.run().cases["a"]["withheld"]


def test_a_critical_failure_without_a_baseline_is_blocked(project, model):
    model.script = unlucky_start
    project.commit({"README.md": ""})
    project.write({"prompt.md": NEW_PROMPT, SUITE: suite_text(cases("a", critical=["a"]))})
    assert project.run().verdict == "blocked"


def test_once_a_fall_is_proved_only_the_worst_suspects_and_critical_cases_get_fresh_runs(project, model):
    ids = [f"c{n}" for n in range(30)]
    rates = dict.fromkeys(ids, (5, 3)) | dict.fromkeys(ids[-3:], (5, 2)) | dict.fromkeys(ids[:2], (5, 4))
    model.script = by_rates(rates)
    project.change_prompt(cases(*ids, critical=["c0"]))
    ran = project.run("--no-blame")
    assert [id for id, case in ran.cases.items() if case["follow_up"]] == ["c0", *ids[-3:]]
    assert [ran.outcomes[id] for id in ids[:3]] == ["regressed", "unchanged_pass", "regressed"]
    assert ran.verdict == "blocked" and "26 other cases" in ran.suite["notes"][0]
    calls = len(model.calls)
    assert calls <= 2.5 * 300
    assert project.run("--no-blame").verdict == "blocked" and len(model.calls) == calls


def test_max_calls_cannot_make_a_certain_verdict_undecided(project, model):
    ids = [f"c{n}" for n in range(12)]
    model.script = by_rates(dict.fromkeys(ids, (5, 2)))
    project.change_prompt(cases(*ids))
    assert project.run("--max-calls", 120).verdict == "needs_acceptance"


@pytest.mark.parametrize(("judge_fails", "judge_calls"), [(False, 10), (True, 30)])
def test_the_judge_is_asked_only_about_a_suspect_that_it_has_a_part_in(
    project, model, judge_fails, judge_calls
):
    def script(asked):
        if asked.model != JUDGE["name"]:
            return "wrong" if "NEW" in asked.system else "ok"
        return json.dumps(
            {"reason": "None.", "verdict": "FAIL" if judge_fails and "wrong" in asked.input else "PASS"}
        )

    model.script = script
    project.change_prompt(
        cases("a"), judge=JUDGE, every_case=[{"contains": "ok"}, {"judge": "It is polite."}]
    )
    assert project.run().outcomes == {"a": "regressed"}
    assert sum(call.model == JUDGE["name"] for call in model.calls) == judge_calls


def test_a_critical_case_that_the_accepted_version_fails_too_can_be_accepted(project, model):
    def script(asked):
        return "wrong" if "NEW" not in asked.system and asked.repeat == 7 else unlucky_start(asked)

    model.script = script
    project.change_prompt(cases("a", "b", critical=["a"]))
    ran = project.run()
    assert (ran.verdict, ran.code) == ("needs_acceptance", 1)
    assert "the accepted version also fails this, in 1 of 25 runs" in ran.findings[0]


@pytest.mark.parametrize("follow_up", [{}, {"follow_up": 0}])
def test_a_critical_case_that_fails_anyway_is_blocked_by_a_further_check(project, model, follow_up):
    model.script = lambda asked: "ok" if asked.input == "b" else "a refund" * ("NEW" in asked.system) + "."
    checks = [{"contains": "ok"}, {"not_contains": "refund"}]
    project.change_prompt(cases("a", "b", critical=["a"]), every_case=checks, pass_rule=follow_up)
    assert project.run().verdict == "blocked"


def test_a_fall_that_the_first_runs_passed_is_still_caught(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat >= 4 else "ok"
    project.change_prompt(cases("a"))
    ran = project.run()
    assert (ran.cases["a"]["candidate"]["passed"], ran.outcomes["a"], ran.code) == (4, "regressed", 1)


def test_sampling_goes_on_until_a_small_fall_is_proved(project, model):
    model.script = by_rates({"a": (4, 3)})
    project.change_prompt(cases("a"))
    follow_up = project.run().cases["a"]["follow_up"]
    assert (follow_up["conclusion"], follow_up["candidate"]["runs"]) == ("proved", 160)


@pytest.mark.parametrize("follow_up", [3, 40])
def test_a_gap_that_is_still_open_at_the_end_needs_acceptance(project, model, follow_up):
    model.script = by_rates({"a": (4, 2 if follow_up == 3 else 3)})
    project.change_prompt(cases("a"), pass_rule={"follow_up": follow_up})
    ran = project.run()
    assert (ran.verdict, ran.cases["a"]["follow_up"]["conclusion"]) == ("needs_acceptance", "open")
    assert ran.findings[0].endswith("fresh runs did not clear it")


def test_a_case_that_just_meets_the_rule_has_not_regressed(project, model):
    model.script = by_rates({"a": (5, 4)})
    project.change_prompt(cases("a"))
    assert project.run().code == 0


def test_suspects_that_max_calls_cuts_off_are_undecided(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b"))
    ran = project.run("--max-calls", 25, own_process=True)
    assert (ran.outcomes["a"], ran.code, len(model.calls)) == ("undecided", 3, 20)
    assert ran.findings == ["max-calls (25) left no room to follow up a"]
    assert "Set max-calls to 660." in ran.output.partition("\n")[0]
    assert project.run("--max-calls", 660).code == 0


def test_a_pooled_test_that_max_calls_cuts_off_is_undecided(project, model):
    ids = [f"c{n}" for n in range(40)]
    model.script = by_rates(dict.fromkeys(ids[:6], (5, 0)))
    project.change_prompt(cases(*ids), pass_rule={"runs": 1, "decide_by": "checks"})
    assert project.run("--max-calls", 80).verdict == "undecided"


def test_fresh_runs_clear_a_hint_across_cases_on_only_the_cases_that_differed(project, model):
    ids = [f"c{n}" for n in range(40)]

    def script(asked):
        return "wrong" if asked.input in ids[:6] and "NEW" in asked.system and asked.repeat == 0 else "ok"

    model.script = script
    project.change_prompt(cases(*ids), pass_rule={"runs": 1, "decide_by": "checks"})
    ran = project.run()
    assert (ran.code, ran.suite["checks"][0]["follow_up"]["conclusion"]) == (0, "noise")
    assert {call.input for call in model.calls[80:]} == set(ids[:6])


def test_a_baseline_that_was_retired_after_its_first_runs_needs_acceptance(project, model):
    model.script = by_rates({"a": (5, 4)})
    project.change_prompt(cases("a"), pass_rule={"follow_up": 0})
    assert project.run().code == 0
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a"))})
    project.write({"prompt.md": NEW_PROMPT})
    model.script = lambda asked: "wrong" if "NEW" in asked.system else error(400, "no longer served")
    ran = project.run()
    assert ran.verdict == "needs_acceptance" and "The baseline cannot run" in ran.findings[0]


def test_missing_follow_ups_leave_the_case_undecided(project, model, no_waiting):
    model.script = lambda asked: error(500) if asked.repeat >= 5 else unlucky_start(asked)
    project.change_prompt(cases("a"))
    ran = project.run()
    assert (ran.outcomes["a"], ran.code) == ("undecided", 3)


def test_running_again_from_the_cache_cannot_turn_red_into_green(project, model):
    model.script = by_rates({"a": (5, 2)})
    project.change_prompt(cases("a"))
    first = project.run()
    model.script, calls = lambda asked: "ok", len(model.calls)
    assert without(project.run().suite["cases"], "cached") == without(first.suite["cases"], "cached")
    assert len(model.calls) == calls


def test_a_rule_dropped_now_and_then_is_caught_across_cases(project, model):
    ids = [f"c{n}" for n in range(12)]
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    project.change_prompt(cases(*ids))
    ran = project.run()
    assert set(ran.outcomes.values()) == {"unchanged_pass"}
    (finding,) = ran.findings
    assert finding.startswith("Check contains: ok got worse: 12 of 60 answers fail, against 0 before")


def test_a_suite_too_small_for_decide_by_checks_is_never_green(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.input != "a" else "ok"
    project.change_prompt(cases(*"abcde"), pass_rule={"decide_by": "checks"})
    ran = project.run()
    assert ran.verdict == "needs_acceptance" and "too few cases for decide_by: checks" in ran.output


def test_decide_by_cases_leaves_the_checks_as_information(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    project.change_prompt(cases(*(f"c{n}" for n in range(12))), pass_rule={"decide_by": "cases"})
    ran = project.run()
    assert (ran.code, ran.suite["checks"][0]["worse"]) == (0, True)
