"""A comparison of models as a page, with a chart of quality against cost."""

import math
from dataclasses import dataclass

from prompttest.explain.compare import ModelComparison, ModelScore
from prompttest.report import compare
from prompttest.report.html import render_page
from prompttest.report.spending import spent_text
from prompttest.stats.significance import wilson_interval

MAX_STEPS = 4
MAX_CASES_SHOWN = 200
# The size of a point: in pixels, and as a percentage of a narrow chart.
POINT_PIXELS = 22
POINT_PERCENT = 6


@dataclass(frozen=True)
class Point:
    """Places are percentages of the chart's width and height, so that its text keeps its size."""

    # The model's row in the table, counted from 1.
    number: int
    x: float
    y: float
    # The ends of the 95% interval.
    top: float
    bottom: float
    # In pixels. A point that would hide another stands beside it.
    shift: int


@dataclass(frozen=True)
class Chart:
    x_title: str
    # Each with its place and its text.
    x_ticks: list[tuple[float, str]]
    points: list[Point]


def render_compare_html(comparison: ModelComparison) -> str:
    return render_page(
        "compare.html",
        styles=["compare.css"],
        comparison=comparison,
        words=compare,
        chart=None if comparison.has_only_scores else _chart(comparison.models),
        max_cases=MAX_CASES_SHOWN,
        spent=spent_text(comparison.usage),
    )


def _chart(scores: list[ModelScore]) -> Chart | None:
    """Draws against cost, or against time where fewer than two models have a price."""
    costs, seconds = {}, {}
    for index, score in enumerate(scores):
        if score.complete and score.per_run:
            seconds[index] = score.per_run.seconds
            if score.per_run.cost_usd is not None:
                costs[index] = score.per_run.cost_usd * compare.RUNS_PRICED
    if len(costs) > 1:
        return _plot(scores, costs, f"Cost of {compare.RUNS_PRICED:,} runs", "${:g}")
    # A cached time was measured on another day, and says nothing beside a fresh one.
    if seconds and not any(score.per_run and score.per_run.cached for score in scores):
        return _plot(scores, seconds, "Median time, since costs cannot be compared", "{:g} s")
    return None


def _plot(scores: list[ModelScore], values: dict[int, float], title: str, tick_format: str) -> Chart:
    largest = max(values.values()) or 1
    step = _round_up(largest / MAX_STEPS)
    steps = math.ceil(largest / step)
    ticks = [(100 * number / steps, tick_format.format(number * step)) for number in range(steps + 1)]
    points: list[Point] = []
    for index, value in values.items():
        score = scores[index]
        low, high = wilson_interval(score.passing, score.complete)
        x = round(100 * value / (steps * step), 2)
        y = _height(score.passing / score.complete)
        hidden = sum(max(abs(each.x - x), abs(each.y - y)) < POINT_PERCENT for each in points)
        shift = hidden * POINT_PIXELS * (1 if x < 50 else -1)
        points.append(Point(index + 1, x, y, _height(high), _height(low), shift))
    return Chart(title, ticks, points)


def _height(share: float) -> float:
    return round(100 * (1 - share), 2)


def _round_up(value: float) -> float:
    """Gives the next of 1, 2, 5, 10, 20 and so on, at any scale."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)
