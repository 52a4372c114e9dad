"""Makes cases of a team's own tests, and runs of the passes through their command.

The tests are known only once they have run. So the first passes come before the comparison, which then
finds its first runs done.
"""

import asyncio
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from prompttest.apps import UserCode
from prompttest.apps.runners.command import Pass, PassKind, SuiteCommand
from prompttest.apps.runners.results import Reported
from prompttest.checks.check import Check, Evaluator, Subject
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.secrets import Secrets
from prompttest.core.text import plural, some
from prompttest.core.transcript import ApplicationTrace, Step, sum_if_known
from prompttest.gate.case_runs import failed_checks
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.one_run import Batch
from prompttest.gate.runs import TEST_CHECK, Run, without_keys
from prompttest.gate.sent import hash_of_sent
from prompttest.gate.weakening import weakenings
from prompttest.models.calls import Missing, MissingAnswerError, Side
from prompttest.stats.known_failures import mostly_fail
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case, Suite

# Each is a process of a runner, which may start workers of its own.
MAX_PASSES_AT_ONCE = 16
# A test whose calls waited longer than this for our queue or our retries may have timed out because of us.
HELD_UP_SECONDS = 1


class _ReportedTests(Evaluator):
    """The runner says whether a test passes. Its case has this check so that the failure has a name."""

    def failure(self, subject: Subject) -> str | None:
        return subject.answer.defect


_CHECK = Check(TEST_CHECK, "test", _ReportedTests(), "test")


@dataclass
class _NextPass:
    """A pass that waits for its turn, and until then takes on more tests."""

    chosen: list[str] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class _TestedVersion:
    """One version's code with one version's tests. Runs that are asked for together share a pass."""

    def __init__(self, command: SuiteCommand, turns: asyncio.Semaphore, read_cache: bool) -> None:
        self._command, self._turns, self._read_cache = command, turns, read_cache
        # The first runs of each test that is not skipped in all of them, by its id.
        self.first: dict[str, list[Run]] = {}
        # Of the first passes: each test's file, and the reason of each file that cannot be loaded.
        self.files: dict[str, str] = {}
        self.broken_files: dict[str, str] = {}
        self.skipped: list[str] = []
        self.xfails: set[str] = set()
        self._calling_tests: set[str | None] = set()
        self._runs: dict[PassKind, dict[str, Run]] = defaultdict(dict)
        self._next: dict[PassKind, _NextPass] = {}

    async def run_first(self, count: int) -> None:
        """Raises MissingAnswerError."""
        kinds = [PassKind(f"#{number}") for number in range(count)]
        # All must end before an error is raised, or they would outlive the session.
        ended = await asyncio.gather(*map(self._whole_pass, kinds), return_exceptions=True)
        passes = []
        for each in ended:
            if isinstance(each, BaseException):
                raise each
            passes.append(each)

        reported = [test for each in passes for test in each.tests.values() if test.passed is not None]
        self.broken_files = {test.id: test.reason for test in reported if test.is_file}
        self.files = {test.id: test.file for test in reported if not test.is_file}
        self.skipped = [test.id for test in passes[0].tests.values() if test.passed is None]
        self.xfails = {test.id for test in reported if test.is_xfail}
        self._calling_tests = {
            name for each in passes for name, recording in each.recordings.items() if recording.steps
        }
        for kind, each in zip(kinds, passes, strict=True):
            self._runs[kind] = self._runs_in(each, list(self.files))
        self.first = {test_id: [self._runs[each][test_id] for each in kinds] for test_id in self.files}

    @property
    def calls_a_model(self) -> bool:
        return bool(self._calling_tests)

    async def run(self, test_id: str, kind: PassKind) -> Run:
        if test_id in self._runs[kind]:
            return self._runs[kind][test_id]
        if kind in self._next:
            waiting = self._next[kind]
            waiting.chosen.append(test_id)
            await waiting.done.wait()
        else:
            await self._lead_pass(test_id, kind)
        return self._runs[kind][test_id]

    async def _whole_pass(self, kind: PassKind) -> Pass:
        async with self._turns:
            return await self._undisturbed(kind, None)

    async def _lead_pass(self, test_id: str, kind: PassKind) -> None:
        ours = self._next[kind] = _NextPass([test_id])
        # Lets the other suspects' runs join.
        await asyncio.sleep(0.05)
        async with self._turns:
            del self._next[kind]
            try:
                runs = self._runs_in(await self._undisturbed(kind, ours.chosen), ours.chosen)
            except MissingAnswerError as error:
                runs = dict.fromkeys(ours.chosen, Run(None, error=str(error), permanent=error.permanent))
        self._runs[kind] = runs | self._runs[kind]
        ours.done.set()

    async def _undisturbed(self, kind: PassKind, chosen: list[str] | None) -> Pass:
        """A provider's bad minute is never a failed test. The second time, its answers are there in time."""
        found = await self._command.run(kind, chosen, self._read_cache)
        held_up = {name for name, each in found.recordings.items() if each.held_seconds > HELD_UP_SECONDS}
        failed = {test.id for test in found.tests.values() if test.passed is False}
        if failed & held_up or (failed and None in held_up):
            return await self._command.run(kind, chosen, read_cache=True)
        return found

    def _runs_in(self, found: Pass, wanted: list[str]) -> dict[str, Run]:
        """Gives a run for each wanted test. Calls that belong to no test count toward the first."""
        calls_in_pass = sum(each.trace().recorded_calls for each in found.recordings.values())
        runs = {}
        for test_id in wanted:
            own = found.recordings.get(test_id)
            recordings = [own] if own else []
            if test_id == wanted[0]:
                recordings.append(found.recordings[None])
            trace = _joined([each.trace() for each in recordings])
            # A fixture's calls go to whichever test is first, so only a whole pass without any shows a cache.
            makes_calls = not self._calling_tests.isdisjoint([test_id, None])
            trace = replace(trace, recorded_calls=calls_in_pass if makes_calls else 0)
            trace = replace(trace, built=found.built)
            steps = [step for each in recordings for step in each.steps]
            run = _run_of(found.tests.get(test_id), own.steps if own else [], trace)
            runs[test_id] = _with_usage(run, steps)
        return runs


def _joined(traces: list[ApplicationTrace]) -> ApplicationTrace:
    return ApplicationTrace(
        prompts=tuple(prompt for trace in traces for prompt in trace.prompts),
        sent=frozenset().union(*(trace.sent for trace in traces)),
        served_models=frozenset().union(*(trace.served_models for trace in traces)),
        spoiled_calls=tuple(reason for trace in traces for reason in trace.spoiled_calls),
    )


def _run_of(test: Reported | None, steps: list[Step], trace: ApplicationTrace) -> Run:
    """A test that runs in other passes fails in one that skips it, as it may do on a bad answer."""
    if test is None or test.passed is None:
        reason = "the runner skipped it" if test else "the runner did not report it"
        return Run(False, failures={TEST_CHECK: reason}, application=trace)
    text = test.output
    messages: tuple[Message, ...] = ({"role": "user", "content": test.input},) if test.input else ()
    if own_steps := _before_judging(steps):
        text = text or own_steps[-1].answer.text
        messages = tuple(map(without_raw_turn, own_steps[-1].messages))
        trace = replace(trace, own_prompts=len(own_steps))
    failures = {} if test.passed else {TEST_CHECK: test.reason or "it failed"}
    return Run(test.passed, text, failures, messages=messages, application=trace, scores=test.scores)


def _before_judging(steps: list[Step]) -> list[Step]:
    """The calls up to the first that quotes an answer as a user's text, which is what a judge is sent."""
    answers: list[str] = []
    for number, step in enumerate(steps):
        asked = [message["content"] for message in step.messages if message["role"] == "user"]
        if any(answer in text for answer in answers for text in asked):
            return steps[:number]
        if step.answer.text.strip():
            answers.append(step.answer.text.strip())
    return steps


def _with_usage(run: Run, steps: list[Step]) -> Run:
    return replace(
        run,
        seconds=sum(step.seconds for step in steps),
        served_model=steps[0].answer.served_model if steps else None,
        input_tokens=sum_if_known(step.input_tokens for step in steps),
        output_tokens=sum_if_known(step.output_tokens for step in steps),
        cost_usd=sum_if_known(step.cost_usd for step in steps),
        cached=any(step.cached for step in steps),
    )


class TeamTestRunner:
    """Runs the cases of one suite with `tests`, in the place of a `CaseRunner`."""

    def __init__(self, code: UserCode, secrets: Secrets, concurrency: int) -> None:
        self._code, self._secrets = code, secrets
        self._turns = asyncio.Semaphore(min(concurrency, MAX_PASSES_AT_ONCE))
        # By case and side: where it runs, and its id there.
        self._tests: dict[tuple[str, Side], tuple[_TestedVersion, str]] = {}
        # The accepted tests on the candidate's code, where they were edited.
        self._accepted: _TestedVersion | None = None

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
        if not isinstance(candidate, _TestedVersion) or not candidate.first:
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
        if was and isinstance(baseline, _TestedVersion):
            self._accepted = accepted if isinstance(accepted, _TestedVersion) else None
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
    ) -> _TestedVersion | Missing | None:
        """Gives the reason where it cannot run. With `accepted`, the edited files are that version's."""
        if application is None:
            return None
        try:
            command = await self._code.test_command(application, side)
            if accepted and edited_files:
                other = await self._code.test_command(accepted, "baseline")
                command = await command.with_files_of(other, edited_files)
            version = _TestedVersion(
                command, self._turns, read_cache="latency" not in comparison.suite.budget
            )
            await version.run_first(comparison.suite.rule.runs)
        except MissingAnswerError as error:
            return Missing(self._secrets.hide(str(error)), error.permanent)
        return version

    def _pair(
        self,
        baseline: _TestedVersion,
        accepted: _TestedVersion | None,
        candidate: _TestedVersion,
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

    def _broken_files(self, version: _TestedVersion) -> list[Finding]:
        return [
            Finding("weakened", f"The tests in {file} cannot be loaded: {self._secrets.hide(reason)}")
            for file, reason in version.broken_files.items()
        ]


def _failures(runs: list[Run]) -> int:
    return sum(not run.passed for run in runs)


def _mostly_fail(runs: list[Run]) -> bool:
    return mostly_fail(failed_checks(runs))


def _why_no_test(version: _TestedVersion | None) -> str:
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
    baseline: _TestedVersion, as_accepted: _TestedVersion, candidate: _TestedVersion
) -> dict[str, str]:
    """Gives the id that each accepted test has now. Ids may be positions, so what it sends comes first.

    `as_accepted` ran the accepted tests on the candidate's code, if they were edited.
    """

    def requests(version: _TestedVersion, test_id: str) -> str | None:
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
    was: Application, now: Application, baseline: _TestedVersion, successors: dict[str, str]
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
    baseline: _TestedVersion, candidate: _TestedVersion, successors: dict[str, str]
) -> list[Finding]:
    ids = [new for old, new in successors.items() if new in candidate.xfails and old not in baseline.xfails]
    return [Finding("weakened", f"Newly marked as expected to fail: {some(ids)}")] if ids else []


def _no_longer_run(successors: dict[str, str], accepted: _TestedVersion | Missing | None) -> list[Finding]:
    if isinstance(accepted, _TestedVersion):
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
