"""What a result rests on. A stored result is repeated, and stays accepted, while this is the same."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prompttest.core.serialize import digest
from prompttest.gate.findings import Finding

if TYPE_CHECKING:
    from prompttest.gate.comparison import Comparison
    from prompttest.gate.result import SuiteResult
    from prompttest.suite.types import Suite

# Raising it ends every open acceptance.
FINGERPRINT_VERSION = 1
# These can come and go with an application's code while it sends the same requests.
_NOT_BY_LUCK = ("budget", "weakened", "blind", "no_baseline", "same_version")


def fingerprint(
    comparisons: Sequence["Comparison"], findings: Sequence[Finding], contents: Sequence[str]
) -> str:
    """Covers everything that a plan's result rests on, and nothing else."""
    suites = [_what_it_rests_on(comparison) for comparison in comparisons]
    contents = [*contents, *(each.check_files for each in comparisons if each.check_files)]
    return digest(FINGERPRINT_VERSION, suites, [finding.detail for finding in findings], contents)


def behaviour(
    comparisons: Sequence["Comparison"],
    findings: Sequence[Finding],
    contents: Sequence[str],
    results: Sequence["SuiteResult"],
) -> str | None:
    """The fingerprint, with what applications did and checks in code found, in the place of their files."""
    pairs = list(zip(comparisons, results, strict=True))
    found = [_found(result) for comparison, result in pairs if comparison.check_files]
    if not found and not any(result.candidate.behaviour for result in results):
        return None
    suites = [_what_it_rests_on(comparison, _seen(result)) for comparison, result in pairs]
    return digest(FINGERPRINT_VERSION, suites, [finding.detail for finding in findings], contents, *found)


def _found(result: "SuiteResult") -> list[object]:
    return [(each.kind, each.case, each.group, each.checks, each.detail) for each in result.findings]


def _seen(result: "SuiteResult") -> str | None:
    if not result.candidate.behaviour:
        return None
    found = sorted(
        (each.kind, each.detail if each.kind == "weakened" else "", each.rise.measure if each.rise else "")
        for each in result.findings
        if each.kind in _NOT_BY_LUCK
    )
    return digest(result.baseline and result.baseline.behaviour, result.candidate.behaviour, found)


def _what_it_rests_on(comparison: "Comparison", seen: str | None = None) -> list[object]:
    """Comments store the fingerprint, so the order and the shape of this list must stay."""
    suite = comparison.suite
    versions = [
        each and (seen or each.configuration.id, each.test_set_id, each.version)
        for each in (comparison.before, suite)
    ]
    prompts_own_model = suite.configuration.prompt.model and suite.configuration.prompt.model.id
    findings = [finding.detail for finding in comparison.findings]
    groups = sorted((case.id, case.group) for case in suite.cases if case.group)
    known = suite.known_failures
    return [
        versions,
        seen or comparison.id,
        suite.name,
        prompts_own_model,
        findings,
        *sorted(suite.budget.items()),
        *groups,
        *sorted(known.ids),
        *([known.share] if known.share else []),
        *_files_of_checks(suite),
    ]


def _files_of_checks(suite: "Suite") -> list[tuple[str, str]]:
    """So that accepting one edit of what a check reads does not accept the next."""
    checks = [check for case in suite.cases for check in case.checks_and_scores]
    codes = {code for check in checks for code in check.evaluator.own_code}
    return sorted({(path, code.content_of(path)) for code in codes for path in code.files})
