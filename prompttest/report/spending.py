"""What a command paid for."""

from prompttest.core.text import plural
from prompttest.core.transcript import sum_if_known
from prompttest.models.cost import Spend, Usage


def spent_text(usage: Usage) -> str:
    """Says what the command paid for, the judge's calls included."""
    model, judge = usage.model, usage.judge
    text = plural(model.calls + judge.calls, "call")
    if model.cached + judge.cached:
        text += f" and {model.cached + judge.cached:,} from the cache"
    return f"{text}, {money(sum_if_known([model.cost_usd, judge.cost_usd]))}."


def money(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    if dollars >= 0.1 or not dollars:
        return f"${dollars:,.2f}"
    return f"${dollars:.3f}" if dollars >= 0.01 else f"${max(dollars, 0.0001):.4f}"


def usage_text(usage: Usage) -> str:
    def part(name: str, spend: Spend) -> str:
        cached = f" and {spend.cached:,} from the cache" if spend.cached else ""
        tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"
        return f"{name}: {plural(spend.calls, 'call')}{cached}, {tokens}, {money(spend.cost_usd)}."

    return " ".join(
        [part("Model", usage.model), *([part("Judge", usage.judge)] if usage.judge != Spend() else [])]
    )
