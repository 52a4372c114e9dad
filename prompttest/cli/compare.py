import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from prompttest.cli.options import (
    OUTPUT_FILE,
    calling_options,
    html_option,
    json_option,
    no_held_out_option,
    one_suite,
    open_folder,
    refuse_overwriting,
    run_in_session,
    settings_from,
)
from prompttest.cli.output import say_all
from prompttest.core.errors import input_error
from prompttest.core.serialize import to_json
from prompttest.explain.compare import compare_models
from prompttest.explain.rivals import read_prompt_rivals, read_rivals
from prompttest.repo.files import Files
from prompttest.report.compare import render_markdown, render_terminal
from prompttest.report.files import require_writable


@click.command("compare")
@click.argument("suite", required=False)
# So that several values may follow one --model or --prompt.
@click.argument("more", nargs=-1, metavar="")
@click.option(
    "--model",
    "models",
    metavar="PROVIDER/NAME...",
    multiple=True,
    help="The models to put beside the suite's own.",
)
@click.option(
    "--prompt", "prompts", metavar="FILE...", multiple=True, help="The prompts to put beside the suite's own."
)
@no_held_out_option
@json_option
@click.option("--markdown", type=OUTPUT_FILE, help="Write the tables as markdown.")
@html_option
@calling_options
def compare_command(**options: Any) -> None:
    """Run a suite on other models or prompts too, and compare quality, cost and speed."""
    models, prompts = _models_and_prompts(options)
    outputs = [options["json"], options["markdown"], options["html"]]
    require_writable(outputs)
    settings = settings_from(options)
    workspace = open_folder(options["suite"])
    suite = one_suite(options["suite"], workspace)
    refuse_overwriting(outputs, workspace)
    if not options["held_out"] and all(case.held_out for case in suite.cases):
        raise input_error("every case is held out", "leave out --no-held-out", suite.path)
    rivals = read_rivals(suite, models, Files(workspace.head_tree)) if models else []
    if prompts:
        references = [_from_root(prompt, workspace.repository.root) for prompt in prompts]
        rivals += read_prompt_rivals(suite, references, workspace.head_tree)
    comparison = run_in_session(
        partial(compare_models, suite, rivals, options["held_out"]), workspace, settings
    )

    if options["json"]:
        options["json"].write_bytes(to_json(comparison).encode())
    if options["markdown"]:
        options["markdown"].write_bytes(render_markdown(comparison).encode())
    if options["html"]:
        from prompttest.report.html.compare import render_compare_html

        options["html"].write_bytes(render_compare_html(comparison).encode())
    say_all(render_terminal(comparison))
    if any(score.missing_runs for score in comparison.models):
        sys.exit(3)


def _models_and_prompts(options: dict[str, Any]) -> tuple[list[str], list[str]]:
    models, prompts, more = list(options["models"]), list(options["prompts"]), list(options["more"])
    if not models and not prompts:
        raise input_error("compare needs --model or --prompt", "name what to put beside the suite's own")
    if models and prompts and more:
        raise input_error(f'"{more[0]}" may be a model or a prompt', "write --model or --prompt before each")
    return (models + more, prompts) if models else (models, prompts + more)


def _from_root(reference: str, root: Path) -> str:
    """A prompt is typed from the working directory, perhaps with `:NAME` after it."""
    if not any(Path(name).is_file() for name in (reference, reference.rpartition(":")[0])):
        raise input_error(f"{reference} is not a file", "give its path from the working directory")
    path = Path(reference).parent.resolve() / Path(reference).name
    if not path.is_relative_to(root.resolve()):
        raise input_error(f"{reference} is outside the repository", "copy it in; it need not be committed")
    return path.relative_to(root.resolve()).as_posix()
