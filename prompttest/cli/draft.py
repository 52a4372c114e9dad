from pathlib import Path
from typing import Any

import click

from prompttest.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    calling_options,
    one_suite,
    open_workspace,
    run_in_session,
    settings_from,
)
from prompttest.cli.output import say
from prompttest.core.errors import input_error
from prompttest.core.serialize import from_json
from prompttest.core.text import plural
from prompttest.explain import draft
from prompttest.explain.coverage import Coverage, Variants
from prompttest.gate.session import Session
from prompttest.gate.workspace import Workspace
from prompttest.models.cost import Usage
from prompttest.models.types import APPLICATIONS, Model
from prompttest.report.files import require_writable
from prompttest.report.spending import spent_text
from prompttest.suite.types import Suite


@click.command("draft")
@click.argument("suite", required=False)
@click.option(
    "--coverage", type=INPUT_FILE, help="From coverage --json: draft only for what it found uncovered."
)
@click.option(
    "--model", metavar="PROVIDER/NAME", help="Who drafts. [default: the judge, or else the suite's model]"
)
@click.option("--no-model", is_flag=True, help="Only empty, very long and other-script variable values.")
@click.option("--output", type=OUTPUT_FILE, help="[default: SUITE.drafts.yaml, beside the suite]")
@calling_options
def draft_command(**options: Any) -> None:
    """Draft new cases for a person to finish, and get advice on the prompt."""
    workspace = open_workspace()
    suite = one_suite(options["suite"], workspace)
    path = options["output"] or workspace.repository.root / draft.drafts_path(suite)
    require_writable([path])
    if path.exists():
        raise input_error(
            f"{path} exists, and may hold your work", "delete it, or choose another with --output"
        )
    cases = list(draft.edge_cases(suite))
    model = None
    if not options["no_model"]:
        model = _drafting_model(options["model"], suite)
        cases = _ask_for_drafts(model, suite, workspace, options).cases + cases
    if not cases:
        say("There is nothing to draft.")
        return
    path.write_bytes(draft.write_drafts(cases, model).encode())
    say(f"Wrote {plural(len(cases), 'draft')} to {path}. Give them checks, and move them into the suite.")


def _ask_for_drafts(
    model: Model, suite: Suite, workspace: Workspace, options: dict[str, Any]
) -> draft.Drafts:
    """Has the model draft cases, and prints what that cost and the model's advice."""
    tasks = draft.tasks_for(suite, _uncovered(suite, options["coverage"]))

    async def ask(session: Session) -> tuple[draft.Drafts, Usage]:
        return await draft.draft(suite, tasks, model, session), session.client.usage()

    drafts, usage = run_in_session(ask, workspace, settings_from(options))
    say(spent_text(usage))
    if drafts.advice:
        say(f"Advice from {model}, which decides nothing:", "cyan")
        say("\n".join(f"  - {line}" for line in drafts.advice))
    if drafts.unanswered:
        say(f"{drafts.unanswered} of the model's {len(tasks)} replies were unusable; try --model.", "yellow")
    return drafts


def _drafting_model(written: str | None, suite: Suite) -> Model:
    """Gives the model that `--model` names, or else the judge, or else the suite's own."""
    if written:
        provider, _, name = written.partition("/")
        model = Model(provider, name)
    elif suite.judge:
        model = suite.judge
    else:
        # Without its parameters: the suite's token cap or response format is not for this job.
        model = Model(suite.configuration.model.provider, suite.configuration.model.name)
    if not model.name or model.provider in APPLICATIONS:
        raise input_error("no model to draft with", "name one, as in --model openai/gpt-6-luna")
    return model


def _uncovered(suite: Suite, path: Path | None) -> list[str]:
    """Gives the instructions that the saved coverage found uncovered. Without one, it gives them all."""
    if path is None:
        pieces = [piece for piece, _ in Variants(suite, with_held_out=False).without_each]
        return [piece.text for piece in pieces if piece.kind == "text"]
    try:
        coverage = from_json(Coverage, path.read_bytes())
        (measured,) = [each for each in coverage.suites if each.name == suite.name]
    except ValueError:
        remedy = "make it with prompttest coverage --json"
        raise input_error(f"this is no coverage of {suite.name}", remedy, str(path)) from None
    return [each.text for each in measured.instructions if not each.covered and each.kind == "instruction"]
