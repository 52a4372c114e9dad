"""What a result rests on, and remarks about a suite."""

from typing import Any

from prompttest.core.nodes import show
from prompttest.core.text import some
from prompttest.gate.result import Calibration, SuiteResult, VersionResult


def version_name(version: VersionResult) -> str:
    return f"{version.version} ({version.id})" if version.version else version.id


def model_text(version: VersionResult) -> str:
    served = [name for name in version.served_models if not version.model.endswith(f"/{name}")]
    parts = [
        version.model,
        show(version.params) if version.params else "",
        f"served as {', '.join(served)}" if served else "",
    ]
    return " ".join(filter(None, parts))


def calibration_text(calibration: Calibration) -> str:
    if calibration.agreement is None:
        return "not calibrated for this judge"
    kappa = "" if calibration.kappa is None else f", kappa {calibration.kappa:.2f}"
    return f"calibrated on {calibration.answers:,} answers: {calibration.agreement:.1%} agreement{kappa}"


def rule_text(suite: SuiteResult) -> str:
    rule = suite.rule
    follow_up = f"up to {rule.follow_up} fresh runs" if rule.follow_up else "no fresh runs"
    decided = "" if rule.decide_by == "both" else f", decided by {rule.decide_by} alone"
    return f"{rule.required} of {rule.runs} runs to pass, all for a critical case, {follow_up}{decided}"


def facts(suite: SuiteResult) -> list[tuple[str, str]]:
    models = dict.fromkeys(model_text(version) for version in (suite.baseline, suite.candidate) if version)
    found = [("Model", " → ".join(models))]
    if suite.judge:
        found.append(("Judge", suite.judge))
    return [*found, ("Rule", rule_text(suite))]


def version_ids(suite: SuiteResult) -> list[tuple[str, str]]:
    """For matching a result with tags and logs. A reviewer has no use for them, so they are folded away."""
    found = [("Baseline", version_name(suite.baseline))] if suite.baseline else []
    return [*found, ("Candidate", version_name(suite.candidate)), ("Test set", suite.test_set_id)]


def suite_notes(suite: SuiteResult) -> list[str]:
    notes = list(suite.notes)
    if suite.never_passed:
        notes.append(f"No answer of either version passed {some(suite.never_passed)}. Can it be passed?")
    if suite.candidate.is_alias:
        notes.append(
            f"{suite.candidate.model} is an alias: it can move to another model, and this result with it."
        )
    return notes


def check_to_paste(check: dict[str, Any] | str) -> str:
    """One item for a list of checks, such as `every_case`."""
    import yaml

    text = yaml.safe_dump([check], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**9)
    return f"- {text.strip()[1:-1]}"
