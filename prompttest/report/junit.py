"""JUnit XML. A test fails here exactly where the gate is red, so another CI system shows the same colour."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from prompttest.core.text import printable
from prompttest.gate.findings import Finding, verdict_of
from prompttest.gate.result import CaseResult, Result, SuiteResult
from prompttest.report import answers, cases
from prompttest.report.findings import ABOUT_ONE_CASE, describe
from prompttest.report.spending import usage_text


def render_junit(result: Result) -> str:
    root = Element("testsuites", name="prompttest")
    for suite in result.suites:
        element = SubElement(
            root, "testsuite", name=printable(suite.name), timestamp=result.date.removesuffix("Z")
        )
        for case in suite.cases:
            _add_case(element, case, suite)
        for case_id in suite.skipped:
            test = SubElement(element, "testcase", classname=printable(suite.name), name=printable(case_id))
            SubElement(test, "skipped", message="held out, and skipped by --no-held-out")
        _add_findings(element, [finding for finding in suite.findings if finding.kind not in ABOUT_ONE_CASE])
    if result.suites:
        # The format has no place for text about the whole run but inside a suite.
        SubElement(root[-1], "system-out").text = usage_text(result.usage)
    if result.findings:
        _add_findings(SubElement(root, "testsuite", name="prompttest"), result.findings)
    for element in (root, *root):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(parent: Element, case: CaseResult, suite: SuiteResult) -> None:
    seconds = sum(run.seconds for run in case.candidate.answers)
    test = SubElement(
        parent, "testcase", classname=printable(suite.name), name=printable(case.id), time=f"{seconds:.3f}"
    )
    counts = f"{cases.counts(case.baseline)} → {cases.counts(case.candidate)}"
    message = f"{cases.outcome_word(case)}: {counts} {cases.remarks(case)}".strip()
    if case.is_red:
        run = answers.failing_example(case)
        failure = SubElement(test, "failure", message=message, type=case.outcome)
        failure.text = printable(answers.defect_report(case, suite, run)) if run else None
    elif case.verdict == "undecided":
        SubElement(test, "error", message=message)
    elif case.outcome == "regressed" or not suite.rule.passes(case.candidate.tally):
        SubElement(test, "skipped", message=message)


def _add_findings(parent: Element, findings: list[Finding]) -> None:
    for number, finding in enumerate(findings, 1):
        test = SubElement(
            parent, "testcase", classname=parent.attrib["name"], name=f"gate: {finding.kind} {number}"
        )
        SubElement(
            test,
            "error" if verdict_of([finding]) == "undecided" else "failure",
            message=printable(describe(finding)),
        )
