"""The edits between two versions of a prompt, each of which can be undone alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from prompttest.explain.pieces import Piece, cut, join, splice
from prompttest.suite.prompt import Prompt

# Two sentences that share this much of their words are one sentence, reworded.
ALIKE = 0.4
_Span = tuple[int, int, int, int]


@dataclass(frozen=True)
class Edit:
    path: str
    # In the candidate's file. For a removal, where the text would stand.
    line: int
    removed: str
    added: str
    undone: Prompt


def find_edits(baseline: Prompt, candidate: Prompt, most: int) -> tuple[list[Edit], list[Edit]]:
    """The single edits, and the blocks in which several stand together. Past `most`, blocks are edits."""
    old, new = cut(baseline), cut(candidate)
    matcher = SequenceMatcher(
        None, [piece.key for piece in old], [piece.key for piece in new], autojunk=False
    )
    blocks = [(a, b, c, d) for change, a, b, c, d in matcher.get_opcodes() if change != "equal"]
    if not new or len(blocks) > most:
        return [], []
    singles = [span for block in blocks for span in _split(old, new, block, most)]
    if len(singles) > most:
        singles = blocks

    def edit(span: _Span) -> Edit:
        old_start, old_end, start, end = span
        gap = old[old_start - 1].gap if old_start else None
        undone = join(candidate, splice(new, start, end, old[old_start:old_end], gap))
        place = (
            new[start]
            if start < len(new) and (start < end or new[start].kind != "include")
            else new[start - 1]
        )
        if start == end and start and old[old_start].kind == "text" and "\n" not in new[start - 1].gap:
            place = new[start - 1]
        return Edit(place.path, place.line, _text(old[old_start:old_end]), _text(new[start:end]), undone)

    return [edit(span) for span in singles], [edit(block) for block in blocks if block not in singles]


def _text(pieces: Sequence[Piece]) -> str:
    return "".join(
        piece.text + (piece.gap if piece.kind == "text" else "") + "\n" * (piece.kind == "example")
        for piece in pieces
    ).strip()


def _split(old: list[Piece], new: list[Piece], block: _Span, most: int) -> Iterator[_Span]:
    """Sentence by sentence. Turns that changed together stay one edit: examples stand in for each other."""
    a, old_end, b, new_end = block
    old_turns = next((i for i in range(a, old_end) if old[i].kind != "text"), old_end)
    new_turns = next((i for i in range(b, new_end) if new[i].kind != "text"), new_end)
    if max(old_turns - a, new_turns - b) > most:
        yield block
        return
    while a < old_turns or b < new_turns:
        pairs = (
            (i, j) for i in range(a, old_turns) for j in range(b, new_turns) if _are_alike(old[i], new[j])
        )
        i, j = next(pairs, (old_turns, new_turns))
        if i - a == j - b == 1:
            yield a, i, b, j
        else:
            yield from ((k, k + 1, b, b) for k in range(a, i))
            yield from ((i, i, k, k + 1) for k in range(b, j))
        if i < old_turns:
            yield i, i + 1, j, j + 1
        a, b = min(i + 1, old_turns), min(j + 1, new_turns)
    if old_turns < old_end or new_turns < new_end:
        yield old_turns, old_end, new_turns, new_end


def _are_alike(one: Piece, other: Piece) -> bool:
    return SequenceMatcher(None, one.text.lower().split(), other.text.lower().split()).quick_ratio() >= ALIKE
