"""The sampling policies and the error budget, on plain values and on made-up pass rates."""

import math
import random

import pytest

from benchmarks import budgets, explanations, verdicts
from benchmarks.simulation import (
    SimulatedSampler,
    SimulatedSuite,
    compare,
    draw_rates,
    finish,
    read_histograms,
)
from prompttest.stats import suspects
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.rises import measure_rise
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CaseSample

FAILED, PASSED = frozenset("a"), frozenset()
# Made up, and less steady than any real list that we have: how many cases pass 0%, 10%, ... of the time.
UNSTEADY = [10, 4, 5, 6, 7, 8, 7, 6, 5, 6, 36]


def runs(passed, of=5):
    return [PASSED] * passed + [FAILED] * (of - passed)


def case(baseline, candidate, of=5, request=None):
    return CaseSample({"a": "a"}, runs(baseline, of), runs(candidate, of), request or object())


def decided(cases, **rule):
    sampler = SimulatedSampler(lambda case, version: {"a": 1}, random.Random(1))
    suite = SuiteDecision(Rule(**rule), dict(enumerate(cases)), sampler)
    finish(decide([suite]))
    return next(each for each in suite.pools if each.pool.scope == "check")


@pytest.mark.parametrize(
    ("baseline", "candidate", "of", "expected"),
    [
        (5, 4, 5, True),
        (4, 4, 5, False),
        (3, 2, 5, False),
        (3, 1, 5, True),
        (4, 5, 5, False),
        (15, 8, 20, True),
    ],
)
def test_who_is_a_suspect(baseline, candidate, of, expected):
    rule = Rule(runs=of, required=of * 4 // 5)
    assert bool(suspects.suspected_checks(case(baseline, candidate, of), rule)) is expected


@pytest.mark.parametrize(
    ("first", "rate", "conclusion", "calls"), [(4, 1, "noise", 10), (0, 0, "proved", 20)]
)
def test_a_plain_case_is_settled_at_the_first_look(first, rate, conclusion, calls):
    rates = {"baseline": {"a": 1}, "candidate": {"a": rate}}
    sampler = SimulatedSampler(lambda case, version: rates[version], random.Random(1))
    assert finish(suspects.follow_up(0, case(5, first), Rule(), 0.003, sampler)).conclusion == conclusion
    assert sampler.calls == calls


def test_repeats_of_one_case_are_not_independent_evidence():
    check = decided([case(5, 0 if n < 2 else 5) for n in range(40)])
    assert (check.pool.test, check.pool.p_value, check.worse) == ("sign_flip", pytest.approx(0.5), False)


def test_cases_that_share_their_answers_count_once():
    assert decided([case(5, 4, request="same") for _ in range(10)]).pool.p_value == 1.0


def test_single_runs_are_paired_unless_the_baseline_never_fails():
    rule = {"runs": 1, "required": 1, "follow_up": 0}
    fallen = [case(1, n >= 6, of=1) for n in range(40)]
    assert decided(fallen, **rule).pool.test == "fisher"
    paired = decided([*fallen, case(0, 0, of=1)], **rule).pool
    assert (paired.test, paired.p_value) == ("sign_flip", pytest.approx(1 / 32))


def test_a_check_that_improves_is_not_worse():
    check = decided([case(3, 5) for _ in range(20)])
    assert check.pool.p_value < 0.001 and not check.worse


def test_the_suites_of_a_pull_request_share_one_level():
    """Ten of ten cases slip once: p = 0.002, which decides for one suite and not among twenty."""

    def is_worse(suites):
        steady = SimulatedSampler(lambda case, version: {"a": 1}, random.Random(1))
        found = [
            SuiteDecision(Rule(), {n: case(5, 5 - (number == 0)) for n in range(10)}, steady)
            for number in range(suites)
        ]
        finish(decide(found))
        return found[0].pools[0].worse

    assert is_worse(1) and not is_worse(20)


def test_false_alarms_stay_rare_however_many_cases_are_suspects():
    """Each trial has about 40 suspects. If they did not share the level, one in five would be red."""
    chance, rates = random.Random(1), verdicts.one_check([0.7] * 200)
    red = sum(compare([SimulatedSuite(rates, rates)], chance).is_red for _ in range(150))
    assert red <= 3


def figure(name, histogram, trials):
    (setting,) = [each for each in verdicts.SETTINGS if each.name.startswith(name)]
    return verdicts.measure(setting, histogram, trials, seed=1)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("Harmless, 40 cases", 0, 0.02),
        ("Harmless, ten critical", 0, 0.01),
        ("The same, under `known_failures`", 0, 0.02),
        ("A critical case falls", 0.55, 0.8),
        ("One case falls from 100% to 60%:", 0.84, 1),
        ("One case falls from 90% to 50%, and", 0.72, 1),
        ("A rule is dropped", 0.95, 1),
        ("The fall that a green report names", 0.8, 1),
        ("Drift, one of 40", 0.9, 1),
    ],
)
def test_error_rates_on_made_up_pass_rates(name, low, high):
    """A short run of the benchmark, with bounds loose enough for its size."""
    assert low <= figure(name, UNSTEADY, 150)[0] <= high


def test_a_slide_that_the_first_runs_prove_gets_few_fresh_runs():
    red, _, added = figure("Thirty cases", UNSTEADY, 50)
    assert red == 1 and added <= 1


def test_a_team_is_seldom_asked_again_for_its_known_failures():
    chance = random.Random(1)
    for _ in range(5):
        asked, red = verdicts.fifty_pull_requests(
            verdicts.one_check(draw_rates(UNSTEADY, 40, chance)), chance
        )
        assert 1 <= asked <= 2 and red <= 0.05


def test_cost_and_explanations_on_the_noisiest_real_pass_rates(shared):
    histogram = list(read_histograms(shared / "data/pass-rates/gpt-4.json").values())[-1]
    assert figure("Harmless, 40 cases", histogram, 200)[2] <= 0.35
    figures = explanations.measure(histogram, 100, seed=1)
    assert figures["Blame, cases fall to 60%: names the right edit"] >= 0.9
    assert figures["Blame, cases fall to 60%: names the wrong edit"] <= 0.02
    assert figures["Coverage, the instruction has no effect: called covered"] <= 0.05
    assert figures["Coverage, the instruction holds a case at 100%: called covered"] >= 0.95


@pytest.mark.parametrize(
    ("fall", "min_right"),
    [
        (explanations.PoolFall("steady", 0.16), 0.95),
        (explanations.PoolFall("unsteady", 0.3, is_steady=False), 0.8),
        (explanations.PoolFall("no cause", 0.16, has_cause=False), 0),
    ],
)
def test_blame_for_a_fall_across_cases(fall, min_right):
    shares = explanations.measure_pool(UNSTEADY, fall, 100, seed=1)
    assert shares["right"] >= min_right and shares["wrong"] <= 0.02


@pytest.mark.parametrize("measure", ["cost", "latency"])
@pytest.mark.parametrize(("cases", "runs", "suites"), [(1, 5, 1), (1, 5, 5), (5, 1, 1)])
def test_heavy_tails_seldom_put_a_small_suite_over_budget(measure, cases, runs, suites):
    chance = random.Random(1)
    spread = [chance.lognormvariate(0, 1) for _ in range(500)]
    setting = budgets.Setting("harmless", runs, suites=suites)
    assert budgets.red_share(setting, measure, spread, cases, 1_000 // suites, seed=1) <= 0.015


@pytest.mark.parametrize(
    ("costs", "is_over"),
    [
        ([([10], [90])], False),
        ([([10], [30]), ([20], [60])], True),
        ([([10], [30]), ([20], [61]), ([15], [42])], True),
        ([([10, 11], [40, 42])], True),
        ([([10, 30], [40, 90])], False),
        ([([0, 10], [0, 90])], False),
        # One case alone explodes.
        ([([10, 11, 12], [300, 310, 320]), *[([10, 11, 12], [12, 10, 11])] * 9], True),
    ],
)
def test_a_few_runs_far_over_budget_go_by_the_size_of_the_rise(costs, is_over):
    unused = SimulatedSampler(None, None)
    suite = SuiteDecision(Rule(), {}, unused, [measure_rise("cost", costs, 0.2)])
    finish(decide([suite]))
    assert suite.rises[0].is_over_budget is is_over


def test_the_t_test_agrees_with_scipy():
    from scipy import stats

    before, after = [10, 14, 9, 12], [40, 31, 55, 29]
    logarithms = [list(map(math.log, values)) for values in (after, before)]
    repeats = measure_rise("cost", [(before, after)], 0.2)
    paired = measure_rise("cost", [([old], [new]) for old, new in zip(before, after, strict=True)], 0.2)
    assert repeats.t_test_p_value == pytest.approx(stats.ttest_ind(*logarithms, alternative="greater").pvalue)
    assert paired.t_test_p_value == pytest.approx(stats.ttest_rel(*logarithms, alternative="greater").pvalue)
