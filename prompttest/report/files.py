"""Reports as files. The command line and the action offer the same formats."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from prompttest.core.errors import input_error
from prompttest.gate.result import Result
from prompttest.report.findings import describe
from prompttest.stored.result import write_result

FORMATS = ("json", "markdown", "html", "junit")


def render(result: Result, format_name: str) -> str:
    if format_name == "markdown":
        from prompttest.report.markdown import render_markdown

        return render_markdown(result)
    if format_name == "html":
        from prompttest.report.html import render_html

        return render_html(result)
    if format_name == "junit":
        from prompttest.report.junit import render_junit

        return render_junit(result)
    return "".join(write_result(result, describe))


def require_writable(paths: Iterable[Path | None]) -> None:
    """Called before the run, so that a wrong path costs no answers."""
    for path in filter(None, paths):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            writable = not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
        except OSError:
            writable = False
        if not writable:
            raise input_error(f"cannot write {path}", "name a file in a folder that you may write to")


def write_reports(result: Result, paths: Mapping[str, Path | None]) -> None:
    for format_name in FORMATS:
        if path := paths.get(format_name):
            pieces = (
                write_result(result, describe) if format_name == "json" else [render(result, format_name)]
            )
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(pieces)
