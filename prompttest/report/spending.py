"""What a command paid for, in one short sentence."""

from prompttest.core.text import plural
from prompttest.core.transcript import sum_if_known
from prompttest.models.cost import Usage
from prompttest.report.wording import money


def spent_text(usage: Usage) -> str:
    """Says what the command paid for, the judge's calls included."""
    model, judge = usage.model, usage.judge
    text = plural(model.calls + judge.calls, "call")
    if model.cached + judge.cached:
        text += f" and {model.cached + judge.cached:,} from the cache"
    return f"{text}, {money(sum_if_known([model.cost_usd, judge.cost_usd]))}."
