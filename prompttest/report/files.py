"""Reports as files. The command line and the action offer the same formats."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from prompttest.errors import input_error
from prompttest.gate.result import SCHEMA, Result
from prompttest.stored import from_json, to_json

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
    return to_json(result) + "\n"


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
            path.write_bytes(render(result, format_name).encode())


def read_result(path: Path) -> Result:
    content = path.read_bytes()
    try:
        result = from_json(Result, content)
        schema = result.schema
    except ValueError:
        try:
            result, schema = None, json.loads(content)["schema"]
        except (ValueError, LookupError, TypeError, RecursionError):
            result, schema = None, SCHEMA
    if schema != SCHEMA:
        raise input_error(
            f"the result has schema {schema}, and this release reads {SCHEMA}",
            "upgrade prompttest",
            str(path),
        )
    if result is None:
        raise input_error("this is not a saved result", "make one with prompttest run --json", str(path))
    return result
