"""What a report says about a suite, and in which order. The comment, the terminal and the page all draw this.

To add a section, write a function that gives one, and name it in `outline`.
"""

from typing import get_args
from urllib.parse import urlencode

from prompttest.core.text import clip, plural
from prompttest.gate.findings import Finding, Verdict
from prompttest.gate.result import OTHER, CaseResult, PoolResult, Result, SuiteResult
from prompttest.report import answers, cases, measures, scores, wording
from prompttest.report.blocks import (
    Alert,
    Block,
    Bullets,
    Cases,
    Changes,
    Diff,
    Example,
    Figures,
    Matrices,
    MoreExamples,
    Name,
    Names,
    Paragraph,
    Reason,
    Reasons,
    Section,
    Span,
    Table,
    Text,
)
from prompttest.report.findings import ABOUT_ONE_CASE, describe

# More rows than this are folded away.
OPEN_ROWS = 10
# A longer diff is folded even where nothing else points to the cause.
OPEN_DIFF_LINES = 30
# With more cases than this, the groups say more than any one answer.
MAX_SMALL_SUITE_CASES = 50
PASSING_SAMPLES = 3
SCORE_EXAMPLES = 3
CASE_COLUMNS = ["Case", "Passed before", "Passes now", "Outcome", "Notes"]
_POOL_COLUMNS = ["Passed before", "Pass now", "Result"]
# Stands in for a list of cases while a sentence is worded.
_CASES = "\0"


def suites_worst_first(result: Result) -> list[SuiteResult]:
    return sorted(result.suites, key=lambda suite: (get_args(Verdict).index(suite.verdict), not suite.causes))


def outline(suite: SuiteResult) -> list[Section]:
    """Gives the sections, from the cause down to the small print."""
    example, more_examples = _examples(suite)
    figures = [_figures(suite), _groups(suite), *_labels(suite)]
    evidence = [*figures, example] if _leads_with_groups(suite) else [example, *figures]
    diff = _prompt_diff(suite)
    sections = [
        _causes(suite),
        diff if diff.shown == "open" else None,
        Section([reasons(suite.findings, suite)]),
        _notes(suite),
        *_scores(suite),
        *evidence,
        _changes(suite),
        *_cases(suite),
        more_examples,
        _checks(suite),
        None if diff.shown == "open" else diff,
        _passing_samples(suite),
        _what_was_tested(suite),
    ]
    return [section for section in sections if section and section.blocks]


def _leads_with_groups(suite: SuiteResult) -> bool:
    if not suite.groups and not suite.candidate.labels:
        return False
    return len(suite.cases) > MAX_SMALL_SUITE_CASES or not any(case.is_red for case in suite.cases)


def case_address(suite: SuiteResult, case_id: str) -> str:
    """Gives what follows the # in a link to a case."""
    return urlencode({"suite": suite.name, "case": case_id})


def filter_address(suite: SuiteResult, **filters: str) -> str:
    return urlencode({"in": suite.name, **filters})


def _case_names(suite: SuiteResult, ids: list[str]) -> Names:
    return Names([Name(case_id, case_address(suite, case_id)) for case_id in ids])


def _causes(suite: SuiteResult) -> Section:
    blocks: list[Block] = []
    for cause in suite.causes:
        start, has_cases, end = wording.cause_text(cause, _CASES).partition(_CASES)
        text: list[Span] = [Name(f"{cause.path}:{cause.line}"), f". {start}"]
        if has_cases:
            text += [_case_names(suite, cause.cases), end]
        blocks += [Paragraph(text, "Cause"), Diff(wording.cause_diff(cause), "Cause")]
    if suite.causes and suite.unexplained:
        names = _case_names(suite, suite.unexplained)
        blocks.append(Paragraph(["For ", names, ", no single edit was shown to be the cause."]))
    if found := suite.divergence:
        case = _case_names(suite, [found.case])
        where = f", the two versions' runs first part {wording.DIVERGENCES[found.kind]}"
        text = ["No edited text was shown to be the cause. In ", case, where]
        blocks += [Paragraph(text, "" if suite.causes else "Cause"), Diff(found.diff, "Where the runs part")]
    elif no_cause := wording.no_cause_text(suite):
        blocks.append(Paragraph([no_cause], "Cause"))
    return Section(blocks)


def _prompt_diff(suite: SuiteResult) -> Section:
    is_shown_as_cause = any(cause.is_only_edit for cause in suite.causes)
    if not suite.prompt_diff or (is_shown_as_cause and not suite.reason):
        return Section([])
    title = "Changes to the prompt" if suite.candidate.prompt else "Changes to what the application sends"
    blocks: list[Block] = [Diff(suite.prompt_diff, "Prompt diff")]
    if suite.reason:
        blocks.insert(0, Paragraph([suite.reason], "Reason given"))
    is_open = wording.no_cause_text(suite) and suite.prompt_diff.count("\n") < OPEN_DIFF_LINES
    return Section(blocks, title, "open" if is_open else "folded")


def reasons(findings: list[Finding], suite: SuiteResult | None = None) -> Reasons:
    """Gives the findings that the rows of the cases do not show."""
    addresses = {case.id: case_address(suite, case.id) for case in suite.cases} if suite else {}
    items = []
    for finding in findings:
        if finding.kind not in ABOUT_ONE_CASE:
            sentence, _, yaml = describe(finding).partition("\n")
            items.append(Reason(_with_name(sentence, finding), yaml, addresses.get(finding.case or "", "")))
    return Reasons(items)


def _with_name(sentence: str, finding: Finding) -> Text:
    for name in [finding.group] if finding.group else finding.checks:
        before, found, after = sentence.partition(f" {name} ")
        if found:
            return [f"{before} ", Name(name), f" {after}"]
    return [sentence]


def _notes(suite: SuiteResult) -> Section:
    """What the reader should know before the next step. Other remarks belong in the small print."""
    notes: list[Text] = []
    if suite.verdict == "pass":
        notes.append([f"{cases.why_not_red(suite)} {measures.blind_spot(suite)}".strip()])
    notes += [[note] for note in suite.notes]
    if suite.never_passed:
        which = "This check" if len(suite.never_passed) == 1 else "These checks"
        names = Names([Name(name) for name in suite.never_passed])
        notes.append([f"{which} failed every answer of both versions, and may be written wrongly: ", names])
    if suite.candidate.is_alias:
        model = Name(suite.candidate.model)
        notes.append([model, " is an alias: it can move to another model, and this result with it."])
    if _rests_on_a_judge(suite):
        notes += _calibrations(suite)
    return Section([Paragraph(note) for note in notes if any(note)])


def _rests_on_a_judge(suite: SuiteResult) -> bool:
    judged = {pool.name for pool in suite.checks if pool.judged}
    judged |= {score.name for score in suite.scores if score.judged}
    return any(judged.intersection(finding.checks) for finding in suite.findings)


def _calibrations(suite: SuiteResult) -> list[Text]:
    return [
        ["Judge check ", Name(each.criterion), f" is {measures.calibration_text(each)}."]
        for each in suite.calibrations[:OPEN_ROWS]
    ]


def _examples(suite: SuiteResult) -> tuple[Section, Section]:
    """Gives the one case whose answers stand under the cause, and the other failing cases."""
    red = [case for case in cases.cases_to_show(suite) if answers.failing_example(case)]
    still_failing = [case for case in suite.cases if case.outcome == "still_failing" and not case.is_red]
    others = red[1:] + [case for case in still_failing if answers.failing_example(case) and case not in red]
    more = Section([MoreExamples(others)], "Failing cases, with their answers", "folded")
    return Section([Example(case, case_address(suite, case.id)) for case in red[:1]]), more


def _scores(suite: SuiteResult) -> list[Section]:
    ordered = scores.worst_first(suite.scores)
    if not ordered:
        return []
    table = Table(scores.COLUMNS, [scores.row(score) for score in ordered], "score")
    spreads = [scores.distribution(score) for score in ordered[:OPEN_ROWS]]
    examples = [scores.example(score, suite) for score in ordered[:SCORE_EXAMPLES] if score.worse]
    return [Section([table, *spreads], "Scores"), Section([each for each in examples if each])]


def _figures(suite: SuiteResult) -> Section:
    return Section([Figures(row) for row in (measures.label_scores(suite), measures.measures(suite)) if row])


def _pool_cells(pool: PoolResult) -> list[Span]:
    outcome = measures.pool_result(pool)
    return [pool.baseline, pool.candidate, Alert(outcome) if pool.worse else outcome]


def _groups(suite: SuiteResult) -> Section:
    groups = measures.pools_worst_first(suite.groups)
    if len(groups) < 2:
        return Section([])
    rows = [[Name(each.name, filter_address(suite, group=each.name)), *_pool_cells(each)] for each in groups]
    precisions = [measures.precision(suite, group.name) for group in groups]
    if not any(precisions):
        return Section([Table(["Group", *_POOL_COLUMNS], rows, "group")], "Each group")
    rows = [[*row, precision] for row, precision in zip(rows, precisions, strict=True)]
    return Section([Table(["Class", *_POOL_COLUMNS, "Precision"], rows, "group")], "Each class")


def _labels(suite: SuiteResult) -> list[Section]:
    if not suite.candidate.labels:
        return []
    items: list[Text] = []
    for expected, given, before, after in measures.mix_ups(suite):
        address = filter_address(suite, label=answers.label_pair(expected, given))
        answered: Text = [" answered as ", Name(given, address)]
        if given == OTHER:
            answered = [" answered with ", Name("no known label", address)]
        items.append([Name(expected), *answered, f": {before:,} → {after:,}"])
    return [
        Section([Bullets(items)], "The mix-ups that grew most"),
        Section([Matrices()], "Confusion matrix"),
    ]


def _changes(suite: SuiteResult) -> Section:
    if not suite.changes:
        return Section([])
    remark = Paragraph(["No check covers these, so they do not affect the verdict."])
    return Section([remark, Changes(suite.changes)], "What else changed")


def _cases(suite: SuiteResult) -> list[Section]:
    ordered = cases.worst_first(suite.cases)
    notable = [case for case in ordered if cases.is_notable(case)]
    calm = [case for case in ordered if not cases.is_notable(case)]
    first = Section([Cases(notable)], "Cases")
    if len(notable) > OPEN_ROWS and not any(case.is_red for case in notable):
        # Where no single case decides, a long list of them says less than the groups do.
        first = Section([Cases(notable)], f"Single cases: {cases.outcome_counts(notable)}", "folded")
    return [first, Section([Cases(calm)], plural(len(calm), "passing case"), "small_print")]


def case_notes(case: CaseResult) -> Text:
    """Gives the last cell of a case's row: what it fails, and what its counts do not say."""
    remarks = cases.remarks(case)
    run = answers.failing_example(case)
    if not run or case.outcome == "fixed":
        return [remarks]
    end = f". {remarks}".strip()
    if run.label and run.expected_label and run.label.casefold() != run.expected_label.casefold():
        return ["Answers ", Name(run.label), " instead of ", Name(run.expected_label), end]
    failed = answers.failed_checks(case, run)[: 1 if case.lost_check else 3]
    return ["Fails ", Names([Name(name) for name, _ in failed]), end] if failed else [remarks]


def _checks(suite: SuiteResult) -> Section:
    rows = [[Name(pool.name), *_pool_cells(pool)] for pool in measures.changed_checks(suite)]
    return Section([Table(["Check", *_POOL_COLUMNS], rows, "check")], "Each check, across cases", "folded")


def _passing_samples(suite: SuiteResult) -> Section:
    """Tone can drift while every check passes, so the answers whose length changed most are shown."""
    samples = []
    for case in suite.cases:
        before, after = answers.example(case.baseline, True), answers.example(case.candidate, True)
        if case.outcome == "unchanged_pass" and before and after and before.text not in ("", after.text):
            samples.append((case, before.text, after.text))
    samples.sort(key=lambda sample: -abs(len(sample[1]) - len(sample[2])))
    rows = [
        [Name(clip(text, 300)) for text in (case.id, answers.input_text(case), old, new)]
        for case, old, new in samples[:PASSING_SAMPLES]
    ]
    table = Table(["Case", "Input", "Before", "Now"], rows, "case")
    return Section([table], "Passing answers, side by side", "small_print")


def models(suite: SuiteResult) -> str:
    versions = filter(None, [suite.baseline, suite.candidate])
    return " → ".join(dict.fromkeys(map(measures.model_text, versions)))


def _what_was_tested(suite: SuiteResult) -> Section:
    facts = {
        "Suite": suite.path,
        "Model": models(suite),
        "Judge": suite.judge,
        "Baseline": measures.version_name(suite.baseline) if suite.baseline else None,
        "Candidate": measures.version_name(suite.candidate),
        "Test set": suite.test_set_id,
    }
    items: list[Text] = [[f"{name}: ", Name(value)] for name, value in facts.items() if value]
    items.append([f"Rule: {measures.rule_text(suite)}"])
    if suite.verdict == "pass" and (smallest_fall := measures.smallest_fall_text(suite)):
        items.append([smallest_fall])
    for score in suite.scores[:OPEN_ROWS]:
        if suite.verdict == "pass" and score.detectable:
            items.append(["The score ", Name(score.name), scores.smallest_fall_text(score)])
    return Section([Bullets(items + _calibrations(suite))], "What was tested", "small_print")
