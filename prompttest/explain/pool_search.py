"""Searches for the cause of a fall across cases, by treating many cases that slip as one that falls. Pure."""

from collections.abc import Hashable, Mapping, Sequence

from prompttest.explain.search import Regression, Search, smoothed_rate
from prompttest.stats.sampling import Checks, Draw, Sampler
from prompttest.stats.tally import Tally

RUNS_PER_ROUND = 20
MAX_CASES = 20


def most_fallen(falls: Mapping[int, int]) -> list[int]:
    """The cases to run again. `falls` has, by case, how many more first runs the candidate failed."""
    fallen = [case for case, fall in falls.items() if fall > 0]
    return sorted(fallen, key=lambda case: -falls[case])[:MAX_CASES]


class PoolSearch(Search):
    """A search whose only case, number 0, stands for all of the sampler's."""

    # Lower than for one case, because a small fall takes many rounds.
    ALPHA = 0.003

    def __init__(self, baseline: Tally, candidate: Tally, sampler: Sampler, cases: int) -> None:
        """The tallies are the whole pool's. The sampler has only the cases that fell most."""
        super().__init__([Regression(baseline, candidate, RUNS_PER_ROUND)], PoolSampler(sampler, cases))
        self._share_kept = smoothed_rate(candidate) / smoothed_rate(baseline)

    def _expected_rates(self, case: int, edit: int) -> tuple[float, float]:
        # The chosen cases pass more or less often than the pool, so it gives only the size of the fall.
        others = [tally for (_, undone), tally in self.tallies.items() if undone != edit]
        bad = smoothed_rate(sum(others, Tally()))
        return bad / self._share_kept, bad


class PoolSampler:
    """Shares the runs of a draw out among the cases, in turn."""

    def __init__(self, sampler: Sampler, cases: int) -> None:
        self._sampler, self._cases = sampler, cases

    def can_draw(self, version: Hashable) -> bool:
        return self._sampler.can_draw(version)

    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        shares = [
            Draw(case, draw.version, len(range(case, draw.runs, self._cases)))
            for draw in draws
            for case in range(self._cases)
        ]
        drawn = iter(await self._sampler.draw(shares))
        return [[run for _ in range(self._cases) for run in next(drawn)] for _ in draws]
