"""Keeps a template that is a program within the limits, by counting: signals and rlimits are not portable."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from prompttest import limits
from prompttest.errors import input_error
from prompttest.suite.templates.template import too_long

# Of a template with its includes. Parsing cannot be interrupted, so its input is bounded instead.
SOURCE_CHARACTERS = 1_000_000
TAGS = 2_000
# All the values that one rendering makes on the way, together.
MADE_CHARACTERS = 8 * limits.TEMPLATE_CHARACTERS
# What an entry of a list counts for, in characters.
ENTRY = 8


def check_source(texts: list[str]) -> None:
    if sum(map(len, texts)) > SOURCE_CHARACTERS:
        raise input_error(
            f"the template is over {SOURCE_CHARACTERS:,} characters", "pass long text in a variable"
        )
    if sum(text.count("{{") + text.count("{%") for text in texts) > TAGS:
        raise input_error(f"the template has over {TAGS:,} tags", "use a loop for what repeats")


class Budget:
    def __init__(self) -> None:
        self._deadline: float | None = None
        self._steps = self._made = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps % 8:
            return
        # This thread's processor time, which a busy machine does not stretch.
        now = time.thread_time()
        if self._deadline is None:
            self._deadline = now + limits.TEMPLATE_SECONDS
        elif now > self._deadline:
            raise input_error(
                f"the template takes over {limits.TEMPLATE_SECONDS} s to fill in", "shorten its loops"
            )

    def spend(self, characters: int) -> None:
        """For one value, before it is made where its size can be foreseen."""
        self._made += max(characters, 0)
        if characters > limits.TEMPLATE_CHARACTERS or self._made > MADE_CHARACTERS:
            raise too_long()
        self.step()

    def weigh(self, value: Any) -> int:
        """About its length in print, so a list that is held twice counts twice. Stops at the limit."""
        if isinstance(value, str):
            return len(value)
        total, waiting = 0, [value]
        while waiting and total <= limits.TEMPLATE_CHARACTERS:
            item = waiting.pop()
            if isinstance(item, str):
                total += len(item)
            elif isinstance(item, int):
                total += item.bit_length() // 3
            elif isinstance(item, list | tuple | dict):
                self.step()
                total += ENTRY * len(item)
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
        return total


_CURRENT: ContextVar[Budget] = ContextVar("budget")
current = _CURRENT.get


@contextmanager
def metered() -> Iterator[None]:
    token = _CURRENT.set(Budget())
    try:
        yield
    finally:
        _CURRENT.reset(token)


def made(value: Any) -> Any:
    """Counts a value, and hands it on."""
    budget = current()
    budget.spend(budget.weigh(value))
    return value
