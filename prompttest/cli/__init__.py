"""The command line. Commands are thin, and each imports only what it needs."""

import io
import os
import sys
from typing import Any

import click

from prompttest import __version__
from prompttest.core.errors import InputError, ServiceError
from prompttest.core.machine import collect_garbage_rarely, describe_crash, fit_memory_limit
from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.core.text import complain

COMMANDS = (
    *("run", "try", "add", "compare", "check", "plan", "init", "import"),
    *("report", "history", "coverage", "calibrate", "draft"),
)


def _import_command(name: str) -> click.Command | None:
    match name:
        case "run":
            from prompttest.cli.run import run_command as command
        case "try":
            from prompttest.cli.trial import try_command as command
        case "add":
            from prompttest.cli.add import add_command as command
        case "compare":
            from prompttest.cli.compare import compare_command as command
        case "check":
            from prompttest.cli.check import check_command as command
        case "plan":
            from prompttest.cli.run import plan_command as command
        case "init":
            from prompttest.cli.onboard import init_command as command
        case "import":
            from prompttest.cli.onboard import import_command as command
        case "report":
            from prompttest.cli.report import report_command as command
        case "history":
            from prompttest.cli.report import history_command as command
        case "coverage":
            from prompttest.cli.coverage import coverage_command as command
        case "calibrate":
            from prompttest.cli.calibrate import calibrate_command as command
        case "draft":
            from prompttest.cli.draft import draft_command as command
        case _:
            return None
    return command


def _start_log(ctx: click.Context, option: click.Parameter, verbose: bool) -> None:
    if verbose and not ctx.meta.get("prompttest.verbose"):
        from prompttest.report.log import verbose_log

        ctx.meta["prompttest.verbose"] = True
        ctx.find_root().with_resource(verbose_log(os.environ))


_VERBOSE = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_start_log,
    help="Log calls, retries, pacing and cache hits to standard error.",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = _import_command(cmd_name)
        if command and _VERBOSE not in command.params:
            command.params.append(_VERBOSE)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Here, because `--help` imports every command and is never invoked.
        collect_garbage_rarely()
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            # An Arabic answer must not crash a console that cannot show it.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            fit_memory_limit()
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.UsageError, SystemExit):
            raise
        except InputError as error:
            _report(str(error))
            ctx.exit(2)
        except ServiceError as error:
            _report(str(error))
            ctx.exit(3)
        except (KeyboardInterrupt, click.Abort):
            complain(
                "Stopped. With the cache on, the next run asks only for the answers that had not arrived."
            )
            ctx.exit(130)
        # Not just Exception: a panic in a library written in Rust is none.
        except BaseException as error:
            _report(describe_crash(error))
            ctx.exit(3)


def _report(message: str) -> None:
    complain(Secrets(keys_in_environment(os.environ)).hide(message))


@click.group(
    cls=_Commands,
    params=[_VERBOSE],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="prompttest")
def main() -> None:
    """Test a change to an LLM prompt against the accepted version.

    Exit status: 0 pass, 1 worse, 2 a mistake in the files or settings, 3 could not tell.
    """
