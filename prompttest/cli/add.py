import os
import shlex
from typing import BinaryIO

import click

from prompttest.cli.options import load_one, open_folder, read_variables, refuse_team_tests, variables_option
from prompttest.cli.output import say
from prompttest.core.text import clip, some
from prompttest.onboard.add_case import STAND_IN_CHECK, Added, add_case
from prompttest.onboard.layout import dump
from prompttest.onboard.request_log import log_text, read_log

MAX_CHARACTERS_SHOWN = 2_000


@click.command("add")
@click.argument("suite", required=False)
@click.option(
    "--from",
    "log",
    type=click.File("rb"),
    metavar="FILE",
    required=True,
    help="The request's JSON body, or a log line that holds it. - is standard input.",
)
@click.option(
    "--request",
    "number",
    type=click.IntRange(min=1),
    metavar="N",
    help="Which request to take from a log that holds several. The first is 1.",
)
@click.option("--expected", metavar="TEXT", help="The right answer.")
@variables_option
def add_command(
    suite: str | None, log: BinaryIO, number: int | None, expected: str | None, variables: tuple[str, ...]
) -> None:
    """Turn a logged request into a case."""
    given = read_variables(variables)
    if expected:
        given["expected"] = expected
    workspace = open_folder(suite)
    loaded = load_one(suite, workspace)
    refuse_team_tests(loaded)
    logged, secrets = read_log(*log_text(log), os.environ, number)
    added = add_case(workspace, loaded, logged, secrets, given)

    say(f"Added to {loaded.path}:{added.line}\n", "green")
    say(clip(dump([added.written]), MAX_CHARACTERS_SHOWN))
    if added.left_out:
        say(f"Left out: {', '.join(added.left_out)}.")
    for warning in added.warnings:
        say(warning, "yellow")
    for step in _still_to_write(added):
        say(f"Still to write: {step}", "yellow")
    command = ["prompttest", "try", suite or loaded.name, "--case", added.written["id"]]
    say(f"See its answer: {shlex.join(command)}")


def _still_to_write(added: Added) -> list[str]:
    own_checks = added.written.get("checks")
    if added.unfilled:
        return [f"{some(added.unfilled)}, which every_case checks. Until then, the gate refuses the suite."]
    if own_checks == [STAND_IN_CHECK]:
        return ["a check for what this answer must do. Until then, the gate refuses the suite."]
    if own_checks or "expected" in added.written:
        return []
    return [f"a check for what this answer must do. So far it has only {some(added.shared_checks)}."]
