"""Finds out whether the changed lines of a template have any part in a request.

Each change gets a probe: the same prompt with a difference in that one place. If no case's request shows
the difference, no case reaches the change. So this needs nothing from an engine but how its tags look.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from prompttest.prompts.prompt import Part, Prompt

_JINJA = (r"\{#.*?#\}", r"\{\{.*?\}\}|\{%.*?%\}")
_HANDLEBARS = (r"\{\{~?!--.*?--~?\}\}|\{\{~?\s*!.*?\}\}", r"\{\{.*?\}\}\}?")
# The comments and the tags of each engine that can leave text out.
_SYNTAX = {
    **dict.fromkeys(("jinja", "nunjucks", "prompty"), _JINJA),
    **dict.fromkeys(("handlebars", "mustache", "dotprompt"), _HANDLEBARS),
}
_MARKER = " probe "


@dataclass(frozen=True)
class Probe:
    path: str
    line: int
    # The changed tag, or the changed text between two tags.
    text: str
    # Its first line that is new.
    opening: str
    prompt: Prompt


@dataclass(frozen=True)
class _Token:
    """A tag, or the text between two tags."""

    part: Part
    start: int
    # With spaces in the place of comments.
    text: str
    is_tag: bool

    @property
    def content(self) -> str:
        """What is left without white space, and without the signs that only control it."""
        text = re.sub(r"(?<=\{[{%])[-+~]|[-+~](?=[%}]\})", "", self.text) if self.is_tag else self.text
        return "".join(text.split())

    @property
    def kind(self) -> str:
        """Tokens of one kind can take each other's place: texts, printed values, `if` tags, and so on."""
        match = re.match(r"\{(%|\{[#/^>])[-+~\s]*(\w*)", self.text.replace("{{~", "{{"))
        if self.is_tag and match:
            return match[1] + match[2]
        return "value" if self.is_tag else "text"


def _tokens(prompt: Prompt, other_engine: str) -> Iterator[_Token]:
    for listed in prompt.as_listed:
        # A change that only names the right engine edits no line.
        syntax = _SYNTAX.get(listed.engine) or _SYNTAX.get(other_engine)
        if not syntax:
            continue
        comment, tag = syntax
        for part in (*listed.parts, *listed.includes):
            text = re.sub(comment, lambda match: re.sub(r".", " ", match[0]), part.text, flags=re.DOTALL)
            start = 0
            for index, piece in enumerate(re.split(f"({tag})", text, flags=re.DOTALL)):
                if piece.strip():
                    yield _Token(part, start, piece, is_tag=index % 2 == 1)
                start += len(piece)
    yield from (_Token(part, 0, part.text, is_tag=False) for part in prompt.variable_files)


def probes_of_changes(old: Prompt, new: Prompt) -> tuple[list[Probe], list[Probe]]:
    """Gives probes of the old prompt for what was removed, and of the new one for what came or changed."""
    before, after = list(_tokens(old, new.engine)), list(_tokens(new, old.engine))
    matcher = SequenceMatcher(
        None, [each.content for each in before], [each.content for each in after], autojunk=False
    )
    removed, changed = [], []
    for action, a, b, c, d in matcher.get_opcodes():
        if action == "equal":
            continue
        gone: dict[str, list[_Token]] = defaultdict(list)
        for token in before[a:b]:
            gone[token.kind].append(token)
        for token in after[c:d]:
            former = gone[token.kind].pop(0) if gone[token.kind] else None
            changed.append(_probe(new, token, former))
        removed += [_probe(old, token, None) for token in before[a:b] if token in gone[token.kind]]
    return removed, changed


def _probe(prompt: Prompt, token: _Token, former: _Token | None) -> Probe:
    """Text gets a marker. A tag is put back as it was, or taken out if it is new or only prints a value."""
    old_lines = {line.strip() for line in former.text.split("\n")} if former else set()
    lines = list(re.finditer(r"\S.*", token.text))
    first = next((line for line in lines if line[0].strip() not in old_lines), lines[0] if lines else None)
    position = token.start + (first.start() if first else 0)
    text = token.part.text
    if token.is_tag:
        only_prints = token.kind == "value" and not re.search(r"\bif\b|\bor\b|\bdefault\b", token.text)
        undone = former.text if former and not only_prints else ""
        probed = text[: token.start] + undone + text[token.start + len(token.text) :]
    else:
        probed = text[:position] + _MARKER + text[position:]
    opening = first[0].strip() if first else ""
    line = line_in_file(prompt, token.part, position, opening)
    return Probe(token.part.path, line, token.content, opening, _with_text(prompt, token.part, probed))


def line_in_file(prompt: Prompt, part: Part, position: int, opening: str) -> int:
    """Finds the line that starts at a part's position. Counting only comes near, as files escape and fold."""
    counted = part.line + part.text.count("\n", 0, position)
    lines = enumerate(prompt.sources.get(part.path, "").split("\n"), 1)
    found = [number for number, line in lines if number >= part.line and opening[:30] in line]
    return min(found, key=lambda number: abs(number - counted), default=counted)


def _with_text(prompt: Prompt, part: Part, text: str) -> Prompt:
    def edited(parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(
            replace(each, text=text) if replace(each, engine=None) == part else each for each in parts
        )

    return replace(
        prompt,
        parts=edited(prompt.parts),
        includes=edited(prompt.includes),
        variable_files=edited(prompt.variable_files),
    )
