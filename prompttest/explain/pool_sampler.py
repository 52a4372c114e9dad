"""Lets the search for a cause treat many cases that each slip a little as one case that falls."""

from collections.abc import Hashable, Sequence

from prompttest.stats.sampling import Checks, Draw, Sampler


class PoolSampler:
    """Shares the runs of a draw out among the cases, in turn."""

    def __init__(self, sampler: Sampler, cases: int) -> None:
        self._sampler, self._cases = sampler, cases

    def can_draw(self, version: Hashable) -> bool:
        return self._sampler.can_draw(version)

    def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        shares = [
            Draw(case, draw.version, len(range(case, draw.runs, self._cases)))
            for draw in draws
            for case in range(self._cases)
        ]
        drawn = iter(self._sampler.draw(shares))
        return [[run for _ in range(self._cases) for run in next(drawn)] for _ in draws]
