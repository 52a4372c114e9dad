"""Our tests against scipy's, and against counting every case."""

import random
from itertools import product

import pytest
from scipy import stats

from prompttest.stats import power, significance
from prompttest.stats.rule import Tally


def test_fisher_agrees_with_scipy():
    chance = random.Random(1)
    for _ in range(200):
        sizes = [chance.choice([1, 5, 10, 40, 110, 3000]) for _ in range(2)]
        baseline, candidate = (Tally(chance.randint(0, runs), runs) for runs in sizes)
        table = [[baseline.passed, baseline.failed], [candidate.passed, candidate.failed]]
        for ours, alternative in (
            (significance.fisher_two_sided, "two-sided"),
            (significance.fisher_worse, "greater"),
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
        assert significance.sign_flip(differences) == pytest.approx(expected)


def test_sign_flip_stays_exact_on_thousands_of_cases():
    assert significance.sign_flip([1] * 2100 + [-1] * 1900) == pytest.approx(
        stats.binomtest(2100, 4000).pvalue
    )


def test_holm():
    assert significance.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_wilson_agrees_with_scipy():
    for count, total in ((0, 10), (18, 110), (7, 7)):
        assert significance.wilson_interval(count, total) == pytest.approx(
            tuple(stats.binomtest(count, total).proportion_ci(method="wilson")), abs=1e-9
        )


def test_the_articles_power_figures():
    assert (power.cases_needed(1, 0.05, 0.16), power.cases_needed(1, 0.05, 0.0625)) == (48, 126)
    assert round(power.chance_to_detect(38, 1, 0.05, 0.16), 2) == 0.58


@pytest.mark.parametrize(("cases", "runs"), [(40, 1), (40, 5), (200, 3)])
def test_the_smallest_detectable_fall_has_the_promised_power(cases, runs):
    rate = power.smallest_detectable(cases, runs, 0.05)
    assert power.chance_to_detect(cases, runs, 0.05, rate) == pytest.approx(0.8)


def test_mid_p_counts_every_way_to_share_out_the_failures():
    chance = random.Random(3)
    for _ in range(50):
        pairs = tuple((Tally(chance.randint(0, 4), 4), Tally(chance.randint(0, 3), 3)) for _ in range(3))
        seen = sum(candidate.failed for _, candidate in pairs)
        odds = [stats.hypergeom(7, (before + after).failed, 3).pmf(range(4)) for before, after in pairs]
        expected = sum(
            odds[0][a] * odds[1][b] * odds[2][c] * ((a + b + c > seen) + (a + b + c == seen) / 2)
            for a, b, c in product(range(4), repeat=3)
        )
        assert significance.mid_p_worse(pairs) == pytest.approx(expected)


def test_noise_in_the_baseline_raises_the_fall_that_can_be_seen():
    steady = power.visible_fall([5] * 40, [0] * 40, 200, 0.05)
    noisy = power.visible_fall([3] * 40, [2, -2] * 20, 200, 0.05)
    assert steady < 0.08 and noisy > 0.2
    assert power.visible_fall([1] * 3, [0] * 3, 3, 0.05) is None
