"""Reports as one page that needs no other file and makes no request."""

from prompttest.explain.coverage import Coverage
from prompttest.gate.result import Result
from prompttest.report import coverage as coverage_wording
from prompttest.report.html import case_data, matrix, view
from prompttest.report.html.page import render_page


def render_html(result: Result) -> str:
    return render_page(
        "run.html",
        scripts=["words.js", "text.js", "copy.js", "answers.js", "cases.js"],
        result=result,
        suites=view.suites_worst_first(result),
        case_data=case_data,
        matrix=matrix,
    )


def render_coverage_html(coverage: Coverage) -> str:
    return render_page("coverage.html", coverage=coverage, coverage_wording=coverage_wording)
