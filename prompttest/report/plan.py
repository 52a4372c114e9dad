"""What `prompttest plan` prints: calls, cost and power."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prompttest.core.text import plural
from prompttest.explain import blame
from prompttest.gate.comparison import Comparison
from prompttest.gate.estimate import ANSWER_TOKENS, Estimate, estimate
from prompttest.gate.plan import Plan
from prompttest.models.cost import total
from prompttest.models.settings import Settings
from prompttest.report.scores import scale_text
from prompttest.report.spending import money
from prompttest.report.terminal import MAX_ROWS, Styled, grid
from prompttest.run.suites import recorded_runs
from prompttest.stats import power
from prompttest.stats.scores import visible_fall

MAX_SUITES_IN_FULL = 3
# The standard deviation of a case's runs, as a share of the scale. A judge that rates one answer again
# varies by about the first, and a check that four answers in five pass by the second.
SPREADS = {"If runs vary a little": 1 / 8, "If they vary a lot": 2 / 5}


def estimate_text(model: Estimate, judge: Estimate) -> str:
    def part(name: str, each: Estimate, qualifier: str = "") -> str:
        cost = money(None) if each.cost_usd is None else f"about {money(each.cost_usd)}"
        return (
            f"{name}: {qualifier}{plural(each.calls, 'call')}, about {each.input_tokens:,} tokens in, {cost}."
        )

    lines = [part("Model", model), *([part("Judge", judge, "at most ")] if judge.calls else [])]
    return "\n".join([*lines, f"This assumes {ANSWER_TOKENS}-token answers and an empty cache."])


def render_plan(plan: Plan, failure_rates: Sequence[float], as_if_changed: bool = False) -> Iterator[Styled]:
    """`as_if_changed` is for suites whose two sides are the same today: it counts each side's calls."""
    estimates = [_first_runs(comparison, as_if_changed) for comparison in plan.comparisons]
    if len(plan.comparisons) <= MAX_SUITES_IN_FULL:
        for comparison, (model, judge) in zip(plan.comparisons, estimates, strict=True):
            yield from _suite(comparison, model, judge, failure_rates)
    else:
        yield _overview(plan.comparisons, estimates), None
        yield "For what one suite could detect, name it: prompttest plan SUITE\n", None
    if len(estimates) > 1:
        yield f"The first runs of all {len(estimates):,} suites", "cyan"
        models, judges = zip(*estimates, strict=True)
        yield estimate_text(_sum(models), _sum(judges)) + "\n", None
    findings = [
        *(finding for comparison in plan.comparisons for finding in comparison.findings),
        *plan.findings,
    ]
    if findings:
        yield "Whatever the answers, the gate will not pass this change:", "yellow"
        yield from ((f"  - {finding.detail}", None) for finding in findings)
    elif not plan.comparisons:
        yield "No suite is affected.", None


def _first_runs(comparison: Comparison, as_if_changed: bool) -> tuple[Estimate, Estimate]:
    # A case's accepted form often asks for the same as its new one, and that is paid for once.
    work = {
        (pair.case.id, pair.case.script.id, pair.case.criteria, request.key): (pair.case, request)
        for pair in comparison.all_pairs
        for request in pair.requests
    }
    return estimate(
        work.values(), comparison.suite.judge, comparison.suite.rule.runs * (2 if as_if_changed else 1)
    )


def _sum(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(
        calls=sum(each.calls for each in estimates),
        input_tokens=sum(each.input_tokens for each in estimates),
        cost_usd=total(each.cost_usd for each in estimates),
    )


def _overview(comparisons: Sequence[Comparison], estimates: Sequence[tuple[Estimate, Estimate]]) -> str:
    rows = []
    for comparison, model_and_judge in zip(comparisons, estimates, strict=True):
        suite, both = comparison.suite, _sum(model_and_judge)
        cases, calls = f"{len(comparison.pairs):,}", f"{both.calls:,}"
        rows.append([suite.name, cases, suite.rule.runs, calls, money(both.cost_usd)])
    return grid(["Suite", "Cases", "Runs", "Calls", "Cost"], rows) + "\n"


def _suite(
    comparison: Comparison, model: Estimate, judge: Estimate, failure_rates: Sequence[float]
) -> Iterator[Styled]:
    name, rule = comparison.suite.name, comparison.suite.rule
    if comparison.suite.has_team_tests:
        yield f"{name}: your own tests, {plural(rule.runs, 'run')} on each version", "cyan"
        yield f"Their calls are not known in advance. prompttest try {name} says what one run costs.", None
        yield "Where the versions send the same request, they share its answer.\n", None
        return
    yield f"{name}: {plural(len(comparison.pairs), 'case')}, {plural(rule.runs, 'run')} each", "cyan"
    yield estimate_text(model, judge), None
    if rule.follow_up:
        yield "Follow-ups add a few calls on a steady suite, and 20 or more for each case that falls.", None
    blame_calls = blame.max_calls_for(model.calls + judge.calls)
    yield f"On a regression, blame may add up to {blame_calls:,} calls.", None
    yield _record_text(comparison) + "\n", None
    yield from _score_power(comparison)
    if not comparison.suite.has_only_scores:
        yield from _power(comparison, failure_rates)


def _score_power(comparison: Comparison) -> Iterator[Styled]:
    suite, cases = comparison.suite, len(comparison.pairs)
    if not suite.scores or not cases:
        return
    rows = []
    for score in suite.scores:
        span = score.scale[1] - score.scale[0]
        falls = [visible_fall(cases, span * share, score.tolerance, suite.rule) for share in SPREADS.values()]
        texts = [f"{fall:.2f}" if fall < span else "too few cases" for fall in falls]
        rows.append([score.name, scale_text(score.scale), f"{score.tolerance:g}", *texts])
    yield f"The smallest fall of a score's mean that is found {power.POWER:.0%} of the time:", None
    yield grid(["Score", "Scale", "Tolerance", *SPREADS], rows) + "\n", None


def _record_text(comparison: Comparison) -> str:
    runs = recorded_runs(comparison, Settings.max_calls)
    model, judge = estimate(
        [(pair.case, pair.candidate) for pair in comparison.pairs], comparison.suite.judge, runs
    )
    cost = total([model.cost_usd, judge.cost_usd])
    price = money(None) if cost is None else f"about {money(cost)}"
    return (
        "With the action's input tag: true, the record for drift checks takes "
        f"{plural(runs, 'run')} of each case: "
        f"{plural(model.calls + judge.calls, 'call')}, {price}."
    )


def _power(comparison: Comparison, failure_rates: Sequence[float]) -> Iterator[Styled]:
    rule, cases = comparison.suite.rule, [pair.case for pair in comparison.pairs]
    uses = Counter(check.name for case in cases for check in case.checks)
    # Without fresh runs to settle a doubt, Holm's correction shares the level among the checks.
    tests = sum(
        power.failing_cases_needed(count, rule.runs, rule.alpha) is not None for count in uses.values()
    )
    alpha = rule.alpha if rule.follow_up else rule.alpha / max(1, tests)
    # With repeats, the truth lies between these two.
    columns = (
        {f"at random over {rule.runs} runs": rule.runs, "in the same cases each run": 1}
        if rule.runs > 1
        else {"": 1}
    )

    def smallest(count: int, runs: int) -> str:
        rate = power.smallest_detectable(count, runs, alpha)
        return f"{rate:.1%}" if rate else "too few cases"

    if tests:
        yield f"The smallest fall from a steady baseline that is found {power.POWER:.0%} of the time:", None
        header = ["Check", "Cases", *(f"Failing {column}".strip() for column in columns)]
        rows = [
            [name, count, *(smallest(count, runs) for runs in columns.values())]
            for name, count in uses.most_common(MAX_ROWS)
        ]
        yield grid(header, rows) + "\n", None
    else:
        yield "No check has enough cases to show that it slips in a few answers.\n", None

    def needed(rate: float, runs: int) -> str:
        chance = power.chance_to_detect(len(cases), runs, rule.alpha, rate) if cases else 0
        return f"{power.cases_needed(runs, rule.alpha, rate):,} cases (found now: {chance:.0%})"

    yield (
        f"How many cases it takes to find a check's failures {power.POWER:.0%} of the time, "
        f"and how often they are found now, with {plural(len(cases), 'case')}:",
        None,
    )
    rows = [
        [f"{rate * 100:g}%", *(needed(rate, runs) for runs in columns.values())] for rate in failure_rates
    ]
    yield (
        grid(["Failure rate", *(f"Failing {column}" if column else "Cases" for column in columns)], rows)
        + "\n",
        None,
    )
    known = comparison.suite.known_failures.ids
    if critical := sum(case.critical and case.id not in known for case in cases):
        chance = power.chance_of_critical_failure(critical, rule.runs)
        yield (
            f"With {plural(critical, 'critical case')} passing {power.STEADY_RATE:.0%} of the time, "
            f"{chance:.1%} of all runs would be red by chance. "
            "One that is listed under known_failures is red only where it is shown to be worse.\n",
            None,
        )
