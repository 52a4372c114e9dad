import sys
import textwrap
from typing import Any

import click

from prompttest.cli.options import (
    calling_options,
    chosen_suites,
    held_out_option,
    html_option,
    json_option,
    load_one,
    open_folder,
    open_workspace,
    refuse_overwriting,
    run_in_session,
    settings_from,
    suites_argument,
)
from prompttest.cli.output import say, say_all
from prompttest.core.errors import input_error
from prompttest.core.serialize import to_json
from prompttest.core.text import plural
from prompttest.explain.coverage import Coverage, Variants, find_instructions, measure
from prompttest.explain.first_checks import Outcome, find_checks, has_own_checks, most_calls
from prompttest.gate.estimate import Estimate, estimate
from prompttest.gate.session import Session
from prompttest.gate.workspace import Workspace
from prompttest.models.cost import Usage
from prompttest.models.settings import Settings
from prompttest.onboard import write_checks
from prompttest.report.coverage import render_coverage, render_first_checks
from prompttest.report.files import require_writable
from prompttest.report.plan import estimate_text
from prompttest.report.spending import usage_text
from prompttest.suite.loader import Loaded


@click.command("coverage")
@suites_argument
@click.option("--write", is_flag=True, help="Give each of them a check, and add it to the suite.")
@held_out_option
@json_option
@html_option
@calling_options
def coverage_command(**options: Any) -> None:
    """Find the instructions that no case would miss."""
    if options["write"]:
        if len(options["suites"]) > 1 or options["json"] or options["html"]:
            raise input_error(
                "--write takes one suite, and writes only that", "name one, without --json or --html"
            )
        suite = next(iter(options["suites"]), None)
        workspace = open_folder(suite)
        find_and_write_checks(
            load_one(suite, workspace), workspace, settings_from(options), options["held_out"]
        )
        return
    require_writable([options["json"], options["html"]])
    workspace = open_workspace()
    prompts = [Variants(suite, options["held_out"]) for suite in chosen_suites(options["suites"], workspace)]
    refuse_overwriting([options["json"], options["html"]], workspace)
    commit = workspace.repository.find_commit("HEAD")

    async def work(session: Session) -> Coverage:
        await find_instructions(prompts, session)
        for each in prompts:
            _say_heading(each)
            _say_cost_of_coverage(each)
        return await measure(prompts, session, commit)

    coverage = run_in_session(work, workspace, settings_from(options))
    if options["json"]:
        options["json"].write_bytes(to_json(coverage).encode())
    if options["html"]:
        from prompttest.report.html import render_coverage_html

        options["html"].write_bytes(render_coverage_html(coverage).encode())
    say_all(render_coverage(coverage))
    if any(each.covered is None for suite in coverage.suites for each in suite.instructions):
        sys.exit(3)


def _say_heading(variants: Variants) -> None:
    say(f"{variants.suite.name}: {plural(len(variants.without_each), 'instruction')}", "cyan")


def _say_estimate(heading: str, variants: Variants, model: Estimate, judge: Estimate) -> None:
    if variants.suite.has_team_tests:
        say(f"{heading} {plural(model.calls, 'run')} of a test, each with the calls that it makes.")
    else:
        say(f"{heading}\n{textwrap.indent(estimate_text(model, judge), '  ')}")


def _say_cost_of_coverage(variants: Variants) -> None:
    work = zip(variants.cases, variants.whole, strict=True)
    _say_estimate("Estimate:", variants, *estimate(work, variants.suite.judge, variants.runs_of_each_case()))
    say("Stopping early saves some of these calls; confirming a fall adds 20 to 80 for a case.\n")


def find_and_write_checks(
    loaded: Loaded, workspace: Workspace, settings: Settings, with_held_out: bool
) -> list[Outcome]:
    """Prints the cost, and adds a check to the suite for each instruction that nothing notices."""
    if loaded.suite and loaded.suite.has_team_tests:
        remedy = "run without --write, and add a test for each instruction that is not noticed"
        raise input_error(
            f"{loaded.name} runs your own tests, so no check can be written", remedy, loaded.path
        )
    variants = Variants(write_checks.awaiting_checks(workspace, loaded), with_held_out)

    async def find(session: Session) -> tuple[list[Outcome], Usage]:
        await find_instructions([variants], session)
        _say_heading(variants)
        if has_own_checks(variants):
            _say_cost_of_coverage(variants)
        _say_estimate("Estimate for finding checks, at most:", variants, *most_calls(variants))
        say()
        return await find_checks(variants, session), session.client.usage()

    outcomes, usage = run_in_session(find, workspace, settings)
    say_all(render_first_checks(outcomes))
    say(usage_text(usage))
    if added := write_checks.add_checks(workspace, loaded, outcomes):
        say(f"Added {plural(added, 'check')} to {loaded.path}.", "green")
    else:
        say("No check was added.")
    return outcomes
