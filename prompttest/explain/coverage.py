"""Takes the prompt's instructions out one at a time, and sees whether any case or score notices."""

import asyncio
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from prompttest.core import placeholders
from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.explain import ablation
from prompttest.explain.pieces import Piece, cut, descriptions_in, join, splice
from prompttest.explain.rewrites import find_sent_instructions
from prompttest.gate.case_runs import CallBudget, FreshRuns, failed_checks
from prompttest.gate.comparison import Comparison
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run, tally_of
from prompttest.gate.sent import traces_of
from prompttest.gate.session import Session
from prompttest.models.cost import Usage
from prompttest.prompts.prompt import TEXT, Part, Prompt
from prompttest.stats.rule import Tally
from prompttest.stats.sampling import CaseSample
from prompttest.stats.scores import ScoredCase, ScoreSample
from prompttest.suite.types import AnyRequest, Suite

SCHEMA = 1
# Of each case of an application. The second tells which words differ every time.
RUNS_TO_READ = 2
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
    # The scores that fall without it. They are looked at only where no case does.
    scores: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SuiteCoverage:
    name: str
    # Cases that mostly fail with the whole prompt, and so can notice nothing.
    failing_cases: list[str]
    instructions: list[Instruction]
    # Files of 0.1 have neither of these.
    model: str | None = None
    failing_runs: dict[str, Tally] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Coverage:
    schema: int = SCHEMA
    usage: Usage
    suites: list[SuiteCoverage]
    date: str | None = None
    # The commit that was checked out. The working tree may have differed from it.
    commit: str | None = None


def _instructs(text: str) -> bool:
    return not _STRUCTURE.fullmatch(placeholders.PLACEHOLDER.sub("", text))


def _without_each_instruction(prompt: Prompt) -> Iterator[tuple[Piece, Prompt]]:
    """Goes through the messages, and then through the descriptions of the tools and their parameters."""
    texts: list[tuple[list[Piece], Callable[[list[Piece]], Prompt]]] = [(cut(prompt), partial(join, prompt))]
    texts += [(each.pieces, each.rewritten) for each in descriptions_in(prompt) if each.text]
    for pieces, rewritten in texts:
        for index, piece in enumerate(pieces):
            if piece.kind == "example" or _instructs(piece.text):
                yield piece, rewritten(splice(pieces, index, index + 1))


class Variants:
    """One suite's requests, once without each instruction. For an application, see `find_instructions`."""

    def __init__(self, suite: Suite, with_held_out: bool) -> None:
        self._with_held_out = with_held_out
        self._take_cases(suite)
        # Each instruction, with a request for each case.
        self.without_each = self._without_each_in_prompt()
        application = suite.configuration.application
        self.must_run_first = bool(application and application.record and not application.is_endpoint)

    def _take_cases(self, suite: Suite) -> None:
        self.suite = suite
        self.cases = [case for case in suite.cases if self._with_held_out or not case.held_out]
        self.whole = [suite.configuration.request(case.turns, case.variables) for case in self.cases]

    async def add_sent_instructions(self, session: Session) -> None:
        """Runs the application, to see what it sends. Raises InputError or ServiceError."""
        self.must_run_first = False
        comparison = await session.with_cases(Comparison(self.suite))
        for finding in comparison.findings:
            if finding.kind == "missing":
                raise ServiceError(finding.detail)
        self._take_cases(comparison.suite)
        pairs = list(zip(self.cases, self.whole, strict=True))
        answers = await session.runner(self.suite).run([Batch(*pair, RUNS_TO_READ) for pair in pairs])
        _require_all(answers)
        version = list(zip(self.cases, answers, strict=True))
        if not self.without_each and not any(trace.prompts for runs in answers for trace in traces_of(runs)):
            remedy = "let it take the address from a variable such as OPENAI_BASE_URL, and turn its cache off"
            shown = [runs[0] for case, runs in version if not case.held_out]
            reason = next((run.defect for run in shown if run.defect), None)
            message = "the recorder saw no call to a model, so the application's instructions are unknown"
            raise input_error(message, f"a run failed: {reason}" if reason else remedy, self.suite.path)
        in_prompt = {(piece.path, piece.line) for piece, _ in self.without_each}
        for each in find_sent_instructions(version, self.suite):
            if _instructs(each.added) and (each.path, each.line) not in in_prompt:
                piece = Piece("text", each.added, "", (Part(TEXT, each.added, each.path),), each.line)
                self.without_each.append((piece, [each.applied(request, case) for case, request in pairs]))

    def _without_each_in_prompt(self) -> list[tuple[Piece, list[AnyRequest]]]:
        found = []
        for piece, prompt in _without_each_instruction(self.suite.configuration.prompt):
            without = replace(self.suite.configuration, prompt=prompt)
            try:
                requests = [without.request(case.turns, case.variables) for case in self.cases]
            except InputError:
                continue
            if all(any(message["role"] == "user" for message in each.messages) for each in requests):
                found.append((piece, requests))
        return found

    def runs_of_each_case(self) -> int:
        """Before any fall is confirmed, and if no instruction stops early."""
        return ablation.REFERENCE_RUNS + ablation.WAVES * len(self.without_each)

    @property
    def calls(self) -> int:
        return self.runs_of_each_case() * sum(case.calls_per_run for case in self.cases)


async def find_instructions(prompts: list[Variants], session: Session) -> None:
    """Adds the instructions that applications send. Raises InputError for an application with none."""
    unread = [each for each in prompts if each.must_run_first]
    for each in prompts:
        if each not in unread:
            _require_instructions(
                each, "it calls its model unseen", "name the prompt that it uses under prompt"
            )
    if not unread:
        return
    calls = RUNS_TO_READ * sum(case.calls_per_run for each in unread for case in each.cases)
    session.prepare((each.suite for each in prompts), calls)
    for each in unread:
        await each.add_sent_instructions(session)
        why = "no sentence that many cases send stands in the repository, outside its tests"
        _require_instructions(each, why, "keep the prompt in a file that git tracks")


def _require_instructions(variants: Variants, why: str, remedy: str) -> None:
    application = variants.suite.configuration.application
    if application and not variants.without_each:
        message = f"coverage finds no instruction of {application}: {why}"
        raise input_error(message, remedy, variants.suite.path, variants.suite.lines.get("model", 1))


def _require_all(answers: list[list[Run]]) -> None:
    if error := next((run.error for runs in answers for run in runs if run.error), None):
        raise ServiceError(error)


async def measure(prompts: list[Variants], session: Session, commit: str | None) -> Coverage:
    await find_instructions(prompts, session)
    planned = sum(each.calls for each in prompts)
    session.prepare((each.suite for each in prompts), planned)
    budget = CallBudget(session.settings.max_calls - planned)
    references = [await _reference(each, session, budget) for each in prompts]
    instructions = sum(len(each.without_each) for each in prompts)
    spare_calls = budget.left // max(1, instructions)
    suites = [
        await _measure_suite(each, reference, session, spare_calls)
        for each, reference in zip(prompts, references, strict=True)
    ]
    date = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return Coverage(usage=session.client.usage(), suites=suites, date=date, commit=commit)


async def _reference(variants: Variants, session: Session, budget: CallBudget) -> dict[int, CaseSample]:
    """How each case does with the whole prompt."""
    runner = session.runner(variants.suite)
    batches = [
        Batch(case, request, ablation.REFERENCE_RUNS)
        for case, request in zip(variants.cases, variants.whole, strict=True)
    ]
    answers = await runner.run(batches)
    while session.client.take_outdated():
        answers = await runner.run(batches)
    further = {}
    for index, batch in enumerate(batches):
        calls = ablation.FURTHER_RUNS * batch.case.calls_per_run
        if ablation.is_in_doubt(tally_of(answers[index])) and budget.take(calls):
            further[index] = replace(batch, start=batch.count, count=ablation.FURTHER_RUNS)
    for index, runs in zip(further, await runner.run(list(further.values())), strict=True):
        answers[index] = [*answers[index], *runs]
    _require_all(answers)
    return {
        index: CaseSample({check.name: check.kind for check in case.checks}, failed_checks(runs), [], index)
        for index, (case, runs) in enumerate(zip(variants.cases, answers, strict=True))
    }


async def _measure_suite(
    variants: Variants, reference: dict[int, CaseSample], session: Session, spare_calls: int
) -> SuiteCoverage:
    """`spare_calls` are for confirming the falls of one instruction."""
    suite, cases = variants.suite, variants.cases

    async def examine(variant: tuple[Piece, list[AnyRequest]]) -> Instruction:
        piece, requests = variant

        def request_of(index: int, version: Hashable) -> AnyRequest:
            return variants.whole[index] if version == "baseline" else requests[index]

        runner = session.runner(suite)
        screen = FreshRuns(runner, cases, request_of, "", CallBudget(variants.calls))
        confirm = FreshRuns(
            runner, cases, request_of, "coverage", CallBudget(spare_calls), baseline_side="candidate"
        )
        reached = {
            index: case
            for index, case in reference.items()
            if requests[index].key != variants.whole[index].key
        }
        found = await ablation.cases_that_notice(reached, screen, confirm)
        kind: Literal["instruction", "example"] = "example" if piece.kind == "example" else "instruction"
        scores = await _scores_that_fall(variants, requests, runner) if found == [] else []
        covered = None if found is None or scores is None else bool(found or scores)
        noticing = [cases[index].id for index in found or []]
        return Instruction(piece.path, piece.line, piece.text, kind, covered, noticing, scores or [])

    usable = set(ablation.usable(reference))
    failing = {
        cases[index].id: ablation.whole_prompt_tally(case)
        for index, case in reference.items()
        if index not in usable
    }
    instructions = await asyncio.gather(*map(examine, variants.without_each))
    return SuiteCoverage(suite.name, list(failing), instructions, str(suite.configuration.model), failing)


async def _scores_that_fall(
    variants: Variants, without: list[AnyRequest], runner: Runner
) -> list[str] | None:
    """Goes by the runs that were made for the checks. None where some are missing."""
    scores, cases = variants.suite.scores, variants.cases
    if not scores or not cases:
        return []
    before = await runner.run(
        [Batch(*pair, ablation.REFERENCE_RUNS) for pair in zip(cases, variants.whole, strict=True)]
    )
    after = await runner.run([Batch(*pair, ablation.WAVES) for pair in zip(cases, without, strict=True)])
    if any(run.error for runs in (*before, *after) for run in runs):
        return None
    # Cases that send one request share its answers.
    clusters = {request.key: index for index, request in enumerate(variants.whole)}
    fallen = []
    for score in scores:
        scored = []
        for index, whole in enumerate(variants.whole):
            values = [[run.scores[score.name] for run in side[index]] for side in (before, after)]
            is_shared = whole.key == without[index].key
            scored.append(ScoredCase(index, clusters[whole.key], values[0], values[1], is_shared))
        sample = ScoreSample(scored)
        if sample.has_fallen_by(score.tolerance) and sample.p_value <= ablation.LEVEL / len(scores):
            fallen.append(score.name)
    return fallen
