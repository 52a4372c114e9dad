"""The edits between two versions of a prompt, each of which can be undone alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial

from prompttest.core.tools import Tool
from prompttest.explain.pieces import (
    Piece,
    cut,
    descriptions_in,
    descriptions_of,
    join,
    splice,
    with_descriptions,
    with_tool,
)
from prompttest.prompts.prompt import Prompt

# Two sentences that share this much of their words are one sentence, reworded.
ALIKE = 0.4
# The start and the end of some of the baseline's pieces, and of those that the candidate has instead.
Span = tuple[int, int, int, int]


@dataclass(frozen=True)
class Edit:
    path: str
    # In the candidate's file. For a removal, where the text would stand.
    line: int
    removed: str
    added: str
    undone: Prompt


def find_edits(baseline: Prompt, candidate: Prompt, most: int) -> tuple[list[Edit], list[Edit]]:
    """Gives the single edits, and the blocks in which several stand together.

    Where there are over `most` single edits, each block counts as one. With more blocks, it gives none.
    """
    texts = [_Text(cut(baseline), cut(candidate), partial(join, candidate))]
    if texts[0].old and not texts[0].new:
        return [], []
    texts += _edited_descriptions(baseline, candidate)
    of_tools = list(_tool_edits(baseline, candidate))
    room = most - len(of_tools)
    blocks = [(text, block) for text in texts for block in changed_blocks(text.old, text.new)]
    if len(blocks) > room:
        return [], []
    singles = [
        (text, span) for text, block in blocks for span in split_block(text.old, text.new, block, most)
    ]
    if len(singles) > room:
        singles = blocks
    larger = [block for block in blocks if block not in singles]
    return [*(text.edit(span) for text, span in singles), *of_tools], [
        text.edit(span) for text, span in larger
    ]


@dataclass(frozen=True, eq=False)
class _Text:
    """Both versions of the messages, or of one description."""

    old: list[Piece]
    new: list[Piece]
    # Gives the candidate with other pieces in the place of `new`.
    rewritten: Callable[[Sequence[Piece]], Prompt]
    # The file and line to name where nothing is left of the text.
    home: tuple[str, int] = ("", 1)

    def edit(self, span: Span) -> Edit:
        old_start, old_end, start, end = span
        removed = self.old[old_start:old_end]
        gap = self.old[old_start - 1].gap if old_start else None
        undone = self.rewritten(splice(self.new, start, end, removed, gap))
        return Edit(*self._place(span), text_of(removed), text_of(self.new[start:end]), undone)

    def _place(self, span: Span) -> tuple[str, int]:
        old_start, _, start, end = span
        new = self.new
        if not new:
            return self.home
        if start == end and start:
            # A removal belongs to the piece before it, where that is on the same line or ends the file.
            is_same_line = self.old[old_start].kind == "text" and "\n" not in new[start - 1].gap
            if is_same_line or start == len(new) or new[start].kind == "include":
                start -= 1
        return new[start].path, new[start].line


def _edited_descriptions(baseline: Prompt, candidate: Prompt) -> Iterator[_Text]:
    before = {(each.tool.name, each.place): each for each in descriptions_in(baseline)}
    for new in descriptions_in(candidate):
        old = before.get((new.tool.name, new.place))
        if old and old.text != new.text:
            yield _Text(old.pieces, new.pieces, new.rewritten, candidate.tool_places[new.tool.name])


def _tool_edits(baseline: Prompt, candidate: Prompt) -> Iterator[Edit]:
    """Gives an edit for each tool that came, went or got other parameters, and one for a new order."""
    before = {tool.name: tool for tool in baseline.tools}
    after = {tool.name: tool for tool in candidate.tools}
    places = {**baseline.tool_places, **candidate.tool_places}
    for index, old in enumerate(baseline.tools):
        if old.name not in after:
            tools = (*candidate.tools[:index], old, *candidate.tools[index:])
            yield Edit(*places[old.name], f"the tool {old.name}", "", replace(candidate, tools=tools))
    for new in candidate.tools:
        if new.name not in before:
            tools = tuple(tool for tool in candidate.tools if tool is not new)
            yield Edit(*places[new.name], "", f"the tool {new.name}", replace(candidate, tools=tools))
            continue
        # With today's descriptions, because an edit of those is an edit of its own.
        old = with_descriptions(before[new.name], descriptions_of(new))
        if old != new:
            removed, added = _lines_only_in(old, new), _lines_only_in(new, old)
            yield Edit(*places[new.name], removed, added, with_tool(candidate, old))
    old_order, new_order = (
        [name for name in before if name in after],
        [name for name in after if name in before],
    )
    if old_order != new_order:
        tools = tuple(after[name] for name in dict.fromkeys([*old_order, *after]))
        removed, added = (f"the tools in the order {', '.join(names)}" for names in (old_order, new_order))
        yield Edit(*places[new_order[0]], removed, added, replace(candidate, tools=tools))


def _lines_only_in(tool: Tool, other: Tool) -> str:
    shared = set(other.text.split("\n"))
    return "\n".join(f"{tool.name}: {line}" for line in tool.text.split("\n") if line and line not in shared)


def text_of(pieces: Sequence[Piece]) -> str:
    return "".join(
        piece.text + (piece.gap if piece.kind == "text" else "") + "\n" * (piece.kind == "example")
        for piece in pieces
    ).strip()


def changed_blocks(old: list[Piece], new: list[Piece]) -> list[Span]:
    matcher = SequenceMatcher(None, [each.key for each in old], [each.key for each in new], autojunk=False)
    return [(a, b, c, d) for change, a, b, c, d in matcher.get_opcodes() if change != "equal"]


def split_block(old: list[Piece], new: list[Piece], block: Span, most: int) -> Iterator[Span]:
    """Sentence by sentence. Turns that changed together stay one edit: examples stand in for each other."""
    a, old_end, b, new_end = block
    old_turns = next((i for i in range(a, old_end) if old[i].kind != "text"), old_end)
    new_turns = next((i for i in range(b, new_end) if new[i].kind != "text"), new_end)
    if max(old_turns - a, new_turns - b) > most:
        yield block
        return
    pairs = alike_pairs(_words_of(old[a:old_turns]), _words_of(new[b:new_turns]))
    for i, j in [*((a + i, b + j) for i, j in pairs), (old_turns, new_turns)]:
        if i - a == j - b == 1:
            yield a, i, b, j
        else:
            yield from ((k, k + 1, b, b) for k in range(a, i))
            yield from ((i, i, k, k + 1) for k in range(b, j))
        if i < old_turns:
            yield i, i + 1, j, j + 1
        a, b = i + 1, j + 1
    if old_turns < old_end or new_turns < new_end:
        yield old_turns, old_end, new_turns, new_end


def _words_of(pieces: Sequence[Piece]) -> list[list[str]]:
    return [piece.text.lower().split() for piece in pieces]


def are_alike(one: Piece, other: Piece) -> bool:
    return bool(alike_pairs(_words_of([one]), _words_of([other])))


def alike_pairs(old: Sequence[Sequence[str]], new: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
    """Gives the numbers of each text that was reworded, before and after. The most alike are paired first."""
    old_words, new_words = list(map(set, old)), list(map(set, new))
    shares = {
        (i, j): 2 * len(one & other) / (len(one) + len(other))
        for i, one in enumerate(old_words)
        for j, other in enumerate(new_words)
        if one and other
    }
    pairs: list[tuple[int, int]] = []
    for i, j in sorted(shares, key=lambda pair: -shares[pair]):
        # Pairs must not cross.
        if shares[i, j] >= ALIKE and all((i - k) * (j - m) > 0 for k, m in pairs):
            pairs.append((i, j))
    return sorted(pairs)
