"""How much of each part a comment shows. Over GitHub's size limit, the least useful parts go first."""

from dataclasses import dataclass

from prompttest.core.text import plural


@dataclass(frozen=True)
class Detail:
    # Passing answers, side by side.
    samples: int = 3
    passing_rows: int = 2_000
    defect_reports: bool = True
    # Failing cases with their answers.
    examples: int = 25
    characters: int = 2_000
    rows: int = 500
    findings: int = 200
    suites: int = 200


LEVELS = (
    Detail(),
    Detail(samples=0, passing_rows=200),
    Detail(samples=0, passing_rows=0, examples=12, rows=200),
    Detail(0, 0, False, examples=8, characters=800, rows=100, findings=100),
    Detail(0, 0, False, examples=3, characters=400, rows=30, findings=60, suites=30),
    Detail(0, 0, False, examples=1, characters=200, rows=8, findings=20, suites=8),
    Detail(0, 0, False, examples=1, characters=100, rows=3, findings=8, suites=1),
)


def more(hidden: int, noun: str) -> str:
    return f"… and {plural(hidden, f'more {noun}')}." if hidden > 0 else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
