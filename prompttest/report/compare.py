"""A comparison of models or prompts in words and tables, for the terminal and as markdown."""

from collections.abc import Iterator

from prompttest.core.nodes import show
from prompttest.core.text import clip, plural, some
from prompttest.explain.compare import CaseScore, Difference, Mean, ModelComparison, ModelScore
from prompttest.report import gfm
from prompttest.report.measures import FEWEST_CASES
from prompttest.report.spending import money, spent_text
from prompttest.report.terminal import Styled, grid

MAX_CASES_LISTED = 30
RUNS_PRICED = 1_000
COLUMNS = [
    "Cases passed",
    "Lost",
    "Won",
    f"Cost of {RUNS_PRICED:,} runs",
    "Median time",
    "95th percentile",
]
LABEL_COLUMNS = ["Accuracy", "Precision", "Recall", "F1"]
NOTHING = "–"


def noun(comparison: ModelComparison) -> str:
    """What is being compared."""
    own, *others = comparison.models
    return "prompt" if all(other.prompt != own.prompt for other in others) else "model"


def header(comparison: ModelComparison, columns: list[str]) -> list[str]:
    return [noun(comparison).capitalize(), *columns]


def names(comparison: ModelComparison) -> list[str]:
    """Names each by its model or its prompt, and by its parameters where only they tell two apart."""
    if noun(comparison) == "prompt":
        return [score.prompt for score in comparison.models]
    own_prompt = comparison.models[0].prompt
    plain = [score.model if score.prompt == own_prompt else score.prompt for score in comparison.models]
    return [
        f"{name} {clip(show(score.params), 80)}" if plain.count(name) > 1 else name
        for name, score in zip(plain, comparison.models, strict=True)
    ]


def _named(comparison: ModelComparison) -> list[tuple[str, ModelScore]]:
    return list(zip(names(comparison), comparison.models, strict=True))


def scope_text(comparison: ModelComparison) -> str:
    cases = plural(len(comparison.models[0].cases), "case")
    runs = plural(comparison.runs, "run")
    return f"{cases}, {runs} each. Lost and won are against the first {noun(comparison)}."


def rows(comparison: ModelComparison) -> list[list[str]]:
    table = []
    for name, score in _named(comparison):
        passed = f"{score.passing:,} of {score.complete:,}" if score.complete else NOTHING
        flips = [f"{len(score.lost):,}", f"{len(score.won):,}"] if score.quality else [NOTHING] * 2
        table.append([name, passed, *flips, *_measures(score)])
    return table


def _measures(score: ModelScore) -> list[str]:
    run = score.per_run
    if run is None:
        return [NOTHING] * 3
    cost = "unknown" if run.cost_usd is None else money(run.cost_usd * RUNS_PRICED)
    return [cost, f"{run.seconds:.2f} s", f"{run.seconds_p95:.2f} s"]


def label_rows(comparison: ModelComparison) -> list[list[str]]:
    table = []
    for name, score in _named(comparison):
        if score.labels:
            shares = (score.labels.accuracy, score.labels.precision, score.labels.recall, score.labels.f1)
            table.append([name, *(f"{share:.1%}" for share in shares)])
    return table


def score_names(comparison: ModelComparison) -> list[str]:
    return list(dict.fromkeys(mean.name for score in comparison.models for mean in score.scores))


def score_rows(comparison: ModelComparison) -> list[list[str]]:
    """Each one's mean for each of the suite's scores."""
    table = []
    for name, score in _named(comparison):
        means = {each.name: f"{each.mean:.2f}" for each in score.scores}
        if means:
            table.append([name, *(means.get(each, NOTHING) for each in score_names(comparison))])
    return table


def changed_cases(comparison: ModelComparison) -> list[tuple[CaseScore, ...]]:
    """Gives every model's score for each case that some model lost or won, the lost ones first."""
    lost = {case_id for score in comparison.models for case_id in score.lost}
    won = {case_id for score in comparison.models for case_id in score.won}
    by_case = list(zip(*(score.cases for score in comparison.models), strict=True))
    return [scores for ids in (lost, won) for scores in by_case if scores[0].id in ids]


def case_mark(own: CaseScore, score: CaseScore) -> str:
    if score.passes is None:
        return "missing"
    if score.passes == own.passes:
        return str(score.tally)
    return f"{score.tally} {'won' if score.passes else 'lost'}"


def flips_text(comparison: ModelComparison, scores: tuple[CaseScore, ...]) -> str:
    """Names the models that lost or won a case."""
    own = scores[0]
    flipped = [
        name
        for name, score in zip(names(comparison), scores, strict=True)
        if score.passes not in (None, own.passes)
    ]
    return f"{'lost' if own.passes else 'won'} by {', '.join(flipped)}"


def _case_rows(comparison: ModelComparison) -> tuple[list[list[str]], str]:
    """Gives the first rows, and a line for those left out."""
    changed = changed_cases(comparison)
    table = [
        [scores[0].id, *(case_mark(scores[0], score) for score in scores)]
        for scores in changed[:MAX_CASES_LISTED]
    ]
    rest = len(changed) - len(table)
    return table, f"And {rest:,} more, which the JSON lists." if rest else ""


def conclusions(comparison: ModelComparison) -> list[tuple[str, str, str | None]]:
    """Gives each other model's name, how it compares, and the colour for that."""
    found = []
    (own_name, _), *others = _named(comparison)
    for name, score in others:
        colour = None
        if score.clear_changes:
            colour = "green" if min(score.clear_changes) > 0 else "red"
        all_answer = comparison.has_only_scores and score.quality and not score.quality.change
        sentences = [
            "" if all_answer else _quality_text(score.quality, score.complete, own_name),
            *map(_mean_text, score.scores),
            _ratio_text(score.cost, "Cost"),
            _ratio_text(score.latency, "Time"),
        ]
        found.append((name, " ".join(filter(None, sentences)), colour))
    return found


def advice(comparison: ModelComparison) -> str:
    """Says which model to choose: a clearly better one, or else a cheaper one that is not clearly worse."""
    (own_name, own), *others = _named(comparison)
    if any(score.missing_runs for score in comparison.models):
        return "Some runs are missing. Remove the cause and run again before you choose."
    better, cheaper = [], []
    for name, score in others:
        if changes := score.clear_changes:
            if min(changes) > 0:
                better.append((len(changes), changes, name))
        elif score.cost and score.cost.is_clear and score.cost.change < 0:
            cheaper.append((score.cost.change, name, score.passing))
    if better:
        return f"For quality, choose {max(better)[-1]}: it is clearly better than {own_name}."
    if cheaper:
        change, name, passing = min(cheaper)
        return (
            f"To save money, consider {name}: it costs {-change:.0%} less than {own_name}, "
            f"and passes {plural(passing, 'case')} against {own.passing:,}, which is no clear difference."
        )
    return f"Keep {own_name}: no other {noun(comparison)} was shown to be better, or as good for less money."


def _quality_text(difference: Difference | None, cases: int, own_name: str) -> str:
    if difference is None:
        return "Not compared: no case has all its runs on both models."
    if not difference.change:
        return f"As many runs pass as with {own_name}."
    direction = "higher" if difference.change > 0 else "lower"
    points = abs(difference.change) * 100
    size = f"share of runs that pass is {points:.1f} points {direction} than with {own_name}"
    if difference.is_clear:
        return f"Clearly {'better' if difference.change > 0 else 'worse'}: the {size}."
    if cases < FEWEST_CASES:
        return f"The {size}, but there are too few cases to tell."
    return f"The {size}, which is within the noise."


def _mean_text(mean: Mean) -> str:
    if mean.difference is None:
        return ""
    change = mean.difference.change
    if abs(change) < 0.005:
        return f"The score {mean.name} is about the same."
    size = f"score {mean.name} is {abs(change):.2f} {'higher' if change > 0 else 'lower'}"
    if mean.difference.is_clear:
        return f"Clearly {'better' if change > 0 else 'worse'}: the {size}."
    return f"The {size}, within {'its tolerance' if abs(change) <= mean.tolerance else 'the noise'}."


def _ratio_text(difference: Difference | None, measure: str) -> str:
    if difference is None:
        return ""
    if abs(difference.change) < 0.005:
        return f"{measure} is about the same."
    if difference.change >= 1:
        size = f"{1 + difference.change:.1f} times as high"
    else:
        size = f"{abs(difference.change):.0%} {'higher' if difference.change > 0 else 'lower'}"
    return f"{measure} is {size}{'' if difference.is_clear else ', within the noise'}."


def notes(comparison: ModelComparison) -> list[str]:
    """Says what a reader must know before trusting the figures."""
    found = [note for name, score in _named(comparison) for note in _model_notes(name, score)]
    if any(score.quality and not score.clear_changes for score in comparison.models):
        found.append("Where no difference is clear, more cases could still show one.")
    if any(score.per_run and score.per_run.cached for score in comparison.models):
        found.append(
            "Some answers came from the cache, with their earlier times. To compare times, add --no-cache."
        )
    if comparison.held_out_skipped:
        found.append(f"{plural(comparison.held_out_skipped, 'held-out case')} did not run.")
    return found


def _model_notes(name: str, score: ModelScore) -> Iterator[str]:
    if score.missing_runs:
        cause = f": {clip(score.error, 300)}" if score.error else "."
        yield f"{name} is missing {plural(score.missing_runs, 'run')}, whose cases are left out{cause}"
    if score.unusable_runs:
        yield f"{name} failed {plural(score.unusable_runs, 'run')} with a cut-off, refused or empty answer."
    if score.is_judge:
        yield f"{name} is also the judge, and may favour its own answers. To use it, choose another judge."
    if score.is_alias:
        served = f", answered by {some(score.served_models)}" if score.served_models else ""
        yield f"{name} is an alias{served}. In a suite, pin it or add allow_alias: true."
    if score.params_left_out:
        yield f"{name} was not sent these parameters, which do not carry over: {some(score.params_left_out)}."


def render_terminal(comparison: ModelComparison) -> Iterator[Styled]:
    """The conclusions come last, where a terminal leaves the eye."""
    yield f"{comparison.suite}: {scope_text(comparison)}\n", "cyan"
    cases, rest = _case_rows(comparison)
    if cases:
        yield f"{grid(['Case', *names(comparison)], cases)}\n{rest}".rstrip() + "\n", None
    if label_rows(comparison):
        yield grid(header(comparison, LABEL_COLUMNS), label_rows(comparison)) + "\n", None
    if score_rows(comparison):
        yield grid(header(comparison, score_names(comparison)), score_rows(comparison)) + "\n", None
    yield grid(header(comparison, COLUMNS), rows(comparison)) + "\n", None
    for note in notes(comparison):
        yield note, "yellow"
    yield spent_text(comparison.usage) + "\n", None
    for name, text, colour in conclusions(comparison):
        yield f"{name}: {text}", colour
    yield f"\n{advice(comparison)}", "cyan"


def render_markdown(comparison: ModelComparison) -> str:
    score_titles = [gfm.cell(gfm.code(name)) for name in score_names(comparison)]
    blocks = [
        f"## {noun(comparison).capitalize()}s for {gfm.code(comparison.suite)}",
        gfm.prose(advice(comparison)),
        "\n".join(f"- {gfm.code(name)}: {gfm.prose(text)}" for name, text, _ in conclusions(comparison)),
        _markdown_table(header(comparison, score_titles), score_rows(comparison)),
        _markdown_table(header(comparison, COLUMNS), rows(comparison)),
        scope_text(comparison),
        _markdown_table(header(comparison, LABEL_COLUMNS), label_rows(comparison)),
        "\n".join(f"- {gfm.prose(note)}" for note in notes(comparison)),
    ]
    cases, rest = _case_rows(comparison)
    if cases:
        titles = ["Case", *(gfm.cell(gfm.code(name)) for name in names(comparison))]
        blocks.append(
            gfm.folded("Cases lost and won", f"{_markdown_table(titles, cases)}\n\n{rest}".rstrip())
        )
    blocks.append(spent_text(comparison.usage))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(titles: list[str], table: list[list[str]]) -> str:
    """Only the first cell of a row is the user's text."""
    if not table:
        return ""
    return gfm.table(titles, [[gfm.code(first), *others] for first, *others in table])
