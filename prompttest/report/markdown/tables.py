"""The comment's tables: measures, groups, checks and cases."""

from prompttest.gate.result import OTHER, CaseResult, SuiteResult
from prompttest.report import wording
from prompttest.report.gfm import code, folded, prose, table
from prompttest.report.markdown.detail import Detail, more, paragraphs

# More rows than this are folded away.
OPEN_ROWS = 10
MAX_CHECK_ROWS = 20
_ICONS = {"undecided": "❔", "regressed": "⚠️", "flaky": "⚠️", "still_failing": "➖", "fixed": "✅"}


def measures_rows(suite: SuiteResult) -> str:
    rows = (wording.label_scores(suite), wording.measures(suite))
    return paragraphs(*(table(list(row), [list(row.values())]) for row in map(dict, rows) if row))


def groups(suite: SuiteResult, detail: Detail) -> str:
    header, rows = wording.group_table(suite)
    if len(rows) < 2:
        return ""
    cells = [[code(name, 60), *rest] for name, *rest in rows]
    mix_ups = []
    for expected, given, before, after in wording.mix_ups(suite):
        answered = "with no known label" if given == OTHER else f"as {code(given, 60)}"
        mix_ups.append(f"- {code(expected, 60)} answered {answered}: {before:,} → {after:,}")
    grown = paragraphs("The mix-ups that grew most:", "\n".join(mix_ups)) if mix_ups else ""
    return paragraphs(open_then_folded(header, cells, detail.rows, "group"), grown)


def checks(suite: SuiteResult, detail: Detail) -> str:
    pools = wording.changed_checks(suite)
    rows = [[code(pool.name), *wording.pool_row(pool)] for pool in pools[: min(detail.rows, MAX_CHECK_ROWS)]]
    if not rows:
        return ""
    body = paragraphs(table(["Check", *wording.POOL_COLUMNS], rows), more(len(pools) - len(rows), "check"))
    return folded("Each check, across cases", body)


def cases(suite: SuiteResult, detail: Detail) -> str:
    ordered = wording.worst_first(suite.cases)
    notable = [case for case in ordered if wording.is_notable(case)]
    calm = [case for case in ordered if not wording.is_notable(case)]
    header = ["Case", "Passed before", "Passes now", "Outcome", "Notes"]
    rows = [_case_row(case) for case in notable[: detail.rows]]
    left_out = more(len(notable) - len(rows), "case")
    if len(notable) > OPEN_ROWS and not any(case.is_red for case in notable):
        # Where no single case decides, a long list of them says less than the groups do.
        parts = [
            folded(
                f"Single cases: {wording.outcome_counts(suite, notable_only=True)}",
                paragraphs(table(header, rows), left_out),
            )
        ]
    else:
        parts = [open_then_folded(header, rows, detail.rows, "case"), left_out]
    if calm and detail.passing_rows:
        rows = [_case_row(case) for case in calm[: detail.passing_rows]]
        body = paragraphs(table(header, rows), more(len(calm) - len(rows), "case"))
        parts.append(folded(wording.plural(len(calm), "passing case"), body))
    return paragraphs(*parts)


def open_then_folded(header: list[str], rows: list[list[str]], max_rows: int, noun: str) -> str:
    if not rows:
        return ""
    first, rest = rows[:OPEN_ROWS], rows[OPEN_ROWS:max_rows]
    hidden = folded(wording.plural(len(rest), f"more {noun}"), table(header, rest)) if rest else ""
    return paragraphs(table(header, first), hidden, more(len(rows) - len(first) - len(rest), noun))


def _case_row(case: CaseResult) -> list[str]:
    icon = _ICONS.get(case.outcome, "")
    if case.is_red:
        icon = "⛔" if case.blocks else "❌"
    notes = wording.remarks(case)
    run = wording.failing_example(case)
    if run and case.outcome != "fixed":
        names = [
            code(name, 60) for name, _ in wording.failed_checks(case, run)[: 1 if case.lost_check else 3]
        ]
        notes = f"Fails {' and '.join(names)}. {notes}".strip()
    name = code(case.id) + (f" {prose(case.group, 40)}" if case.group else "")
    outcome = f"{icon}\u00a0{wording.outcome_word(case)}".strip()
    return [name, wording.counts(case.baseline), wording.counts(case.candidate), outcome, notes]
