"""Tests each check over all the cases that use it: a rule dropped now and then may flip no single case."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from prompttest.gate import power, statistics
from prompttest.gate.result import CheckResult
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally


@dataclass(frozen=True, slots=True)
class Failures:
    """How many first runs of one case failed one check."""

    # Cases that send the same request share their answers, so together they are one piece of evidence.
    request: Hashable
    baseline: int
    candidate: int


def compare_checks(
    failures: Mapping[str, Sequence[Failures]], judged: set[str], rule: Rule
) -> list[CheckResult]:
    by_request = {name: _by_request(cases) for name, cases in failures.items()}
    p_values = {name: _p_value(groups, rule.runs) for name, groups in by_request.items()}
    family = [
        n
        for n, groups in by_request.items()
        if power.failing_cases_needed(len(groups), rule.runs, rule.alpha)
    ]
    adjusted = dict(zip(family, statistics.holm([p_values[name] for name in family]), strict=True))
    strictest = power.alpha_for_each([len(groups) for groups in by_request.values()], rule.runs, rule.alpha)
    results = []
    for name, cases in failures.items():
        answers = len(cases) * rule.runs
        baseline = Tally(answers - sum(case.baseline for case in cases), answers)
        candidate = Tally(answers - sum(case.candidate for case in cases), answers)
        rises = [(case.candidate - case.baseline) / rule.runs for case in cases] if rule.runs > 1 else []
        results.append(
            CheckResult(
                name=name,
                cases=len(cases),
                answers=answers,
                baseline_failed=baseline.failed,
                candidate_failed=candidate.failed,
                test="fisher" if rule.runs == 1 else "sign_flip",
                p_value=p_values[name],
                p_adjusted=adjusted.get(name, 1.0),
                worse=candidate.failed > baseline.failed and adjusted.get(name, 1.0) <= rule.alpha,
                judged=name in judged,
                change=baseline.rate - candidate.rate,
                interval=statistics.rise_interval(baseline, candidate, rises),
                detectable=power.smallest_detectable(len(by_request[name]), rule.runs, strictest),
            )
        )
    return results


def _by_request(cases: Sequence[Failures]) -> list[list[Failures]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.request].append(case)
    return list(groups.values())


def _p_value(groups: list[list[Failures]], runs: int) -> float:
    if runs > 1:
        return statistics.sign_flip(
            [sum(case.candidate - case.baseline for case in group) for group in groups]
        )
    baseline = sum(not any(case.baseline for case in group) for group in groups)
    candidate = sum(not any(case.candidate for case in group) for group in groups)
    return statistics.fisher_two_sided(Tally(baseline, len(groups)), Tally(candidate, len(groups)))
