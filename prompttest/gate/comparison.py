"""One suite's two versions, and the requests that each case makes of them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from prompttest.core.errors import InputError, input_error
from prompttest.core.serialize import short_id
from prompttest.gate.edited_cases import CaseHistory, histories_of
from prompttest.gate.findings import Finding
from prompttest.gate.records import Record
from prompttest.gate.runs import Run
from prompttest.prompts.prompt import TEXT, Part, Prompt
from prompttest.stats.suspects import FIRST_LOOK
from prompttest.suite.types import AnyRequest, Case, Configuration, Suite

# Of all the requests of one version of a suite. They are all held in memory, and all paid for.
MAX_REQUEST_CHARACTERS = 500_000_000
CONTEXT_LINES = 2


@dataclass(frozen=True)
class Pair:
    case: Case
    candidate: AnyRequest
    # None where there is no baseline to run for this case.
    baseline: AnyRequest | None = None
    # In a drift check: the baseline's runs, which cannot be made again.
    recorded: list[Run] | None = None

    @property
    def is_shared(self) -> bool:
        return self.baseline is not None and self.baseline.key == self.candidate.key

    def key_of(self, request: AnyRequest) -> tuple[str, str | None]:
        """Cases with the same key have the very same runs."""
        return request.key, self.case.script.id

    def shows_judge_the_same(self, other: "Pair") -> bool:
        is_same_run = self.key_of(self.candidate) == other.key_of(other.candidate)
        return is_same_run and self.case.variables == other.case.variables

    @property
    def requests(self) -> list[AnyRequest]:
        """The distinct ones."""
        return (
            [self.candidate] if self.baseline is None or self.is_shared else [self.baseline, self.candidate]
        )


@dataclass(frozen=True)
class Comparison:
    suite: Suite
    baseline: Configuration | None = None
    # The suite at the base commit, if it was there and loads.
    before: Suite | None = None
    # In place of a baseline that runs: the results that were recorded for this very configuration.
    record: Record | None = None
    with_held_out: bool = True
    # What is known before any call.
    findings: list[Finding] = field(default_factory=list)
    # Where checks are in code, which may read any file: a hash of all the files of both versions.
    check_files: str | None = None

    @cached_property
    def id(self) -> str:
        return short_id(self.baseline and self.baseline.id, self.suite.configuration.id)

    @property
    def series(self) -> str:
        """Names the fresh runs, in the cache too.

        An application's id changes with any file, and an unrelated push must not earn it new answers.
        """
        return "fresh" if self.suite.configuration.application else self.id

    @cached_property
    def cases_before(self) -> dict[str, Case]:
        return {case.id: case for case in self.before.cases} if self.before else {}

    def _included(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if self.with_held_out or not case.held_out]

    @cached_property
    def pairs(self) -> list[Pair]:
        """Raises InputError where the requests are too large together."""
        pairs, characters = [], 0
        for case in self._included(self.suite.cases):
            candidate = self.suite.configuration.request(case.turns, case.variables)
            recorded = self.record.runs_of(case) if self.record else None
            pair = Pair(case, candidate, self._baseline_request(case), recorded)
            characters += max(_length(pair.candidate), _length(pair.baseline))
            if characters > MAX_REQUEST_CHARACTERS:
                raise input_error(
                    f"the suite's requests add up to over {MAX_REQUEST_CHARACTERS:,} characters",
                    "use fewer cases, or a shorter prompt",
                    self.suite.path,
                    self.suite.lines.get("cases", 1),
                )
            pairs.append(pair)
        return pairs

    def _baseline_request(self, case: Case) -> AnyRequest | None:
        """A variable that the case no longer has comes from the base commit."""
        if not self.baseline or (self.suite.has_team_tests and case.id not in self.cases_before):
            return None
        # An application gets every variable, so nothing would show that one is missing.
        if not self.baseline.application or not self.before:
            with suppress(InputError):
                return self.baseline.request(case.turns, case.variables)
        if not self.before:
            return None
        old_case = self.cases_before.get(case.id)
        old_variables = old_case.variables if old_case else self.before.variables
        try:
            return self.baseline.request(case.turns, {**old_variables, **case.variables})
        except InputError:
            return None

    @cached_property
    def histories(self) -> list[CaseHistory]:
        """What has become of each accepted case."""
        return histories_of(self.before, self.suite) if self.before else []

    @cached_property
    def accepted(self) -> "Comparison | None":
        """The same two versions under the accepted tests, where those could give another result.

        Of the cases that were removed, only the critical ones still run, for whoever accepts that.
        """
        if not self.baseline or not any(each.may_differ for each in self.histories):
            return None
        forms = [each.accepted_form for each in self.histories if each.new or each.old.critical]
        cases = self._included(form for form in forms if form and form.checks_and_scores)
        if not cases:
            return None
        # Only a fall counts here, so no run is spent on a case that fails on both versions.
        known = replace(self.suite.known_failures, share=1)
        suite = replace(self.suite, cases=tuple(cases), budget={}, known_failures=known)
        return Comparison(suite, self.baseline)

    @property
    def all_pairs(self) -> list[Pair]:
        """With those of the accepted tests."""
        return [*self.pairs, *(self.accepted.pairs if self.accepted else ())]

    def cases_by_id(self, as_accepted: Container[str] = ()) -> dict[str, Case]:
        """The suite's cases, some of them in their accepted form."""
        forms = self.accepted.suite.cases if self.accepted else ()
        cases = (*self.suite.cases, *(form for form in forms if form.id in as_accepted))
        return {case.id: case for case in cases}

    @cached_property
    def _distinct_runs(self) -> list[Case]:
        """A case for each run that the two versions make, without repeats."""
        pairs = self.all_pairs
        return list({pair.key_of(request): pair.case for pair in pairs for request in pair.requests}.values())

    @cached_property
    def model_calls(self) -> int:
        """The least that the first runs take. How often a model will call tools is not known beforehand."""
        return sum(case.script.replies for case in self._distinct_runs) * self.suite.rule.runs

    @cached_property
    def judge_calls(self) -> int:
        each_run = sum(len(pair.requests) * len(pair.case.criteria) for pair in self.pairs)
        edited = {pair.case.id: pair for pair in self.pairs}
        for pair in self.accepted.pairs if self.accepted else ():
            criteria, other = set(pair.case.criteria), edited.get(pair.case.id)
            # What both forms of a case ask the judge is asked once.
            if other and other.shows_judge_the_same(pair):
                criteria -= set(other.case.criteria)
            each_run += len(pair.requests) * len(criteria)
        return each_run * self.suite.rule.runs

    @property
    def calls(self) -> int:
        return self.model_calls + self.judge_calls

    @property
    def calls_to_reserve(self) -> int:
        """For the likely tool steps, and for following up a harmless change on a very unsteady suite."""
        likely_calls = sum(case.steps_per_run for case in self._distinct_runs) * self.suite.rule.runs
        tool_steps = likely_calls - self.model_calls
        if not self.suite.rule.follow_up:
            return tool_steps
        compared = [pair for pair in self.all_pairs if pair.recorded or len(pair.requests) == 2]
        runs = self.suite.rule.runs if self.suite.rule.decide_by == "checks" else FIRST_LOOK
        return tool_steps + runs * sum(pair.case.calls_per_run for pair in compared)

    @property
    def prompt_diff(self) -> str:
        if not self.baseline:
            return ""
        return diff_prompts(self.baseline.prompt, self.suite.configuration.prompt)


def _length(request: AnyRequest | None) -> int:
    return sum(len(message["content"]) for message in request.messages) if request else 0


class _PromptLine(NamedTuple):
    text: str
    # As `path:line`. A tool is shown as it is sent, so all its lines have the place of its declaration.
    place: str


def diff_prompts(baseline: Prompt, candidate: Prompt) -> str:
    """Gives a unified diff whose hunks start with `@@ path:line @@`, as in the candidate's files."""
    before, after = _blocks(baseline), _blocks(candidate)
    lines: list[str] = []
    for name in {**after, **before}:
        lines += _diff(before.get(name, []), after.get(name, []))
    return "\n".join(lines)


def _blocks(prompt: Prompt) -> dict[str, list[_PromptLine]]:
    """Gives the texts that are compared apart: the messages, each other file and each tool."""
    blocks = defaultdict(list)
    for part in prompt.parts:
        lines = _lines(part, prompt)
        if part.role != TEXT:
            blocks["messages"].append(_PromptLine(f"[{part.role}]", lines[0].place))
        blocks["messages"] += lines
    for part in (*prompt.includes, *prompt.variable_files):
        blocks[f"file {part.role}"] += _lines(part, prompt)
    for tool in prompt.tools:
        path, line = prompt.tool_places[tool.name]
        texts = [f"[tool {tool.name}]", *tool.text.removesuffix("\n").split("\n")]
        blocks[f"tool {tool.name}"] = [_PromptLine(text, f"{path}:{line}") for text in texts]
    return blocks


def _lines(part: Part, prompt: Prompt) -> list[_PromptLine]:
    texts = part.text.removesuffix("\n").split("\n")
    # A part's line may be that of its key, above the text.
    source = prompt.sources.get(part.path, "").split("\n")[part.line - 1 :]
    start = next((number for number, line in enumerate(source, part.line) if texts[0] in line), part.line)
    return [_PromptLine(text, f"{part.path}:{number}") for number, text in enumerate(texts, start)]


def _diff(old: list[_PromptLine], new: list[_PromptLine]) -> Iterator[str]:
    matcher = SequenceMatcher(None, [line.text for line in old], [line.text for line in new])
    for hunk in matcher.get_grouped_opcodes(CONTEXT_LINES):
        _, old_start, _, new_start, _ = hunk[0]
        first = new[new_start] if new else old[old_start]
        yield f"@@ {first.place} @@"
        for change, old_start, old_end, new_start, new_end in hunk:
            if change == "equal":
                yield from (f" {line.text}" for line in new[new_start:new_end])
            else:
                yield from (f"-{line.text}" for line in old[old_start:old_end])
                yield from (f"+{line.text}" for line in new[new_start:new_end])
