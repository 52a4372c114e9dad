"""Printing, and the progress bar."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from prompttest.core.console import complain as complain
from prompttest.core.console import inert
from prompttest.gate.progress import Progress


def say(text: str = "", colour: str | None = None) -> None:
    click.secho(inert(text), fg=colour)


def say_all(lines: Iterable[tuple[str, str | None]]) -> None:
    for text, colour in lines:
        say(text, colour)


class _Bar(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("Runs"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        self.display = progress.Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self.display.add_task("", total=None)
        self._total, self._lock = 0, threading.Lock()

    def add(self, runs: int) -> None:
        with self._lock:
            self._total += runs
            self.display.update(self._task, total=self._total)

    def advance(self) -> None:
        self.display.advance(self._task)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only on a terminal."""
    if not sys.stderr.isatty():
        yield Progress()
        return
    bar = _Bar()
    with bar.display:
        yield bar
