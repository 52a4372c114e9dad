"""An application's edits and instructions, each with the rewrite of its requests that takes it back out.

Its prompt is known only from what the recorder saw. A sentence counts as its own where it stands in the
repository, and as an edit where it changed there too. Any other is data, such as a retrieved passage.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from prompttest.explain.edits import Span, are_alike, changed_blocks, split_block, text_of
from prompttest.explain.pieces import Piece, cut_text
from prompttest.explain.places import ChangedWords, Place, places_of
from prompttest.gate import sent
from prompttest.prompts.prompt import TEXT, Part
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import AnyRequest, Case, Suite

# The requests of so many cases are read. The others are taken to send the same texts.
MAX_READ_CASES = 50
# A longer run of sentences that all changed is one edit.
MAX_BLOCK_SENTENCES = 100
# These three read a request as `prompts_in` writes it.
_HEADING = re.compile(r"^\[(?:(model|parameter|tool|also)\] .*|(?:system|developer|user|assistant)\])$", re.M)
_SCHEMA = re.compile(r"^(\{\}?|null)$", re.M)
_DESCRIPTION = re.compile(r'^ *"description": (".*"),?$', re.M)
_NOT_KEPT = re.compile(r"\{earlier answer\}|\[held out\]")


@dataclass(frozen=True)
class _Swap:
    """Puts other text in the place of one sentence. All its texts have placeholders for the case's values."""

    sentence: str
    # None keeps the sentence, and so only adds `before` and `after`.
    text: str | None = ""
    before: str = ""
    after: str = ""
    # White space that goes with the sentence.
    gaps: tuple[str, str] = ("", "")

    def as_regex(self, case: Case) -> tuple[str, str]:
        def escaped(text: str) -> str:
            return sent.with_values(text, case).replace("\\", r"\\")

        sentence = re.escape(sent.with_values(self.sentence, case)).replace(re.escape(sent.VARIES), r"\S+")
        # Without a full stop, it may be the start of a longer sentence.
        end = r"(?=[^\S\n]*(?:\n|\Z))" if self.sentence[-1].isalnum() else ""
        first_gap, last_gap = (f"(?:{re.escape(gap)})?" for gap in self.gaps)
        pattern = rf"{first_gap}(?<![^\s。！？]){sentence}{end}{last_gap}"
        text = r"\g<0>" if self.text is None else escaped(self.text)
        return pattern, escaped(self.before) + text + escaped(self.after)


@dataclass
class Variant:
    """An application with one edit undone, or without one instruction."""

    path: str
    line: int
    # What the variant sends that the application does not, and the other way round.
    removed: str
    added: str
    # By the id of each case whose requests were read.
    swaps: dict[str, list[_Swap]] = field(default_factory=dict)

    def applied(self, request: AnyRequest, case: Case) -> ApplicationRequest:
        """A case that was not read, such as a held-out one, gets the swaps of all the others."""
        assert isinstance(request, ApplicationRequest)
        swaps = self.swaps.get(case.id)
        if swaps is None:
            swaps = [swap for each in self.swaps.values() for swap in each]
        rewrite = dict(swap.as_regex(case) for swap in swaps)
        return replace(request, rewrite=(*request.rewrite, *rewrite.items()))


class _Variants:
    """Gathers what the cases have in common. Values may differ from case to case, but the place does not."""

    def __init__(self, case_ids: Sequence[str]) -> None:
        self._case_ids = case_ids
        self._variants: dict[Hashable, Variant] = {}
        self._wordings: dict[Hashable, Counter[tuple[str, str]]] = defaultdict(Counter)

    def add(
        self, places: Sequence[Place], wording: tuple[str, str], case_id: str, swaps: list[_Swap]
    ) -> None:
        key = tuple(places)
        if key not in self._variants:
            no_swaps: dict[str, list[_Swap]] = {each: [] for each in self._case_ids}
            self._variants[key] = Variant(places[0].path, places[0].line, *wording, no_swaps)
        variant = self._variants[key]
        variant.swaps[case_id] += swaps
        self._wordings[key][wording] += 1
        variant.removed, variant.added = self._wordings[key].most_common(1)[0][0]

    def all(self) -> list[Variant]:
        return list(self._variants.values())


def _texts_in(prompt: str) -> Iterator[str]:
    """Gives the request's messages, and the descriptions of its tools and schemas."""
    _, *sections = _HEADING.split(prompt)
    for kind, body in zip(sections[::2], sections[1::2], strict=True):
        if kind is None:
            yield from _NOT_KEPT.split(body.removesuffix("\n"))
            continue
        if kind == "tool":
            yield _SCHEMA.split(body)[0].removesuffix("\n")
        for quoted in _DESCRIPTION.findall(body):
            # A placeholder may have cut an escape in two.
            with suppress(ValueError):
                yield json.loads(quoted)


def _pieces(prompts: Sequence[str]) -> list[Piece]:
    # An agent sends its instructions with each call.
    texts = dict.fromkeys(text for prompt in prompts for text in _texts_in(prompt))
    return [piece for text in texts for piece in cut_text(Part(TEXT, text, ""), "")]


def _goes_on(pieces: Sequence[Piece], index: int) -> bool:
    """Whether this piece and the one before it are in the same text."""
    return 0 < index < len(pieces) and pieces[index].parts[0] is pieces[index - 1].parts[0]


def _dropping(pieces: Sequence[Piece], index: int) -> _Swap:
    """Of the white space on its two sides, the wider stays."""
    piece = pieces[index]
    if _goes_on(pieces, index):
        gap = pieces[index - 1].gap
        if not _goes_on(pieces, index + 1) or gap.count("\n") < piece.gap.count("\n"):
            return _Swap(piece.text, gaps=(gap, ""))
    return _Swap(piece.text, gaps=("", piece.gap))


def _undoing(old: list[Piece], new: list[Piece], span: Span) -> list[_Swap]:
    old_start, old_end, start, end = span
    removed = text_of(old[old_start:old_end])
    if not removed:
        return [_dropping(new, index) for index in range(start, end)]
    if start < end:
        others = [_Swap(new[index].text, gaps=(new[index - 1].gap, "")) for index in range(start + 1, end)]
        return [*others, _Swap(new[start].text, removed)]
    # What was removed goes back beside a neighbour: one in the same text, and best on the same line.
    last_gap = old[old_end - 1].gap
    fits_after = start > 0 and _goes_on(old, old_start) and new[start - 1].gap == last_gap
    if start == 0 or (start < len(new) and _goes_on(old, old_end) and not fits_after):
        return [_Swap(new[start].text, None, before=removed + (last_gap or " "))]
    return [_Swap(new[start - 1].text, None, after=(old[old_start - 1].gap or "\n") + removed)]


def _placed(
    old: list[Piece], new: list[Piece], span: Span, changes: ChangedWords
) -> list[tuple[Span, Place | None]]:
    """Gives a difference with the place of its edit, if it is one. It may turn out to be two."""
    old_start, old_end, start, end = span
    removed, added = text_of(old[old_start:old_end]), text_of(new[start:end])
    went, came = changes.place_of(removed, is_removal=True), changes.place_of(added, is_removal=False)
    if not removed or not added:
        return [(span, came or went)]
    if are_alike(old[old_start], new[start]):
        return [(span, came or went or changes.place_of_value(removed, added))]
    if went and came and went.path == came.path:
        return [(span, came)]
    # They are neighbours only in the request.
    return [((old_start, old_end, start, start), went), ((old_end, old_end, start, end), came)]


def find_sent_edits(
    baseline: sent.Version, candidate: sent.Version, accepted: Application, suite: Suite
) -> tuple[list[Variant], list[Variant]]:
    """Gives the single edits, and the same edits as blocks of neighbours. The first cases are read."""
    assert suite.configuration.application
    # The words of one run, since what is put back must have no marks.
    before = sent.templates([(case, runs[:1]) for case, runs in baseline], suite)
    after = sent.templates(candidate, suite)
    case_ids = [each for each in after if before[each] and after[each]][:MAX_READ_CASES]
    if not case_ids:
        return [], []
    changes = ChangedWords(accepted, suite.configuration.application)
    singles, blocks = _Variants(case_ids), _Variants(case_ids)
    for case_id in case_ids:
        old, new = _pieces(before[case_id]), _pieces(sent.in_order_of(before[case_id], after[case_id]))
        for run in _runs_of_edits(old, new, changes) if new else ():
            for variants, edits in [*((singles, [edit]) for edit in run), (blocks, run)]:
                (old_start, _, start, _), (_, old_end, _, end) = edits[0][0], edits[-1][0]
                wording = text_of(old[old_start:old_end]), text_of(new[start:end])
                swaps = _undoing(old, new, (old_start, old_end, start, end))
                variants.add([place for _, place in edits], wording, case_id, swaps)
    return singles.all(), blocks.all()


def _runs_of_edits(
    old: list[Piece], new: list[Piece], changes: ChangedWords
) -> Iterator[list[tuple[Span, Place]]]:
    """Gives the edits that follow each other with nothing between them."""
    for block in changed_blocks(old, new):
        spans = split_block(old, new, block, MAX_BLOCK_SENTENCES)
        placed = [each for span in spans for each in _placed(old, new, span, changes)]
        for _, neighbours in groupby(placed, lambda each: each[1] and each[1].path):
            if run := [(span, place) for span, place in neighbours if place]:
                yield run


def find_sent_instructions(version: sent.Version, suite: Suite) -> list[Variant]:
    """Gives the sentences that many cases send, and that stand in the repository. The rest is retrieval."""
    assert suite.configuration.application
    templates = sent.templates(version, suite)
    pieces = {case_id: _pieces(prompts) for case_id, prompts in templates.items() if prompts}
    counts = Counter(text for each in pieces.values() for text in {piece.text for piece in each})
    needed = sent.cases_needed(max(counts.values(), default=0))
    places = places_of([text for text in counts if counts[text] >= needed], suite.configuration.application)
    variants = _Variants(list(pieces))
    for case_id, each in pieces.items():
        for index, piece in enumerate(each):
            if piece.text in places:
                variants.add([places[piece.text]], ("", piece.text), case_id, [_dropping(each, index)])
    return sorted(variants.all(), key=lambda variant: (variant.path, variant.line))
