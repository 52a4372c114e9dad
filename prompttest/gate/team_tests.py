"""Makes cases of a team's own tests, and pairs each with its accepted form.

The tests are known only once they have run. So the first passes come before the comparison, which then
finds its first runs done.
"""

import asyncio
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from fnmatch import fnmatchcase

from prompttest.apps import UserCode
from prompttest.apps.runners.command import PassKind
from prompttest.checks.check import Check, Evaluator, Subject
from prompttest.core.secrets import Secrets
from prompttest.core.text import plural, some
from prompttest.gate.case_runs import failed_checks
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.one_run import Batch
from prompttest.gate.runs import TEST_CHECK, Run, without_keys
from prompttest.gate.sent import hash_of_sent
from prompttest.gate.team_passes import TestedVersion
from prompttest.gate.weakening import weakenings
from prompttest.models.calls import Missing, MissingAnswerError, Side
from prompttest.stats.known_failures import mostly_fail
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case, Suite

# Each is a process of a runner, which may start workers of its own.
MAX_PASSES_AT_ONCE = 16


class _ReportedTests(Evaluator):
    """The runner says whether a test passes. Its case has this check so that the failure has a name."""

    def failure(self, subject: Subject) -> str | None:
        return subject.answer.defect


_CHECK = Check(TEST_CHECK, "test", _ReportedTests(), "test")


class TeamTestRunner:
    """Runs the cases of one suite with `tests`, in the place of a `CaseRunner`."""

    def __init__(self, code: UserCode, secrets: Secrets, concurrency: int) -> None:
        self._code, self._secrets = code, secrets
        self._turns = asyncio.Semaphore(min(concurrency, MAX_PASSES_AT_ONCE))
        # By case and side: where it runs, and its id there.
        self._tests: dict[tuple[str, Side], tuple[TestedVersion, str]] = {}
        # The accepted tests on the candidate's code, where they were edited.
        self._accepted: TestedVersion | None = None

    async def run(self, batch: Batch, offset: int, is_timed: bool) -> Run:
        version, test_id = self._tests[batch.case.id, batch.side]
        assert isinstance(batch.request, ApplicationRequest)
        kind = PassKind(f"{batch.series}#{batch.start + offset}", batch.request.rewrite)
        run = await version.run(test_id, kind)
        if run.failures and version is self._accepted:
            reason = f"The test was edited, and its accepted form fails: {run.failures[TEST_CHECK]}"
            run = replace(run, failures={TEST_CHECK: reason})
        return without_keys(run, self._secrets)

    async def find_cases(self, comparison: Comparison) -> Comparison:
        """Does the first passes, and gives the comparison with a case for each test."""
        suite = comparison.suite
        now, was = suite.configuration.application, comparison.baseline and comparison.baseline.application
        assert now
        is_same = comparison.baseline is not None and comparison.baseline.id == suite.configuration.id
        if not was or not was.tests or is_same:
            was = None
        edited = _edited_test_files(was, now) if was else []
        candidate, baseline, accepted = await asyncio.gather(
            self._first_passes(comparison, now, "candidate"),
            self._first_passes(comparison, was, "baseline"),
            self._first_passes(comparison, now if edited else None, "candidate", was, edited),
        )
        findings = list(comparison.findings)
        if not isinstance(candidate, TestedVersion) or not candidate.first:
            reason = candidate.reason if isinstance(candidate, Missing) else _why_no_test(candidate)
            findings.append(Finding("missing", f"No test ran: {self._secrets.hide(reason)}"))
            return replace(comparison, findings=findings)
        for version in (baseline, accepted):
            if isinstance(version, Missing) and not version.permanent:
                findings.append(Finding("missing", f"The accepted tests could not run: {version.reason}"))
        # A new suite's tests may be new too.
        if isinstance(baseline, Missing) and baseline.permanent and comparison.before:
            findings.append(Finding("no_baseline", f"The baseline cannot run: {baseline.reason}"))
        findings += self._broken_files(candidate)
        if now.record and candidate.skipped and not candidate.calls_a_model:
            message = f"No test called a model, and the runner skipped {some(candidate.skipped)}"
            findings.append(Finding("missing", f"{message}. Do they skip where a key is not set?"))

        successors = {}
        if was and isinstance(baseline, TestedVersion):
            self._accepted = accepted if isinstance(accepted, TestedVersion) else None
            successors = _successors(baseline, self._accepted or baseline, candidate)
            if comparison.before:
                suite, findings = _with_renamed_failures(comparison.before, suite, successors, findings)
            findings += _weakenings(was, now, baseline, successors)
            findings += _newly_xfail(baseline, candidate, successors)
            if edited:
                findings += _no_longer_run(successors, accepted)
            self._pair(baseline, self._accepted, candidate, successors)

        cases = []
        for test_id in candidate.first:
            self._tests.setdefault((test_id, "candidate"), (candidate, test_id))
            critical = _is_critical(test_id, now)
            path = candidate.files[test_id] or suite.path
            cases.append(Case(test_id, (), {"test": test_id}, (_CHECK,), critical, path=path))
        findings += _unmatched_patterns(now, cases)
        compared = tuple(case for case in cases if (case.id, "baseline") in self._tests)
        before = replace(
            comparison.before or replace(suite, version=None), cases=tuple(cases) if is_same else compared
        )
        # The mark is pytest's way to write down a known failure. Such a test is still compared.
        failing = {test_id for test_id in candidate.xfails if _failures(candidate.first[test_id])}
        suite = _with_known_ids(suite, suite.known_failures.ids | failing)
        return replace(comparison, suite=replace(suite, cases=tuple(cases)), before=before, findings=findings)

    async def _first_passes(
        self,
        comparison: Comparison,
        application: Application | None,
        side: Side,
        accepted: Application | None = None,
        edited_files: list[str] | None = None,
    ) -> TestedVersion | Missing | None:
        """Gives the reason where it cannot run. With `accepted`, the edited files are that version's."""
        if application is None:
            return None
        try:
            command = await self._code.test_command(application, side)
            if accepted and edited_files:
                other = await self._code.test_command(accepted, "baseline")
                command = await command.with_files_of(other, edited_files)
            version = TestedVersion(command, self._turns, read_cache="latency" not in comparison.suite.budget)
            await version.run_first(comparison.suite.rule.runs)
        except MissingAnswerError as error:
            return Missing(self._secrets.hide(str(error)), error.permanent)
        return version

    def _pair(
        self,
        baseline: TestedVersion,
        accepted: TestedVersion | None,
        candidate: TestedVersion,
        successors: dict[str, str],
    ) -> None:
        """Compares each accepted test with the form of it that the candidate fails more often."""
        for old_id, new_id in successors.items():
            if accepted and old_id in accepted.first:
                as_accepted, as_edited = accepted.first[old_id], candidate.first[new_id]
                if not _mostly_fail(baseline.first[old_id]):
                    if _failures(as_accepted) >= _failures(as_edited):
                        self._tests[new_id, "candidate"] = accepted, old_id
                elif _mostly_fail(as_accepted) and not _mostly_fail(as_edited):
                    # The edit mends a test that had no room to fall, so it counts as a new one.
                    continue
            self._tests[new_id, "baseline"] = baseline, old_id

    def _broken_files(self, version: TestedVersion) -> list[Finding]:
        return [
            Finding("weakened", f"The tests in {file} cannot be loaded: {self._secrets.hide(reason)}")
            for file, reason in version.broken_files.items()
        ]


def _failures(runs: list[Run]) -> int:
    return sum(not run.passed for run in runs)


def _mostly_fail(runs: list[Run]) -> bool:
    return mostly_fail(failed_checks(runs))


def _why_no_test(version: TestedVersion | None) -> str:
    for file, reason in version.broken_files.items() if version else ():
        return f"{file} cannot be loaded: {reason}"
    return "the runner skipped them all"


def _edited_test_files(was: Application, now: Application) -> list[str]:
    assert was.tree and now.tree
    old, new = was.tree.content_ids, now.tree.content_ids
    edited = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
    return [path for path in edited if belongs_to_tests(path, was)]


def belongs_to_tests(path: str, application: Application) -> bool:
    """Besides `files`, fixtures and the command's own script can weaken a test."""
    named = {posixpath.normpath(f"{application.folder or '.'}/{word}") for word in application.name.split()}
    return application.is_test_file(path) or path in named or posixpath.basename(path) == "conftest.py"


def _successors(
    baseline: TestedVersion, as_accepted: TestedVersion, candidate: TestedVersion
) -> dict[str, str]:
    """Gives the id that each accepted test has now. Ids may be positions, so what it sends comes first.

    `as_accepted` ran the accepted tests on the candidate's code, if they were edited.
    """

    def requests(version: TestedVersion, test_id: str) -> str | None:
        runs = version.first.get(test_id, [])
        has_sent = any(run.application and run.application.own_prompts for run in runs)
        return hash_of_sent([runs]) if has_sent else None

    old_requests = {test_id: requests(as_accepted, test_id) for test_id in baseline.first}
    new_requests = {test_id: requests(candidate, test_id) for test_id in candidate.first}
    keys: list[Callable[[str, str | None], Hashable]] = [
        lambda test_id, sent: sent and (test_id, sent),
        lambda test_id, sent: sent,
        lambda test_id, sent: test_id,
        # Its name, without its file.
        lambda test_id, sent: re.split(r"::| > ", test_id, maxsplit=1)[-1],
    ]
    found: dict[str, str] = {}
    for key in keys:
        unmatched = defaultdict(list)
        for new_id, sent in new_requests.items():
            unmatched[key(new_id, sent)].append(new_id)
        for old_id, sent in old_requests.items():
            if old_id not in found and key(old_id, sent) and unmatched[key(old_id, sent)]:
                found[old_id] = unmatched[key(old_id, sent)].pop(0)
                del new_requests[found[old_id]]
    return found


def _with_renamed_failures(
    before: Suite, suite: Suite, successors: dict[str, str], findings: list[Finding]
) -> tuple[Suite, list[Finding]]:
    """A known failure may have another id now. Listing that adds nothing, and the old id covers nothing."""
    listed = before.known_failures.ids
    renamed = frozenset(successors.get(test_id, test_id) for test_id in listed)
    by_old_ids = weakenings(before, suite)
    findings = [finding for finding in findings if finding not in by_old_ids]
    findings += weakenings(_with_known_ids(before, listed | renamed), suite)
    return _with_known_ids(suite, suite.known_failures.ids - (listed - renamed)), findings


def _with_known_ids(suite: Suite, ids: frozenset[str]) -> Suite:
    return replace(suite, known_failures=replace(suite.known_failures, ids=ids))


def _weakenings(
    was: Application, now: Application, baseline: TestedVersion, successors: dict[str, str]
) -> list[Finding]:
    messages = []
    if removed := [test_id for test_id in baseline.first if test_id not in successors]:
        messages.append(f"{plural(len(removed), 'test')} removed, skipped or not collected: {some(removed)}")
    if demoted := [
        new for old, new in successors.items() if _is_critical(old, was) and not _is_critical(new, now)
    ]:
        messages.append(f"No longer critical: {some(demoted)}")
    assert was.tree and now.tree
    old, new = was.tree.content_ids, now.tree.content_ids
    edited = {file for file in baseline.files.values() if old.get(file) != new.get(file)}
    if unlisted := sorted(file for file in edited if not belongs_to_tests(file, was)):
        messages.append(f"The accepted form of {some(unlisted)} did not run; add it to tests.files")
    return [Finding("weakened", message) for message in messages]


def _newly_xfail(
    baseline: TestedVersion, candidate: TestedVersion, successors: dict[str, str]
) -> list[Finding]:
    ids = [new for old, new in successors.items() if new in candidate.xfails and old not in baseline.xfails]
    return [Finding("weakened", f"Newly marked as expected to fail: {some(ids)}")] if ids else []


def _no_longer_run(successors: dict[str, str], accepted: TestedVersion | Missing | None) -> list[Finding]:
    if isinstance(accepted, TestedVersion):
        lost = [test_id for test_id in successors if test_id not in accepted.first]
        reason = some([*accepted.broken_files.values()] or lost) if lost else None
    else:
        reason = accepted.reason if accepted and accepted.permanent else None
    return [Finding("weakened", f"Accepted tests can no longer run on this code: {reason}")] if reason else []


def _is_critical(test_id: str, application: Application) -> bool:
    assert application.tests
    return any(_matches(test_id, pattern) for pattern in application.tests.critical)


def _matches(test_id: str, pattern: str) -> bool:
    """Only `*` is special, since ids have brackets of their own."""
    return fnmatchcase(test_id, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def _unmatched_patterns(application: Application, cases: list[Case]) -> list[Finding]:
    assert application.tests
    return [
        Finding("blind", f"No test matches {pattern} under tests.critical; an id reads like {cases[0].id}")
        for pattern in application.tests.critical
        if not any(_matches(case.id, pattern) for case in cases)
    ]
