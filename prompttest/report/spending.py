"""What a command paid for."""

from prompttest.core.text import plural
from prompttest.core.transcript import sum_if_known
from prompttest.models.cost import Spend, Usage


def spent_text(usage: Usage) -> str:
    """Says what the command paid for, the judge's and the simulator's calls included."""
    spends = (usage.model, usage.judge, usage.simulator)
    text = plural(sum(spend.calls for spend in spends), "call")
    if cached := sum(spend.cached for spend in spends):
        text += f" and {cached:,} from the cache"
    return f"{text}, {money(sum_if_known(spend.cost_usd for spend in spends))}."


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

    helpers = {"Judge": usage.judge, "Simulator": usage.simulator}
    used = [part(name, spend) for name, spend in helpers.items() if spend != Spend()]
    return " ".join([part("Model", usage.model), *used])
