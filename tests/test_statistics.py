"""Our tests against scipy's, and against counting every case."""

import random
from itertools import product

import pytest
from scipy import stats

from prompttest.gate import power, statistics
from prompttest.gate.across_cases import Failures, compare_checks
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally


def test_fisher_agrees_with_scipy():
    chance = random.Random(1)
    for _ in range(200):
        sizes = [chance.choice([1, 5, 10, 40, 110, 3000]) for _ in range(2)]
        baseline, candidate = (Tally(chance.randint(0, runs), runs) for runs in sizes)
        table = [[baseline.passed, baseline.failed], [candidate.passed, candidate.failed]]
        for ours, alternative in (
            (statistics.fisher_two_sided, "two-sided"),
            (statistics.fisher_worse, "greater"),
        ):
            expected = stats.fisher_exact(table, alternative=alternative).pvalue
            assert ours(baseline, candidate) == pytest.approx(expected, rel=1e-6, abs=1e-300)


def test_sign_flip_counts_every_assignment_of_signs():
    chance = random.Random(2)
    for _ in range(100):
        differences = [chance.randint(-3, 5) for _ in range(chance.randint(1, 9))]
        sums = [
            abs(sum(map(int.__mul__, signs, differences)))
            for signs in product((1, -1), repeat=len(differences))
        ]
        expected = sum(total >= abs(sum(differences)) for total in sums) / len(sums)
        assert statistics.sign_flip(differences) == pytest.approx(expected)


def test_sign_flip_stays_exact_on_thousands_of_cases():
    assert statistics.sign_flip([1] * 2100 + [-1] * 1900) == pytest.approx(stats.binomtest(2100, 4000).pvalue)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_wilson_agrees_with_scipy():
    for count, total in ((0, 10), (18, 110), (7, 7)):
        assert statistics.wilson_interval(count, total) == pytest.approx(
            tuple(stats.binomtest(count, total).proportion_ci(method="wilson")), abs=1e-9
        )


def test_the_articles_power_figures():
    assert (power.cases_needed(1, 0.05, 0.16), power.cases_needed(1, 0.05, 0.0625)) == (48, 126)
    assert round(power.chance_to_detect(38, 1, 0.05, 0.16), 2) == 0.58


@pytest.mark.parametrize(("cases", "runs"), [(40, 1), (40, 5), (200, 3)])
def test_the_smallest_detectable_fall_has_the_promised_power(cases, runs):
    rate = power.smallest_detectable(cases, runs, 0.05)
    assert power.chance_to_detect(cases, runs, 0.05, rate) == pytest.approx(0.8)


def failing(count, of, runs=1):
    return [Failures(case, 0, runs * (case < count)) for case in range(of)]


def test_repeats_of_one_case_are_not_independent_evidence():
    (check,) = compare_checks({"a": failing(2, 40, runs=5)}, set(), Rule())
    assert (check.test, check.candidate_failed, check.p_value, check.worse) == ("sign_flip", 10, 0.5, False)
    assert check.interval[0] < 0 < check.change < check.interval[1]


def test_cases_that_share_their_answers_count_once():
    (check,) = compare_checks({"a": [Failures("same request", 0, 1)] * 10}, set(), Rule())
    assert (check.candidate_failed, check.p_value) == (10, 1.0)


def test_holm_spans_only_the_checks_that_could_be_significant():
    tiny = {f"tiny {n}": failing(0, 1) for n in range(30)}
    assert compare_checks({"a": failing(6, 40), **tiny}, set(), Rule())[0].worse
    check = compare_checks({"a": failing(6, 40), "b": failing(0, 40)}, set(), Rule())[0]
    assert (check.p_value, check.p_adjusted, check.worse) == (
        pytest.approx(1 / 32),
        pytest.approx(1 / 16),
        False,
    )


def test_a_check_that_improves_is_not_worse():
    (check,) = compare_checks({"a": [Failures(case, 2, 0) for case in range(20)]}, set(), Rule())
    assert check.p_value < 0.001 and not check.worse
