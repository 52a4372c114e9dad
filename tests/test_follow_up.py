import pytest

from benchmarks import explanations, verdicts
from benchmarks.simulation import read_histograms
from prompttest.gate.follow_up import Suspect, investigate, is_suspect
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally
from tests.support.model import by_rates, error
from tests.support.project import cases


def steady(baseline, candidate):
    """Fresh runs that pass at exactly these rates."""

    def sample(draws):
        rates = [baseline if draw.side == "baseline" else candidate for draw in draws]
        return [
            Tally(round(r * (d.start + d.count)) - round(r * d.start), d.count)
            for r, d in zip(rates, draws, strict=True)
        ]

    return sample


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected"),
    [(5, 4, True), (4, 4, False), (3, 2, False), (3, 1, True), (2, 0, True), (4, 5, False)],
)
def test_who_is_a_suspect(baseline, candidate, expected):
    assert is_suspect(Tally(baseline, 5), Tally(candidate, 5), Rule()) is expected


@pytest.mark.parametrize(
    ("first", "rates", "conclusion", "calls"),
    [
        (3, (1.0, 1.0), "noise", 10),
        (0, (1.0, 0.0), "proved", 20),
        (3, (1.0, 0.6), "proved", 40),
        (3, (0.7, 0.7), "noise", 20),
        (3, (0.8, 0.6), "unproved", 80),
        (2, (1.0, 0.9), "noise", 40),
    ],
)
def test_one_suspect(first, rates, conclusion, calls):
    suspect = Suspect(0, Tally(5, 5), Tally(first, 5))
    assert (investigate([suspect], Rule(), 400, steady(*rates)), suspect.conclusion) == (calls, conclusion)


def test_the_budget_goes_to_the_worst_suspects():
    suspects = [Suspect(index, Tally(5, 5), Tally(passed, 5)) for index, passed in enumerate([3, 0, 1])]
    assert investigate(suspects, Rule(), 45, steady(1, 0)) == 40
    assert [suspect.conclusion for suspect in suspects] == ["unexamined", "proved", "proved"]


def test_follow_ups_too_few_to_prove_anything_clear_nothing():
    suspect = Suspect(0, Tally(5, 5), Tally(0, 5))
    assert (investigate([suspect], Rule(follow_up=3), 400, steady(1, 0)), suspect.conclusion) == (
        0,
        "unexamined",
    )


def unlucky_start(asked):
    return "wrong" if asked.input == "a" and "NEW" in asked.system and asked.repeat < 2 else "ok"


def test_noise_is_flaky_and_does_not_block(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b"))
    ran = project.run()
    assert (ran.code, ran.outcomes["a"], ran.cases["a"]["candidate"]["passed"]) == (0, "flaky", 3)
    assert "3/5, then 10/10: noise" in ran.output


def test_follow_ups_never_clear_a_critical_failure(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b", critical=["a"]))
    assert (project.run().verdict, len(model.calls)) == ("blocked", 20)


def test_a_fall_that_the_first_runs_passed_is_still_caught(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat >= 4 else "ok"
    project.change_prompt(cases("a"))
    ran = project.run()
    assert (ran.cases["a"]["candidate"]["passed"], ran.outcomes["a"], ran.code) == (4, "regressed", 1)


def test_worse_but_not_proved_is_never_called_noise(project, model):
    model.script = by_rates({"a": (4, 3)})
    project.change_prompt(cases("a"))
    ran = project.run()
    assert ran.outcomes["a"] == "flaky"
    assert "3/5, then 24/40 against 32/40: worse, but not proved" in ran.output
    assert "Pass: nothing was proved worse" in ran.output


def test_a_failed_case_that_max_calls_leaves_unexamined_stays_regressed(project, model):
    model.script = unlucky_start
    project.change_prompt(cases("a", "b"))
    ran = project.run("--max-calls", 25)
    assert (ran.outcomes["a"], ran.code, len(model.calls)) == ("regressed", 1, 20)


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
    assert (project.run().suite["cases"], len(model.calls)) == (first.suite["cases"], calls)


def test_a_rule_dropped_now_and_then_is_caught_across_cases(project, model):
    ids = [f"c{n}" for n in range(12)]
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    project.change_prompt(cases(*ids))
    ran = project.run()
    assert set(ran.outcomes.values()) == {"unchanged_pass"}
    assert ran.findings == [
        "Check contains: ok got worse: 12 of 60 answers fail, against 0 before (p = 0.000488)"
    ]


def test_decide_by_cases_leaves_the_checks_as_information(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    project.change_prompt(cases(*(f"c{n}" for n in range(12))), pass_rule={"decide_by": "cases"})
    ran = project.run()
    assert (ran.code, ran.suite["checks"][0]["worse"]) == (0, True)


def test_error_rates_on_the_noisiest_real_pass_rates(shared):
    """A short run of the benchmarks, with bounds loose enough for its size."""
    histogram = list(read_histograms(shared / "data/pass-rates/gpt-4.json").values())[-1]
    gate = {name: figure for name, (figure, _) in verdicts.measure(histogram, 40, 300, seed=1).items()}
    assert gate["Unchanged: the gate is red"] <= 0.03
    assert gate["Unchanged: calls added"] <= 0.25
    assert gate["One case falls from 100% to 60%: caught"] >= 0.85
    assert gate["One case falls from 80% to 0%: caught"] >= 0.98
    figures = explanations.measure(histogram, 200, seed=1)
    assert figures["Blame, cases fall to 60%: names the right edit"] >= 0.9
    assert figures["Blame, cases fall to 60%: names the wrong edit"] <= 0.02
    assert figures["Coverage, the instruction has no effect: called covered"] <= 0.05
    assert figures["Coverage, the instruction holds a case at 100%: called covered"] >= 0.95
