"""The job's log, annotations, outputs and summary. None of them needs a token."""

import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from prompttest.core.console import inert
from prompttest.core.text import clip
from prompttest.report.wording import printable

MAX_ANNOTATION_CHARACTERS = 4_000
MAX_ANNOTATIONS = 10


def log(text: str) -> None:
    print(inert(text), flush=True)


def log_all(lines: Iterable[tuple[str, str | None]]) -> None:
    log("\n".join(text for text, _ in lines))


def _escape(text: str, is_property: bool = False) -> str:
    text = printable(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "## [")
    return text.replace(":", "%3A").replace(",", "%2C") if is_property else text


def annotate(level: str, message: str, path: str | None = None, line: int | None = None) -> None:
    properties = {"file": path, "line": line if path else None, "title": "prompttest"}
    written = ",".join(f"{name}={_escape(str(value), True)}" for name, value in properties.items() if value)
    print(f"::{level} {written}::{_escape(clip(message, MAX_ANNOTATION_CHARACTERS))}", flush=True)


def _append(env: Mapping[str, str], variable: str, text: str) -> None:
    if env.get(variable):
        with Path(env[variable]).open("ab") as file:
            file.write(text.encode())


def write_summary(env: Mapping[str, str], markdown: str) -> None:
    _append(env, "GITHUB_STEP_SUMMARY", f"{markdown}\n")


def write_outputs(env: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    for name, value in outputs.items():
        delimiter = secrets.token_hex(16)
        written = f"{name}<<{delimiter}\n{value}\n{delimiter}" if "\n" in value else f"{name}={value}"
        _append(env, "GITHUB_OUTPUT", f"{written}\n")
