"""The answers to compare: paired by case, grouped by request, and sampled where they are many."""

import random
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from prompttest.checks.json_answer import parse_leniently
from prompttest.core.text import well_formed
from prompttest.gate.result import CaseResult, CaseSide, SuiteResult
from prompttest.gate.runs import Run
from prompttest.models.types import APPLICATIONS

# The size of the sample in which changes are looked for. They are then counted in all answers.
MAX_UNITS = 1_000
MAX_SAMPLED_PAIRS = 1_200
MAX_SAMPLED_BYTES = 1_200_000
# Only the start and the end of a longer answer are searched for words.
MAX_SEARCHED_CHARACTERS = 6_000


class ComparedAnswer:
    """One run's answer, in the forms that traits look at. Each form is made on first use."""

    def __init__(self, run: Run, case: CaseResult) -> None:
        self.run, self.case = run, case

    @cached_property
    def text(self) -> str:
        return unicodedata.normalize("NFC", self.run.text)

    @cached_property
    def word_count(self) -> int:
        return len(self.text.split())

    @cached_property
    def json(self) -> dict[str, Any] | list[Any] | None:
        """The object or array that the answer is, in a code fence or not."""
        if self.text.lstrip().startswith(("{", "[", "```")):
            with suppress(ValueError):
                value = parse_leniently(self.text)
                if isinstance(value, dict | list):
                    return value
        return None

    @cached_property
    def prose(self) -> str:
        """What a person reads: the text, or the strings in its JSON."""
        if self.json is None:
            return self.text
        return well_formed("\n".join(strings_in(self.json)))

    @cached_property
    def lowered(self) -> str:
        """The prose in lower case, character for character."""
        return lower(self.prose)

    @property
    def searched(self) -> str:
        half = MAX_SEARCHED_CHARACTERS // 2
        if len(self.lowered) <= MAX_SEARCHED_CHARACTERS:
            return self.lowered
        return f"{self.lowered[:half]}\n{self.lowered[-half:]}"


@dataclass(frozen=True)
class Paired:
    """As many answers of the baseline as of the candidate, to one case."""

    case: CaseResult
    baseline: list[ComparedAnswer]
    candidate: list[ComparedAnswer]


@dataclass(frozen=True)
class PairedAnswers:
    """All that is compared. Both versions have equally many answers."""

    cases: list[Paired]
    # Nothing is known about these cases, not even the names of their variables.
    has_held_out: bool

    @cached_property
    def baseline(self) -> list[ComparedAnswer]:
        return [answer for each in self.cases for answer in each.baseline]

    @cached_property
    def candidate(self) -> list[ComparedAnswer]:
        return [answer for each in self.cases for answer in each.candidate]


def lower(text: str) -> str:
    # The dotted capital I alone would turn into two characters, and shift every position after it.
    return text.replace("İ", "i").lower()


def pair_answers(result: SuiteResult) -> PairedAnswers:
    """Pairs the first runs of the cases that are not held out. A run without a partner is left out."""
    cases = []
    for case in result.cases:
        if case.held_out or case.baseline is None:
            continue
        before, after = _answered(case.baseline), _answered(case.candidate)
        count = min(len(before), len(after))
        if count:
            cases.append(Paired(case, _sorted(before[:count], case), _sorted(after[:count], case)))
    return PairedAnswers(cases, bool(result.skipped) or any(case.held_out for case in result.cases))


def sample_units(answers: PairedAnswers, result: SuiteResult) -> list[Paired]:
    """Draws the units of evidence: one case for each request, with as many of its runs as there is room for.

    No step depends on which version gave an answer, so the test by swapping stays exact.
    """
    chance = random.Random(0)
    units = [each for each in _independent(answers.cases, result) if _differs(each)]
    if len(units) > MAX_UNITS:
        units = chance.sample(units, MAX_UNITS)
    if not units:
        return []
    pair_bytes = sum(_size(each.baseline[0]) + _size(each.candidate[0]) for each in units) / len(units)
    pairs = min(MAX_SAMPLED_PAIRS, int(MAX_SAMPLED_BYTES / (pair_bytes + 1)))
    if len(units) > pairs:
        units = chance.sample(units, pairs)
    return [_with_fewer_runs(each, pairs // len(units), chance) for each in units]


def _answered(side: CaseSide) -> list[Run]:
    return [run for run in side.answers if run.error is None and (run.text or run.tool_calls or run.defect)]


def _sorted(runs: list[Run], case: CaseResult) -> list[ComparedAnswer]:
    """The order in which the answers arrived must not change the report."""
    return [ComparedAnswer(run, case) for run in sorted(runs, key=_content)]


def _content(run: Run) -> tuple[str, list[tuple[str, str]], str]:
    return run.text, [(call.name, call.arguments) for call in run.tool_calls], run.defect or ""


def _differs(paired: Paired) -> bool:
    pairs = zip(paired.baseline, paired.candidate, strict=True)
    return any(_content(before.run) != _content(after.run) for before, after in pairs)


def _independent(cases: list[Paired], result: SuiteResult) -> Iterator[Paired]:
    """Cases that send the same request to either version share its answers, so only the first one counts."""
    seen: dict[str, set[Hashable]] = defaultdict(set)
    for paired in cases:
        case = paired.case
        assert case.baseline and result.baseline
        requests = {
            "baseline": _request(case, case.baseline, result.baseline.model),
            "candidate": _request(case, case.candidate, result.candidate.model),
        }
        if not any(request in seen[version] for version, request in requests.items()):
            for version, request in requests.items():
                seen[version].add(request)
            yield paired


def _request(case: CaseResult, side: CaseSide, model: str) -> int:
    sent = [str(part) for message in side.messages for part in message.values()]
    # Cases that start alike have their own runs where their later turns or tool results differ.
    later = (message for run in side.answers for message in run.messages if message["role"] != "assistant")
    sent += sorted({f"{message['content']} {message.get('media')}" for message in later})
    if model.partition("/")[0] in APPLICATIONS:
        sent += map(str, case.variables.items())
    return hash(tuple(sent))


def _size(answer: ComparedAnswer) -> int:
    arguments = sum(len(call.arguments) for call in answer.run.tool_calls)
    return len(answer.run.text[:MAX_SEARCHED_CHARACTERS].encode()) + min(arguments, MAX_SEARCHED_CHARACTERS)


def _with_fewer_runs(paired: Paired, runs: int, chance: random.Random) -> Paired:
    if len(paired.baseline) <= runs:
        return paired
    before, after = chance.sample(paired.baseline, runs), chance.sample(paired.candidate, runs)
    return replace(paired, baseline=before, candidate=after)


def strings_in(value: Any) -> Iterator[str]:
    """Gives the strings of a JSON value, without its keys."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting.extend(reversed(value.values()))
        elif isinstance(value, list):
            waiting.extend(reversed(value))
