import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from prompttest.cli.options import (
    calling_options,
    comparison_options,
    open_comparison,
    plan_from,
    refuse_overwriting,
    report_options,
    settings_from,
)
from prompttest.cli.output import progress_bar, say, say_all
from prompttest.core.errors import ServiceError, input_error
from prompttest.models.settings import Settings

if TYPE_CHECKING:
    from prompttest.gate.plan import Plan


@click.command("run")
@comparison_options
@report_options
@calling_options
@click.option("--shard", metavar="I/N", help="Only fetch this share of the answers into the cache.")
@click.option("--no-blame", is_flag=True, help="Do not search for the edit that caused a regression.")
def run_command(**options: Any) -> None:
    """Run the affected suites on both versions, and give the verdict.

    A SUITE, given by name or by path, runs whether it changed or not.
    """
    workspace = open_comparison(options)
    # Imported while git goes through the repository, which takes about as long in a large one.
    from prompttest.gate.findings import EXIT_CODES
    from prompttest.report import wording
    from prompttest.report.files import FORMATS, require_writable, write_reports
    from prompttest.report.terminal import render_terminal
    from prompttest.run import run_gate

    reports = {name: options[name] for name in FORMATS}
    require_writable(reports.values())
    settings = settings_from(options)
    plan = plan_from(options, workspace)
    if plan.is_empty and not workspace.changed:
        base = wording.base_name(workspace.base_ref, workspace.base)
        raise input_error(
            f"nothing to compare: there is no change from {base}",
            "name the accepted version with --base, such as --base HEAD~1, or run every suite with --all",
        )
    refuse_overwriting(reports.values(), workspace)
    if options["shard"]:
        _fetch_shard(plan, settings, options["shard"], reports)
        return
    with progress_bar() as progress:
        result = run_gate(plan, settings, progress)
    write_reports(result, reports)
    say_all(render_terminal(result))
    sys.exit(EXIT_CODES[result.verdict])


def _fetch_shard(plan: "Plan", settings: Settings, shard: str, reports: dict[str, Path | None]) -> None:
    import asyncio

    from prompttest.gate.findings import Finding
    from prompttest.gate.plan import Plan
    from prompttest.report.files import write_reports
    from prompttest.run import run_gate
    from prompttest.run.suites import read_shard, run_shard

    with progress_bar() as progress:
        errors = asyncio.run(run_shard(plan, settings, read_shard(shard), progress))
    # Whoever reads a shard's report must not take it for a pass.
    partial = Finding("missing", f"Shard {shard} has only its share of the runs")
    write_reports(run_gate(Plan(plan.workspace, [], [partial]), settings), reports)
    if errors:
        raise ServiceError(f"{len(errors)} runs of this shard are missing: {errors[0]}")
    say("This shard is in the cache. For the verdict, merge the caches and run without --shard.")


@click.command("plan")
@comparison_options
@click.option(
    "--failure-rate",
    type=click.FloatRange(0.001, 1),
    multiple=True,
    default=(0.16, 0.0625),
    show_default=True,
    help="Say how many cases it takes to see a check fail this often.",
)
def plan_command(**options: Any) -> None:
    """Say what a run would cost and what it could detect, without calling a model."""
    workspace = open_comparison(options)
    # Imported while git goes through the repository.
    from prompttest.report.plan import render_plan

    plan = plan_from(options, workspace)
    if plan.comparisons or not workspace.names:
        say_all(render_plan(plan, options["failure_rate"]))
        return
    say("No suite is affected, so a run would make no call. A change to each suite's prompt would take:\n")
    plan = plan_from({**options, "everything": True}, workspace)
    say_all(render_plan(plan, options["failure_rate"], as_if_changed=True))
