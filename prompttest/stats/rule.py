"""A suite's `pass_rule`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Rule:
    runs: int = 5
    required: int = 4
    follow_up: int = 40
    alpha: float = 0.05
    decide_by: Literal["both", "cases", "checks"] = "both"

    def needed(self, critical: bool) -> int:
        return self.runs if critical else self.required
