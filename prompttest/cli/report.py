import shlex
from pathlib import Path

import click

from prompttest.cli.options import INPUT_FILE, open_workspace, report_options, suites_argument
from prompttest.cli.output import say, say_all
from prompttest.core.nodes import show
from prompttest.report.files import require_writable, write_reports
from prompttest.report.terminal import labelled, render_terminal
from prompttest.stored.record import local_records
from prompttest.stored.result import read_result


@click.command("report")
@click.argument("result", type=INPUT_FILE)
@report_options
def report_command(result: Path, **reports: Path | None) -> None:
    """Render a saved JSON result again: to the terminal, or to the files that you name."""
    require_writable(reports.values())
    saved = read_result(result)
    write_reports(saved, reports)
    if not any(reports.values()):
        say_all(render_terminal(saved))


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
