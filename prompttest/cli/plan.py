from typing import Any

import click

from prompttest.cli.options import comparison_options, open_comparison, plan_from
from prompttest.cli.output import say, say_all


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
