from pathlib import Path

import click

from prompttest.cli.options import INPUT_FILE, report_options
from prompttest.cli.output import say_all
from prompttest.report.files import require_writable, write_reports
from prompttest.report.terminal import render_terminal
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
