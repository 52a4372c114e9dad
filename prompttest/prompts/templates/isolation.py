"""Runs templates in one child process, as a fork's template may loop for ever or fill the memory.

This file is also the child's script. Its part starts at `_reply`.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from prompttest.core import limits
from prompttest.core.child import Child, ChildEndedError, ended_after, serve
from prompttest.core.errors import InputError, Problem, ServiceError, input_error
from prompttest.core.messages import Message
from prompttest.prompts.templates import engines
from prompttest.prompts.templates.template import Include, MissingVariable, Template, too_long

CHILD = Child(Path(__file__))


def compile_text(engine: str, text: str, includes: Mapping[str, str]) -> Template:
    # Every request carries the source, so that a new child can take over at any time.
    source = {"engine": engine, "text": text, "includes": dict(includes)}
    paths, optional, reads_all = _ask({"action": "compile", **source})

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        request = {"action": "render", **source, "values": dict(values), "role": role}
        messages: list[Message] = _ask(request)
        return messages

    return Template(render, frozenset(map(tuple, paths)), frozenset(optional), reads_all)


def find_includes(engine: str, text: str) -> list[Include]:
    found = _ask({"action": "find_includes", "engine": engine, "text": text})
    return [Include(**include) for include in found]


def _ask(request: dict[str, Any]) -> Any:
    """Returns the child's result. Raises InputError or MissingVariable."""
    try:
        reply = CHILD.ask(request)
    except ChildEndedError as ended:
        if not ended.timed_out:
            raise ServiceError(
                f"the process that fills in templates ended with status {ended.status}"
            ) from None
        raise input_error(
            f"the template takes over {limits.TEMPLATE_SECONDS} s to fill in, "
            f"or {limits.TEMPLATE_PARSE_SECONDS} s to read",
            "shorten its loops, and use a loop for tags that repeat",
        ) from None
    if "missing" in reply:
        raise MissingVariable(reply["missing"])
    if "problems" in reply:
        raise InputError(Problem(**problem) for problem in reply["problems"])
    return reply["result"]


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"result": _carry_out(request)}
    except MissingVariable as missing:
        return {"missing": missing.name}
    except InputError as error:
        problems = error.problems
    except MemoryError:
        message = f"the template needs over {limits.TEMPLATE_MEGABYTES} MB of memory"
        problems = input_error(message, "make it build less text").problems
    return {"problems": [asdict(problem) for problem in problems]}


@lru_cache(maxsize=32)
def _compile(engine: str, text: str, includes: tuple[tuple[str, str], ...]) -> Template:
    with ended_after(limits.TEMPLATE_PARSE_SECONDS):
        return engines.compile_text(engine, text, dict(includes))


def _carry_out(request: dict[str, Any]) -> Any:
    engine, text = request["engine"], request["text"]
    # Imported first, so that importing does not count against the template's time.
    loaded = engines.load(engine)
    if request["action"] == "find_includes":
        with ended_after(limits.TEMPLATE_PARSE_SECONDS):
            return [asdict(include) for include in loaded.find_includes(text)]
    template = _compile(engine, text, tuple(request["includes"].items()))
    if request["action"] == "compile":
        return [list(template.paths), list(template.optional), template.reads_all]
    with ended_after(limits.TEMPLATE_SECONDS):
        messages = template.render(request["values"], request["role"])
    if sum(len(message["content"]) for message in messages) > limits.TEMPLATE_CHARACTERS:
        raise too_long()
    return messages


def _limit_memory() -> None:
    """Caps this process's memory. Windows has no such limit, and macOS may refuse it."""
    if sys.platform != "win32":
        import resource

        size = limits.TEMPLATE_MEGABYTES * 1_000_000
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (size, size))


if __name__ == "__main__":
    _limit_memory()
    serve(_reply)
