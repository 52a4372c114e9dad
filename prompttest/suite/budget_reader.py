"""Reads a suite's `budget`."""

import re

from prompttest.core.nodes import Node, as_fields, as_text, error_at

KEYS = ("budget",)
BUDGET_KEYS = ("cost", "latency")


def read_budget(node: Node | None) -> dict[str, float]:
    """Gives the rise that each measure may have, as a share: 0.2 for +20%."""
    if node is None:
        return {}
    budget = {}
    for measure, value in as_fields(node, "budget", BUDGET_KEYS).items():
        match = re.fullmatch(r"\+? ?(\d{1,6}(?:[.,]\d{1,2})?)\s?%", as_text(value, measure).strip())
        if not match:
            raise error_at(value, f'"{value}" is no rise in percent', f"write it as in {measure}: +20%")
        budget[str(measure)] = float(match[1].replace(",", ".")) / 100
    return budget
