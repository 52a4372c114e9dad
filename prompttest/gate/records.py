"""The record of an accepted version, kept in an annotated tag. Its fields are a stored format."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from prompttest.core.serialize import short_id
from prompttest.gate.result import SuiteResult
from prompttest.gate.runs import Run
from prompttest.suite.types import Case, Suite

FORMAT = 1
TAG_PREFIX = "prompt/"


@dataclass(frozen=True)
class RecordedCase:
    content_id: str
    # For each run that failed, the names of the checks that it failed.
    failures: list[list[str]]
    # By the name of each score, its value in each run.
    scores: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Record:
    format: int = FORMAT
    suite: str
    id: str
    version: str | None
    reason: str | None
    commit: str
    date: str
    model: str
    params: dict[str, Any]
    served_models: list[str]
    test_set_id: str
    # The suite file and the prompt's files: what to check out to go back.
    files: list[str]
    verdict: str
    pull_request: int | None = None
    accepted_by: str | None = None
    findings: list[str] = field(default_factory=list)
    passing: int
    runs: int
    cases: dict[str, RecordedCase]
    # For an application: a hash of what it sent and did.
    behaviour: str | None = None

    def runs_of(self, case: Case) -> list[Run] | None:
        """None for a case that was added or edited since."""
        recorded = self.cases.get(case.id)
        if not recorded or recorded.content_id != case.content_id:
            return None
        renamed = {check.format_1_name: check.name for check in case.checks}
        failed = [
            Run(False, failures={renamed.get(name, name): "as recorded" for name in names})
            for names in recorded.failures
        ]
        runs = failed + [Run(True)] * (self.runs - len(failed))
        for name, values in recorded.scores.items():
            for number, (run, value) in enumerate(zip(runs, values, strict=False)):
                runs[number] = replace(run, scores={**run.scores, name: value})
        return runs


# Gives the record in the tag of this name, if there is one.
Archive = Callable[[str], Record | None]


def has_numbered_tags(suite: Suite) -> bool:
    """Any file changes an application's id, so without a `version` its tags are counted instead."""
    application = suite.configuration.application
    return application is not None and not application.is_endpoint and not suite.version


def tag_name(suite: Suite, number: int | None = None) -> str:
    parts = [*suite.name.split("/"), str(number or suite.version or suite.configuration.id)]
    # What git refuses in the name of a ref.
    return TAG_PREFIX + "/".join(re.sub(r"[^\w.+-]|^$|^\.|\.(?=\.|lock$|$)", "-", part) for part in parts)


def version_key(suite: Suite, result: SuiteResult) -> str:
    """Stands for the version that the suite's tag records."""
    if has_numbered_tags(suite):
        return short_id(result.name, result.candidate.behaviour)
    return short_id(result.name, suite.version or result.candidate.id)


def new_version_keys(result: SuiteResult) -> list[str]:
    """The keys that may stand for the candidate's version, less those that the baseline has too."""
    new, old = result.candidate, result.baseline
    names = [new.version] if new.version else [new.id, new.behaviour]
    old_names = [old.version, old.id, old.behaviour] if old else []
    return [short_id(result.name, name) for name in names if name and name not in old_names]


def _scores(case: Case, runs: list[Run]) -> dict[str, list[float]]:
    declared = {score.name for score in case.scores}
    found: dict[str, list[float]] = {}
    for run in runs:
        for name, value in run.scores.items():
            if name in declared or not case.held_out:
                found.setdefault(name, []).append(value)
    return found


def record_of(suite: Suite, result: SuiteResult, runs: list[list[Run]], commit: str, date: str) -> Record:
    """`runs` has each case's runs, in the suite's order."""
    prompt = suite.configuration.prompt
    cases = {}
    for case, own in zip(suite.cases, runs, strict=True):
        # The names of a held-out case's checks hold its text.
        failures = [[] if case.held_out else list(run.failures) for run in own if not run.passed]
        cases[case.id] = RecordedCase(case.content_id, failures, _scores(case, own))
    return Record(
        suite=suite.name,
        id=suite.configuration.id,
        version=suite.version,
        reason=suite.reason,
        commit=commit,
        date=date,
        model=result.candidate.model,
        params=result.candidate.params,
        served_models=result.candidate.served_models,
        test_set_id=suite.test_set_id,
        files=sorted({suite.path, *prompt.paths, *suite.depends_on}),
        verdict=result.verdict,
        passing=result.candidate.passing,
        runs=len(runs[0]),
        cases=cases,
        behaviour=result.candidate.behaviour,
    )
