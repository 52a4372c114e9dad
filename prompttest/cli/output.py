"""Printing, and the progress bar."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from prompttest.core.text import complain as complain
from prompttest.core.text import inert
from prompttest.gate.progress import Progress


def say(text: str = "", colour: str | None = None) -> None:
    click.secho(inert(text), fg=colour)


def say_all(lines: Iterable[tuple[str, str | None]]) -> None:
    for text, colour in lines:
        say(text, colour)


class _Bar(Progress):
    """Its length grows, since follow-ups add runs."""

    def __init__(self) -> None:
        self.display = click.progressbar(
            length=1, label="Runs", show_pos=True, show_eta=False, file=sys.stderr
        )
        self._total = 0

    def add(self, runs: int) -> None:
        self._total += runs
        self.display.length = self._total
        self.display.finished = False

    def advance(self) -> None:
        self.display.update(1)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only on a terminal."""
    if not sys.stderr.isatty():
        yield Progress()
        return
    bar = _Bar()
    with bar.display:
        yield bar
