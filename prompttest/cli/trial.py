"""`prompttest try`. Python keeps the word `try` for itself."""

import sys
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click

from prompttest.cli.options import (
    calling_options,
    load_one,
    open_folder,
    read_variables,
    refuse_team_tests,
    settings_from,
    variables_option,
)
from prompttest.cli.output import say, say_all
from prompttest.core import limits
from prompttest.core.errors import Problems, ServiceError, input_error
from prompttest.core.text import well_formed
from prompttest.gate.workspace import Workspace

if TYPE_CHECKING:
    from prompttest.gate.runs import Run
    from prompttest.suite.types import Case, Suite


@click.command("try")
@click.argument("suite", required=False)
@click.option("--case", "case_ids", metavar="ID", multiple=True, help="Run only this case. May be repeated.")
@click.option("--input", metavar="TEXT", help="Run this message, with the checks under every_case.")
@variables_option
@click.option(
    "--runs", type=click.IntRange(1, limits.RUNS), default=1, show_default=True, help="Of each case."
)
@calling_options
def try_command(**options: Any) -> None:
    """Run a suite as it is on disk, and print every answer, tool call and check.

    It needs no baseline and no git, and leaves out the held-out cases.
    """
    settings = settings_from(options)
    workspace = open_folder(options["suite"])
    # Imported while git lists the repository's files.
    import asyncio

    from prompttest.gate.comparison import Comparison
    from prompttest.gate.runner import Batch
    from prompttest.gate.session import open_session
    from prompttest.report import trial

    suite = _suite_to_try(workspace, options)
    comparison = Comparison(replace(suite, rule=replace(suite.rule, runs=options["runs"])))
    by_case: dict[str, list[Run]] = {}

    async def show(case: "Case", runs: "Awaitable[list[Run]]") -> None:
        by_case[case.id] = await runs
        say_all(trial.render_case(case, by_case[case.id]))

    async def run_and_show() -> None:
        async with open_session(workspace, settings, in_place=True) as session:
            session.prepare([suite], comparison.calls)
            found = await session.with_cases(comparison)
            if not found.suite.cases:
                raise ServiceError(found.findings[0].detail)
            cases = _named_cases(found.suite, options["case_ids"]) if suite.has_team_tests else ()
            pairs = [pair for pair in found.pairs if not cases or pair.case in cases]
            started = session.runner(suite).start(
                [Batch(pair.case, pair.candidate, options["runs"]) for pair in pairs]
            )
            await asyncio.gather(*map(show, [pair.case for pair in pairs], started))
        tried = replace(found.suite, cases=tuple(pair.case for pair in pairs))
        say_all(trial.render_summary(tried, by_case, session.client.usage()))

    asyncio.run(run_and_show())
    runs = [run for each in by_case.values() for run in each]
    if any(map(trial.has_failed, runs)):
        sys.exit(1)
    if any(run.passed is None for run in runs):
        sys.exit(3)


def _suite_to_try(workspace: Workspace, options: dict[str, Any]) -> "Suite":
    """Gives the suite with only the cases that are to run."""
    from prompttest.onboard.new_case import typed_case, validated_but_for_stand_ins

    loaded = load_one(options["suite"], workspace)
    variables = read_variables(options["variables"])
    if loaded.suite and loaded.suite.has_team_tests and options["input"] is None and not variables:
        return loaded.validated()
    refuse_team_tests(loaded)
    if options["input"] is None:
        if variables:
            raise input_error("--var is for the case that --input makes", "add --input TEXT")
        suite = validated_but_for_stand_ins(loaded)
        return replace(suite, cases=_named_cases(suite, options["case_ids"]) or _open_cases(suite))

    case, skipped = typed_case(workspace.head_tree, loaded, well_formed(options["input"]), variables)
    for name in skipped:
        say(f"Not checked, because it needs a value from the case: {name}", "yellow")
    assert loaded.suite
    return replace(loaded.suite, cases=(*_named_cases(loaded.suite, options["case_ids"]), case))


def _open_cases(suite: "Suite") -> tuple["Case", ...]:
    cases = tuple(case for case in suite.cases if not case.held_out)
    if not cases:
        raise input_error("every case is held out", "try a message of your own with --input", suite.path)
    return cases


def _named_cases(suite: "Suite", ids: Sequence[str]) -> tuple["Case", ...]:
    by_id = {case.id: case for case in suite.cases}
    problems = Problems()
    for case_id in ids:
        if case_id not in by_id:
            remedy = f'did you mean "{_nearest_id(case_id, suite)}"?'
            problems.add(input_error(f'{suite.name} has no case "{case_id}"', remedy))
        elif by_id[case_id].held_out:
            remedy = "its text stays unseen; only run and compare use it"
            problems.add(input_error(f'case "{case_id}" is held out', remedy))
    problems.raise_any()
    return tuple(by_id[case_id] for case_id in dict.fromkeys(ids))


def _nearest_id(word: str, suite: "Suite") -> str:
    ids = [case.id for case in _open_cases(suite)]
    # A derived id is long, so people type its start.
    holding_it = [case_id for case_id in ids if word.lower() in case_id.lower()]
    return get_close_matches(word[:200], holding_it or ids, n=1, cutoff=0)[0]
