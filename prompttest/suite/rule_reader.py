"""Reads a suite's `pass_rule`."""

import math
from typing import Any

from prompttest.core import limits
from prompttest.core.nodes import Node, as_choice, as_count, as_fields, as_number
from prompttest.stats.rule import Rule

RULE_KEYS = ("runs", "required", "follow_up", "alpha", "decide_by")


def read_rule(node: Node | None) -> Rule:
    if node is None:
        return Rule()
    fields = as_fields(node, "pass_rule", RULE_KEYS)
    runs = as_count(fields["runs"], "runs", 1, limits.RUNS) if "runs" in fields else Rule.runs
    settings: dict[str, Any] = {"runs": runs, "required": math.ceil(runs * 4 / 5)}
    if "required" in fields:
        settings["required"] = as_count(fields["required"], "required", 1, runs)
    if "follow_up" in fields:
        settings["follow_up"] = as_count(fields["follow_up"], "follow_up", 0, limits.FOLLOW_UP_RUNS)
    if "alpha" in fields:
        settings["alpha"] = as_number(fields["alpha"], "alpha", 1e-6, 0.5)
    if "decide_by" in fields:
        settings["decide_by"] = as_choice(fields["decide_by"], "decide_by", ("both", "cases", "checks"))
    return Rule(**settings)
