"""What the gate makes of an application's runs, beside their checks: findings and notes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from prompttest.apps.clock import times_in
from prompttest.core.serialize import digest
from prompttest.core.text import plural, some
from prompttest.core.transcript import ApplicationTrace
from prompttest.gate import sharing
from prompttest.gate.case_runs import CaseRuns, VersionRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding, by_severity, verdict_of
from prompttest.gate.result import SuiteResult
from prompttest.gate.runs import Run, tally_of
from prompttest.gate.sent import behaviour_of, hash_of_sent, sent_diff, traces_of
from prompttest.gate.unreached import text_of
from prompttest.stats.rule import Tally
from prompttest.stats.significance import fisher_two_sided, mid_p_worse
from prompttest.suite.application import Application

TURN_CACHE_OFF = (
    "Turn its cache off for the gate: dspy.LM(cache=False), LangChain's set_llm_cache(None), "
    "or litellm.disable_cache()"
)
NO_CALL = (
    "No call to a model was recorded, and no answer varies, so a cache or a fallback may be answering. "
    "Turn that off, or put your own server's address in a variable such as OPENAI_BASE_URL. "
    "If no call is expected, set record: false"
)
# Chance alone sets a test's first runs this far apart from its fresh ones twice in a thousand follow-ups.
UNLIKE_P_VALUE = 0.002


def with_application(result: SuiteResult, comparison: Comparison, cases: Sequence[CaseRuns]) -> SuiteResult:
    """Adds what was seen of the application. Any other suite's result stays as it is."""
    application = comparison.suite.configuration.application
    if not application:
        return result
    baseline = [trace for each in cases if each.baseline for trace in traces_of(each.baseline.all)]
    candidate = [trace for each in cases for trace in traces_of(each.candidate.all)]
    findings = [*result.findings, *_own_caches(cases), *_spoiled_calls(cases, comparison)]
    if not comparison.record and not application.is_endpoint:
        # An application may use several models, so only those under one name are compared.
        findings = [finding for finding in findings if finding.kind != "served_model"]
        findings += _served_model_changes([*baseline, *candidate])
    written_times = _written_times(baseline, candidate, comparison)
    findings += _unchanged_version(cases, comparison, written_times)
    if application.tests:
        findings += _unlike_alone(cases)
    findings += sharing.same_texts(cases, comparison)

    notes = list(result.notes)
    if application.record and not application.is_endpoint and candidate and not _made_calls(candidate):
        unrecorded = _unrecorded(cases, baseline, application)
        findings += unrecorded
        if not unrecorded:
            notes.append("No call to a model was recorded, so the prompt, tool calls and tokens are unknown.")
    shared = sharing.shared_installs(baseline, candidate, comparison)
    if sharing.cannot_have_fallen(cases, comparison):
        notes += shared
    else:
        findings += [Finding("blind", message) for message in shared]
    before = [(each.case, each.baseline.first if each.baseline else []) for each in cases]
    after = [(each.case, each.candidate.first) for each in cases]
    diff, cases_left_out = sent_diff(before, after, comparison.suite)
    behaviour = behaviour_of(after)
    if written_times:
        behaviour = digest(behaviour, written_times)
    if cases_left_out:
        notes.append(f"The diff leaves out lines that few cases have, in {plural(cases_left_out, 'case')}.")
    return replace(
        result,
        verdict=verdict_of(findings),
        findings=by_severity(findings),
        # What was sent already holds an edit of the suite's own prompt.
        prompt_diff=diff or result.prompt_diff,
        notes=notes,
        baseline=result.baseline and replace(result.baseline, behaviour=behaviour_of(before)),
        candidate=replace(result.candidate, behaviour=behaviour),
    )


def caches_answers(runs: VersionRuns | None) -> bool:
    """Whether it called its model in some runs of a case and not in others, which are then no samples."""
    if runs is None:
        return False
    traces = traces_of([run for run in runs.all if not run.defect])
    return len({trace.recorded_calls > 0 for trace in traces}) == 2


def _own_caches(cases: Sequence[CaseRuns]) -> list[Finding]:
    why = "called its model in some runs and not in their repeats, so it seems to cache answers"
    if ids := [each.case.id for each in cases if caches_answers(each.candidate)]:
        return [Finding("missing", f"The application {why} ({some(ids)}). {TURN_CACHE_OFF}")]
    if ids := [each.case.id for each in cases if caches_answers(each.baseline)]:
        return [Finding("blind", f"The accepted version {why}, and cannot be compared ({some(ids)})")]
    return []


def _unlike_alone(cases: Sequence[CaseRuns]) -> list[Finding]:
    """A follow-up runs a test without the others. It clears the test only if that makes no difference."""
    for each in cases:
        if each.evidence and each.evidence.conclusion == "proved":
            continue
        for runs in filter(None, (each.baseline, each.candidate)):
            together, alone = tally_of(runs.first), tally_of(runs.fresh)
            if fisher_two_sided(together, alone) <= UNLIKE_P_VALUE:
                message = (
                    f"{each.case.id} passed {together.passed} of {together.runs} runs with the other tests, "
                    f"and {alone.passed} of {alone.runs} without them. Look for state that they share"
                )
                return [Finding("blind", message)]
    return []


def _spoiled_calls(cases: Sequence[CaseRuns], comparison: Comparison) -> list[Finding]:
    """Finds a rise in the calls that the provider rejects, cuts off or filters."""
    tallies = []
    reasons: Counter[str] = Counter()
    for each in cases:
        before, after = (
            traces_of(each.baseline.first if each.baseline else []),
            traces_of(each.candidate.first),
        )
        if not before or not any(trace.spoiled_calls for trace in (*before, *after)):
            continue
        # Some applications find out what a model supports by a call that fails in every run.
        usual = min(len(trace.spoiled_calls) for trace in (*before, *after))
        tallies.append((_runs_within(usual, before), _runs_within(usual, after)))
        # An error's text can quote the request.
        if not each.case.held_out:
            reasons.update(reason for trace in after for reason in trace.spoiled_calls)
    earlier, now = (sum(pair[side].failed for pair in tallies) for side in (0, 1))
    if now <= earlier or mid_p_worse(tuple(tallies)) > comparison.suite.rule.level:
        return []
    message = (
        f"The provider rejected, cut off or filtered a call in {plural(now, 'run')}, against {earlier} before"
    )
    if reasons:
        message += f": {reasons.most_common(1)[0][0]}"
    return [Finding("spoiled_calls", message)]


def _runs_within(spoiled_calls: int, traces: Sequence[ApplicationTrace]) -> Tally:
    return Tally(sum(len(trace.spoiled_calls) <= spoiled_calls for trace in traces), len(traces))


def _served_model_changes(traces: Sequence[ApplicationTrace]) -> list[Finding]:
    served = defaultdict(set)
    for trace in traces:
        for asked_for, name in trace.served_models:
            served[asked_for].add(name)
    return [
        Finding("served_model", f"The served model changed in mid-run: {some(sorted(names))}")
        for _, names in sorted(served.items())
        if len(names) > 1
    ]


def _written_times(
    baseline: Sequence[ApplicationTrace], candidate: Sequence[ApplicationTrace], comparison: Comparison
) -> list[str]:
    """Gives the dates and times that look like the present, but that the change has written into a prompt."""
    old, new = (
        {time for trace in traces for prompt in trace.prompts for time in times_in(prompt)}
        for traces in (baseline, candidate)
    )
    application = comparison.suite.configuration.application
    if not application or new <= old:
        return []
    texts = (text_of(application, path) for path in sharing.changed_files(comparison))
    return sorted((new - old).intersection(time for text in texts for time in times_in(text)))


def _unchanged_version(
    cases: Sequence[CaseRuns], comparison: Comparison, written_times: list[str]
) -> list[Finding]:
    """Any file changes an application's id, so only its runs can tell whether it needs a new version."""
    version = comparison.suite.version
    if not version or not comparison.before or comparison.before.version != version:
        return []
    compared = [
        (each.baseline.first, each.candidate.first) for each in cases if each.baseline and each.is_complete
    ]
    sends_the_same = hash_of_sent([old for old, _ in compared]) == hash_of_sent([new for _, new in compared])
    if sends_the_same and not written_times and not any(_answers_differ(old, new) for old, new in compared):
        return []
    message = f"The application sends or answers something else, but version is still {version}; raise it"
    return [Finding("same_version", message)]


def _answers_differ(baseline: Sequence[Run], candidate: Sequence[Run]) -> bool:
    """Answers that also differ between one version's own runs show no change."""
    before, after = {run.text for run in baseline}, {run.text for run in candidate}
    return len(before) == len(after) == 1 and before != after


def _made_calls(traces: Sequence[ApplicationTrace]) -> bool:
    return any(trace.recorded_calls for trace in traces)


def _unrecorded(
    cases: Sequence[CaseRuns], baseline: Sequence[ApplicationTrace], application: Application
) -> list[Finding]:
    """For a candidate that was not seen to call a model. If a cache answers, the change was not tested."""
    if _made_calls(baseline):
        message = "Only the accepted version called a model. Look for an error that the new one hides"
        return [Finding("blind", message)]
    # Where every run failed, the report has a better reason.
    has_passed = any(run.passed for each in cases for run in each.candidate.all)
    answers_vary = any(len({run.text for run in each.candidate.first}) > 1 for each in cases)
    if answers_vary or not has_passed:
        return []
    return [Finding("blind", f"{NO_CALL} under {'tests' if application.tests else 'model'}")]
