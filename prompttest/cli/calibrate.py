from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from prompttest.checks.judge import judge_id
from prompttest.cli.options import (
    INPUT_FILE,
    OUTPUT_FILE,
    calling_options,
    json_option,
    one_suite,
    open_workspace,
    settings_from,
)
from prompttest.cli.output import progress_bar, say
from prompttest.core.errors import ServiceError, input_error
from prompttest.core.serialize import to_json
from prompttest.core.text import plural
from prompttest.explain import calibration
from prompttest.explain.calibration import (
    Agreement,
    CalibrationFile,
    agreement_of,
    calibration_path,
    stored_agreements,
)
from prompttest.gate.comparison import Comparison
from prompttest.gate.plan import Plan
from prompttest.repo.files import decode
from prompttest.report.files import require_writable
from prompttest.report.findings import describe
from prompttest.report.terminal import labelled
from prompttest.run import run_gate

MAX_DISAGREEMENTS = 20


@click.command("calibrate")
@click.argument("suite", required=False)
@click.option(
    "--export", type=OUTPUT_FILE, help="Write judged answers to this CSV file, for people to label."
)
@click.option("--size", type=click.IntRange(1), default=100, show_default=True, help="How many to export.")
@click.option("--labels", "sheet", type=INPUT_FILE, help="Read the labelled file back.")
@json_option
@calling_options
def calibrate_command(**options: Any) -> None:
    """Measure how far the judge agrees with people."""
    if bool(options["export"]) == bool(options["sheet"]):
        raise input_error(
            "calibrate takes one of --export and --labels", "export a sheet, label it, then read it back"
        )
    require_writable([options["export"], options["json"]])
    if options["export"]:
        _export(options["export"], options)
    else:
        _score(options["sheet"], options["json"])


def _export(path: Path, options: dict[str, Any]) -> None:
    if path.exists():
        raise input_error(f"{path} exists, and may hold labels", "choose another name, or delete it")
    workspace = open_workspace()
    suite = one_suite(options["suite"], workspace)
    if not suite.judge or not suite.uses_judge:
        raise input_error(f"{suite.name} has no judge check", "only a judge needs calibrating")
    with progress_bar() as progress:
        plan = Plan(workspace, [Comparison(suite, with_held_out=False)])
        (result,) = run_gate(plan, settings_from(options), progress).suites
    if missing := [describe(finding) for finding in result.findings if finding.kind == "missing"]:
        raise ServiceError(missing[0])
    rows = calibration.sample_rows(result, judge_id(suite.judge), options["size"])
    path.write_bytes(calibration.write_sheet(rows))
    say(f"Wrote {plural(len(rows), 'answer')} to {path}. Hide the judge's columns,")
    what = "pass or fail"
    if any(row.judge not in ("pass", "fail") for row in rows):
        what = "a number where the criterion has a scale, and otherwise pass or fail,"
    say(f"write {what} under human, then run: prompttest calibrate --labels {path}")


def _score(path: Path, json: Path | None) -> None:
    groups = defaultdict(list)
    for label in calibration.read_sheet(decode(path.read_bytes(), str(path)), str(path)):
        groups[label.row.suite, label.row.criterion, label.row.judge_id].append(label)
    by_suite = defaultdict(list)
    for (suite, criterion, judge), found in groups.items():
        if found[0].scale:
            agreement = calibration.score_agreement_of(criterion, judge, found)
        else:
            agreement = agreement_of(
                criterion, judge, [(bool(each.human), bool(each.judge)) for each in found]
            )
        by_suite[suite].append(agreement)
        _show(agreement, [label for label in found if label.judge_is_higher or label.judge_is_lower])
    if json:
        everything = [agreement for agreements in by_suite.values() for agreement in agreements]
        json.write_bytes(to_json(CalibrationFile(criteria=everything)).encode())
    for suite, agreements in by_suite.items():
        if suite:
            _remember(suite, agreements)


def _show(agreement: Agreement, disagreements: list[calibration.Label]) -> None:
    say(agreement.criterion or "All labelled answers", "cyan")
    say(f"  Agreement      {agreement.agreement}")
    kappa = "undefined: every verdict is the same" if agreement.kappa is None else f"{agreement.kappa:.3f}"
    if agreement.bias is None:
        say(f"  Cohen's kappa  {kappa}")
        say(f"  False passes   {agreement.false_passes}")
        say(f"  False fails    {agreement.false_fails}\n")
    else:
        say(f"  Weighted kappa {kappa}")
        say(f"  Judge higher   {agreement.false_passes}")
        say(f"  Judge lower    {agreement.false_fails}")
        say(f"  Judge's mean   {agreement.bias:+.2f} against people's\n")
    for label in sorted(disagreements, key=lambda each: each.human - each.judge)[:MAX_DISAGREEMENTS]:
        what = f"a false {'pass' if label.judge else 'fail'}"
        if label.scale:
            what = f"the judge gave {label.judge:g} for {label.human:g}"
        say(f"Line {label.line}: {what} {label.row.case}".strip(), "yellow")
        cells = (("Input", label.row.input), ("Answer", label.row.answer), ("Judge", label.row.judge_reason))
        say("".join(labelled(name, text) + "\n" for name, text in cells if text))
    if rest := disagreements[MAX_DISAGREEMENTS:]:
        say(f"… and {len(rest)} more: in the sheet, filter for rows where human and judge differ.")


def _remember(name: str, agreements: list[Agreement]) -> None:
    workspace = open_workspace()
    suite = one_suite(name, workspace)
    known = {
        (each.criterion, each.judge_id): each
        for each in (*stored_agreements(suite.path, workspace.head_tree), *agreements)
    }
    path = calibration_path(suite.path)
    content = to_json(CalibrationFile(criteria=list(known.values())), indent=2) + "\n"
    (workspace.repository.root / path).write_bytes(content.encode())
    say(f"Saved in {path}. Commit it, and the comment will say that this judge is calibrated.")
