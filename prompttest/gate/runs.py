"""One run of one case, with its checks applied."""

from dataclasses import dataclass, field

from prompttest.checks.check import Judgement
from prompttest.models.types import ToolCall
from prompttest.stats.tally import Tally


@dataclass(frozen=True, slots=True)
class Run:
    """One answer with its checks. With an `error` there is nothing to score, and `passed` is None."""

    passed: bool | None
    text: str = ""
    # The reason, by the name of each check that failed.
    failures: dict[str, str] = field(default_factory=dict)
    # By criterion.
    judgements: dict[str, Judgement] = field(default_factory=dict)
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float = 0.0
    served_model: str | None = None
    # Why no check could look at the answer: it was cut off, filtered, refused or empty.
    defect: str | None = None
    error: str | None = None
    # Asking again can never help.
    permanent: bool = False
    # The answer arrived, and the error is that of a check's own code.
    check_crashed: bool = False


def tally_of(runs: list[Run]) -> Tally:
    return Tally(sum(run.passed is True for run in runs), sum(run.passed is not None for run in runs))
