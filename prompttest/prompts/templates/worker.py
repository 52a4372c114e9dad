"""The child process that runs templates. It reads one JSON request a line, and writes one reply a line.

The operating system enforces its limits, so they also hold inside a library's C code.
"""

import faulthandler
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error
from prompttest.prompts.templates import engines
from prompttest.prompts.templates.template import MissingVariable, Template, too_long


def encode(message: Any) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="surrogatepass") + b"\n"


def _limit_memory() -> None:
    """Caps this process's memory. Windows has no such limit, and macOS may refuse it."""
    if sys.platform != "win32":
        import resource

        size = limits.TEMPLATE_MEGABYTES * 1_000_000
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (size, size))


@contextmanager
def _ended_after(seconds: float) -> Iterator[None]:
    """Ends this process if the block takes longer."""
    if sys.platform == "win32":
        # Windows has no timer for processor time, so leave room for a busy machine.
        faulthandler.dump_traceback_later(4 * seconds, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
    else:
        # The timer counts processor time only. Its signal, SIGPROF, ends the process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


@lru_cache(maxsize=32)
def _compile(engine: str, text: str, includes: tuple[tuple[str, str], ...]) -> Template:
    with _ended_after(limits.TEMPLATE_PARSE_SECONDS):
        return engines.compile_text(engine, text, dict(includes))


def _carry_out(request: dict[str, Any]) -> Any:
    engine, text = request["engine"], request["text"]
    # Imported first, so that importing does not count against the template's time.
    loaded = engines.load(engine)
    if request["action"] == "find_includes":
        with _ended_after(limits.TEMPLATE_PARSE_SECONDS):
            return [asdict(include) for include in loaded.find_includes(text)]
    template = _compile(engine, text, tuple(request["includes"].items()))
    if request["action"] == "compile":
        return [list(template.paths), list(template.optional), template.reads_all]
    with _ended_after(limits.TEMPLATE_SECONDS):
        messages = template.render(request["values"], request["role"])
    if sum(len(message["content"]) for message in messages) > limits.TEMPLATE_CHARACTERS:
        raise too_long()
    return messages


def _reply(line: bytes) -> dict[str, Any]:
    try:
        return {"result": _carry_out(json.loads(line))}
    except MissingVariable as missing:
        return {"missing": missing.name}
    except InputError as error:
        problems = error.problems
    except MemoryError:
        message = f"the template needs over {limits.TEMPLATE_MEGABYTES} MB of memory"
        problems = input_error(message, "make it build less text").problems
    return {"problems": [asdict(problem) for problem in problems]}


def serve() -> None:
    """Answers requests until the parent closes the pipe, as it does by ending in any way."""
    _limit_memory()
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(encode(_reply(line)))
        sys.stdout.buffer.flush()
