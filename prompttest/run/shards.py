"""Fetches one share of a plan's answers, so that several machines can split the work."""

import asyncio

from prompttest.core.errors import input_error
from prompttest.gate.comparison import Comparison
from prompttest.gate.evaluate import first_batches
from prompttest.gate.plan import Plan
from prompttest.gate.progress import Progress
from prompttest.gate.session import open_session
from prompttest.models.settings import Settings
from prompttest.run.suites import prepared


def read_shard(text: str) -> tuple[int, int]:
    index, _, count = text.strip().partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise input_error(f'"{text}" is not a shard', "write it as in 1/4, counting from 1")
    return int(index), int(count)


async def run_shard(
    plan: Plan, settings: Settings, shard: tuple[int, int], progress: Progress | None = None
) -> list[str]:
    """Puts one share of the first runs in the cache, and gives the errors of those that stayed missing."""
    if not settings.cache_dir:
        raise input_error("a shard hands its answers on through the cache", "give it a cache directory")
    index, count = shard
    async with open_session(plan.workspace, settings, progress) as session:

        async def run_suite(comparison: Comparison) -> list[str]:
            # By request, so that cases which share answers share a machine.
            own = [pair for pair in comparison.all_pairs if int(pair.candidate.key, 16) % count == index - 1]
            batches = [batch for pair in own for batch in first_batches(pair, comparison.suite.rule.runs)]
            answers = await session.runner(comparison.suite).run(batches)
            return [run.error for runs in answers for run in runs if run.error and not run.permanent]

        by_suite = await asyncio.gather(*map(run_suite, prepared(plan, session)))
        return [error for errors in by_suite for error in errors]
