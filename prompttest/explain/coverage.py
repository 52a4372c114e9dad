"""Takes the prompt's instructions out one at a time, and sees whether any case notices."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from prompttest import placeholders
from prompttest.errors import InputError, ServiceError
from prompttest.explain import noticing
from prompttest.explain.pieces import Piece, cut, join, splice
from prompttest.gate.follow_up import Draw
from prompttest.gate.runner import Batch
from prompttest.gate.runs import tally_of
from prompttest.gate.session import Session, in_parallel
from prompttest.models.cost import Usage
from prompttest.models.types import Request
from prompttest.stats.tally import Tally
from prompttest.suite.types import Case, Suite

SCHEMA = 1
# Headings, role markers, tags and bare template syntax give the prompt its shape, and instruct nothing.
_STRUCTURE = re.compile(
    r"#+ .*|(system|user|assistant):|</?\w+>|\{[%{].*[%}]\}|[\W\d_]*", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class Instruction:
    path: str
    line: int
    text: str
    kind: Literal["instruction", "example"]
    # None where runs are missing, or the budget ran out.
    covered: bool | None
    cases: list[str]


@dataclass(frozen=True)
class SuiteCoverage:
    name: str
    # Cases that mostly fail with the whole prompt, and so can notice nothing.
    failing_cases: list[str]
    instructions: list[Instruction]


@dataclass(frozen=True, kw_only=True)
class Coverage:
    schema: int = SCHEMA
    usage: Usage
    suites: list[SuiteCoverage]


class Ablation:
    """One suite's prompt, once without each of its instructions."""

    def __init__(self, suite: Suite, with_held_out: bool) -> None:
        self.suite = suite
        self.cases = [case for case in suite.cases if with_held_out or not case.held_out]
        self.whole = [suite.configuration.request(case.turns, case.variables) for case in self.cases]

    @cached_property
    def variants(self) -> list[tuple[Piece, list[Request]]]:
        configuration, found = self.suite.configuration, []
        pieces = cut(configuration.prompt)
        for index, piece in enumerate(pieces):
            if piece.kind == "example" or not _STRUCTURE.fullmatch(
                placeholders.PLACEHOLDER.sub("", piece.text)
            ):
                without = replace(
                    configuration, prompt=join(configuration.prompt, splice(pieces, index, index + 1))
                )
                try:
                    requests = [without.request(case.turns, case.variables) for case in self.cases]
                except InputError:
                    continue
                if all(
                    any(message["role"] == "user" for message in request.messages) for request in requests
                ):
                    found.append((piece, requests))
        return found

    def runs_of_each_case(self) -> int:
        """Before any fall is confirmed, and if no instruction stops early."""
        return noticing.REFERENCE_RUNS + noticing.WAVES * len(self.variants)

    @property
    def calls(self) -> int:
        return self.runs_of_each_case() * sum(case.calls_per_run for case in self.cases)


def measure(ablations: list[Ablation], session: Session) -> Coverage:
    planned = sum(ablation.calls for ablation in ablations)
    session.prepare((ablation.suite for ablation in ablations), planned)
    spare_calls = (session.settings.max_calls - planned) // max(1, sum(len(a.variants) for a in ablations))
    suites = [_measure_suite(ablation, session, spare_calls) for ablation in ablations]
    return Coverage(usage=session.client.usage(), suites=suites)


def _measure_suite(ablation: Ablation, session: Session, spare_calls: int) -> SuiteCoverage:
    suite, cases = ablation.suite, ablation.cases
    runner = session.runner(suite)
    batches = [
        Batch(case, request, noticing.REFERENCE_RUNS)
        for case, request in zip(cases, ablation.whole, strict=True)
    ]
    answers = runner.run(batches)
    while runner.take_outdated():
        answers = runner.run(batches)
    if error := next((run.error for runs in answers for run in runs if run.error), None):
        raise ServiceError(error)
    reference = dict(enumerate(map(tally_of, answers)))

    def examine(variant: tuple[Piece, list[Request]]) -> Instruction:
        piece, requests = variant

        def sample(series: str, draws: list[Draw]) -> list[Tally]:
            sides = {"baseline": ablation.whole, "candidate": requests}
            wanted = [
                Batch(cases[d.index], sides[d.side][d.index], d.count, d.start, series=series) for d in draws
            ]
            return [tally_of(runs) for runs in session.runner(suite).run(wanted)]

        reached = {
            index: tally
            for index, tally in reference.items()
            if requests[index].key != ablation.whole[index].key
        }
        budget = spare_calls // _most_calls_per_run(cases)
        found = noticing.cases_that_notice(reached, partial(sample, ""), partial(sample, "coverage"), budget)
        kind: Literal["instruction", "example"] = "example" if piece.kind == "example" else "instruction"
        covered = None if found is None else bool(found)
        return Instruction(
            piece.path, piece.line, piece.text, kind, covered, [cases[i].id for i in found or []]
        )

    usable = set(noticing.usable(reference))
    failing = [case.id for index, case in enumerate(cases) if index not in usable]
    return SuiteCoverage(suite.name, failing, in_parallel(examine, ablation.variants))


def _most_calls_per_run(cases: list[Case]) -> int:
    return max((case.calls_per_run for case in cases), default=1)
