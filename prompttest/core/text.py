"""Small helpers for text, and for printing it so that it stays text."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress

# Controls, and the marks that reorder the text around them. Tabs, line feeds and joiners stay.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_RUNNER_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\[)", re.MULTILINE)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"


def printable(text: str) -> str:
    """Shows control characters as escapes, so that they can act on no terminal, page or XML parser."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """Makes text printable, and breaks up the commands that GitHub's runner obeys in a job's output."""
    return _RUNNER_COMMAND.sub(lambda match: f"{match.group()} ", printable(text))


def complain(text: str) -> None:
    """Writes a line to standard error. If that is closed or full, the exit status still has to be right."""
    with suppress(OSError):
        sys.stderr.write(f"{inert(text)}\n")
        sys.stderr.flush()
