"""Reports as one page that needs no other file and makes no request."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any

from prompttest.core.text import printable
from prompttest.explain.coverage import Coverage
from prompttest.gate.result import Result
from prompttest.report import answers, blocks, cases, measures, outline, spending, wording
from prompttest.report import coverage as coverage_wording
from prompttest.report.html import case_list, matrix

_DIFF_KINDS = {"-": "removed", "+": "added", "@": "hunk"}
_HUNK_START = re.compile(r"@@ .+:(\d+) @@")


def render_html(result: Result) -> str:
    return render_page(
        "run.html",
        scripts=["words.js", "text.js", "copy.js", "answers.js", "cases.js"],
        result=result,
        suites=outline.suites_worst_first(result),
    )


def render_coverage_html(coverage: Coverage) -> str:
    return render_page("coverage.html", coverage=coverage, coverage_wording=coverage_wording)


def render_page(
    template: str, scripts: Sequence[str] = (), styles: Sequence[str] = (), **values: object
) -> str:
    """Fills a template. All text is escaped here, and only our own style and script may run."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for module in (answers, blocks, case_list, cases, matrix, measures, outline, spending, wording):
        environment.globals[module.__name__.rpartition(".")[2]] = module
    environment.filters["numbered_diff"] = _numbered_diff
    environment.tests["a"] = isinstance
    environment.policies["json.dumps_function"] = _dump
    style = "\n".join(map(_read, ["page.css", *styles]))
    script = "\n".join(map(_read, scripts))
    return environment.get_template(template).render(
        style=style, script=script, policy=_policy(style, script), **values
    )


def _read(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _printable(value: Any) -> Any:
    """Text that is marked as markup is ours, or has been through here already."""
    if isinstance(value, str):
        return value if hasattr(value, "__html__") else printable(value)
    if isinstance(value, list | tuple):
        return [_printable(each) for each in value]
    if isinstance(value, dict):
        return {key: _printable(each) for key, each in value.items()}
    return value


def _dump(value: object, **_: object) -> str:
    """For Jinja's `tojson`, which goes on to escape whatever could end a script element."""
    return json.dumps(_printable(value), ensure_ascii=False, separators=(",", ":"))


def _policy(style: str, script: str) -> str:
    def source(text: str) -> str:
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        return f"'sha256-{digest}'" if text else "'none'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _numbered_diff(diff: str) -> list[tuple[str, list[tuple[int | None, str]]]]:
    """Groups neighbouring lines of one kind, without their signs. A line may have a number."""
    groups = []
    number = None
    for kind, texts in groupby(diff.split("\n"), lambda line: _DIFF_KINDS.get(line[:1], "same")):
        lines: list[tuple[int | None, str]] = []
        for text in texts:
            if kind == "hunk":
                start = _HUNK_START.fullmatch(text)
                number = int(start[1]) if start else None
                lines.append((None, text.strip("@ ")))
            elif kind == "removed" or number is None:
                lines.append((None, text[1:]))
            else:
                lines.append((number, text[1:]))
                number += 1
        groups.append((kind, lines))
    return groups
