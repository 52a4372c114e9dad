import shlex

import click

from prompttest.cli.options import open_workspace, suites_argument
from prompttest.cli.output import say
from prompttest.core.nodes import show
from prompttest.report.terminal import labelled
from prompttest.stored.record import local_records


@click.command("history")
@suites_argument
def history_command(suites: tuple[str, ...]) -> None:
    """List the accepted versions that the action has tagged, newest first."""
    records = {
        t: r for t, r in local_records(open_workspace().repository).items() if not suites or r.suite in suites
    }
    if not records:
        say("No accepted version is recorded here. Set tag: true in the workflow, then run git fetch --tags.")
    for tag, record in records.items():
        accepted = f" by {record.accepted_by}" if record.accepted_by else ""
        where = f" in pull request {record.pull_request}" if record.pull_request else ""
        rows = [
            ("Date", record.date),
            ("Id", f"{record.id}, test set {record.test_set_id}"),
            ("Model", f"{record.model} {show(record.params) if record.params else ''}".strip()),
            ("Reason", record.reason),
            (
                "Result",
                f"{record.passing} of {len(record.cases)} cases pass; {record.verdict}{accepted}{where}",
            ),
            ("Findings", "\n".join(record.findings)),
        ]
        say(tag, "cyan")
        say("\n".join(labelled(name, value) for name, value in rows if value))
        command = shlex.join(["git", "checkout", tag, "--", *(f":/{file}" for file in record.files)])
        say(f"  Roll back  {command}\n")
