import sys
from typing import Any

import click

from prompttest.cli.options import (
    calling_options,
    chosen_suites,
    held_out_option,
    html_option,
    json_option,
    open_workspace,
    refuse_overwriting,
    run_in_session,
    settings_from,
    suites_argument,
)
from prompttest.cli.output import say, say_all
from prompttest.core.serialize import to_json
from prompttest.core.text import plural
from prompttest.explain.coverage import Variants, measure
from prompttest.gate.estimate import estimate
from prompttest.report.coverage import render_coverage
from prompttest.report.files import require_writable
from prompttest.report.plan import estimate_text


@click.command("coverage")
@suites_argument
@held_out_option
@json_option
@html_option
@calling_options
def coverage_command(**options: Any) -> None:
    """Find the instructions that no case would miss."""
    require_writable([options["json"], options["html"]])
    workspace = open_workspace()
    prompts = [Variants(suite, options["held_out"]) for suite in chosen_suites(options["suites"], workspace)]
    refuse_overwriting([options["json"], options["html"]], workspace)
    for each in prompts:
        say(
            f"{each.suite.name}: {plural(len(each.without_each), 'instruction')}",
            "cyan",
        )
        say(
            estimate_text(
                *estimate(
                    zip(each.cases, each.whole, strict=True), each.suite.judge, each.runs_of_each_case()
                )
            )
        )
        say("Stopping early saves some of these calls; confirming a fall adds 20 to 80 for a case.\n")
    commit = workspace.repository.find_commit("HEAD")
    coverage = run_in_session(
        lambda session: measure(prompts, session, commit), workspace, settings_from(options)
    )
    if options["json"]:
        options["json"].write_bytes(to_json(coverage).encode())
    if options["html"]:
        from prompttest.report.html import render_coverage_html

        options["html"].write_bytes(render_coverage_html(coverage).encode())
    say_all(render_coverage(coverage))
    if any(each.covered is None for suite in coverage.suites for each in suite.instructions):
        sys.exit(3)
