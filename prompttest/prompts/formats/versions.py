"""Tells apart the values that one variable holds in turn.

After `m = MESSAGES` and `m = m + history`, `m.append(x)` changes the second version of `m` only.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Hashable
from operator import attrgetter
from typing import NamedTuple, TypeAlias

# A line and a column.
Position: TypeAlias = tuple[int, int]
_start = attrgetter("start")


class Version(NamedTuple):
    """What a variable holds from an assignment to the end of that assignment's block."""

    variable: Hashable
    start: Position
    end: Position


class Versions:
    def __init__(self) -> None:
        self._versions: dict[Hashable, list[Version]] = defaultdict(list)
        # What is in force again once a version's block has ended.
        self._outer: dict[Version, Version | None] = {}
        # From where on an inner function uses a variable.
        self._captured: dict[Hashable, Position] = {}

    def add(self, variable: Hashable, start: Position, end: Position) -> Version:
        """Starts a version. One that is in force at `start` must have been added before."""
        version, outer = Version(variable, start, end), self.at(variable, start)
        if outer and outer.end == end:
            outer = self._outer[outer]
        self._outer[version] = outer
        insort(self._versions[variable], version, key=_start)
        return version

    def of(self, variable: Hashable) -> list[Version]:
        return self._versions.get(variable, [])

    def at(self, variable: Hashable, position: Position, is_captured: bool = False) -> Version | None:
        """Gives the version in force at a position, if there is one."""
        versions = self.of(variable)
        started = bisect_right(versions, position, key=_start)
        version = versions[started - 1] if started else None
        while version and version.end <= position:
            version = self._outer[version]
        if is_captured:
            start = version.start if version else (0, 0)
            self._captured[variable] = min(start, self._captured.get(variable, start))
        return version

    def aliases(self) -> list[tuple[Hashable, Hashable]]:
        """Gives pairs in which the first may stand for the second."""
        pairs: list[tuple[Hashable, Hashable]] = []
        pairs += ((outer or version.variable, version) for version, outer in self._outer.items())
        # An inner function may run at any later time, so it sees and sets all the later versions.
        for variable, start in self._captured.items():
            first = self.at(variable, start) or variable
            for version in self.of(variable):
                if version.start > start:
                    pairs += [(first, version), (version, first)]
        return pairs
