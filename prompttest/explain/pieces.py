"""Cuts a prompt and its tools' descriptions into the pieces that blame and coverage take out."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from prompttest.core.tools import SchemaPath, Tool, described_schemas
from prompttest.prompts.prompt import Part, Prompt

_GAP = re.compile(r"\s+|(?<=[。！？])(?=\S)")
_SENTENCE_END = re.compile(r"[.!?。！？।؟۔][\"'”’)*_]{0,3}$")
_NO_SENTENCE_END = re.compile(r"(^|\n)\s*(\d+|[a-z])\.$|\b(e\.g|i\.e|vs|Mr|Mrs|Ms|Dr|No|z\. ?B|bzw|ca|z)\.$")


@dataclass(frozen=True)
class Piece:
    # A "message" or an "include" starts a part, and "text" goes on with it. An "example" is whole turns.
    # The file behind a variable counts as an include.
    kind: Literal["message", "include", "text", "example"]
    text: str
    # The white space that follows.
    gap: str
    parts: tuple[Part, ...]
    line: int

    @property
    def path(self) -> str:
        return self.parts[0].path

    @property
    def key(self) -> tuple[str, str]:
        """What has to match for two versions' pieces to be the same. Wrapping a line anew is no edit."""
        return self.kind, " ".join(self.text.split()) or self.parts[0].role


def sentences(text: str) -> Iterator[tuple[str, str]]:
    """Yields each sentence or list item with the white space after it."""
    start = 0
    for gap in _GAP.finditer(text):
        tail, following = text[max(start, gap.start() - 12) : gap.start()], text[gap.end() : gap.end() + 1]
        ends_sentence = bool(_SENTENCE_END.search(tail)) and not _NO_SENTENCE_END.search(tail)
        breaks = gap.group().count("\n")
        is_wrapped = breaks == 1 and following.islower() and not tail.endswith((":", "}"))
        if ends_sentence or not following or (breaks and not is_wrapped):
            yield text[start : gap.start()], gap.group()
            start = gap.end()
    if start < len(text):
        yield text[start:], ""


class _Locator:
    """Finds lines by searching the file, since YAML and Python may fold or escape a string's own breaks."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._starts = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
        self._position, self._line = 0, 1

    def go_to(self, line: int) -> None:
        self._line = min(line, len(self._starts))
        self._position = self._starts[self._line - 1]

    def line_of(self, text: str) -> int:
        first_line = text.partition("\n")[0]
        for length in (len(first_line), 24, 10):
            found = self._source.find(first_line[:length], self._position, self._position + 20_000)
            if found >= 0:
                self._line += self._source.count("\n", self._position, found)
                self._position = found + min(length, len(first_line))
                break
        return self._line


def cut(prompt: Prompt) -> list[Piece]:
    """Cuts the messages and their files into pieces. For the tools, see `tool_pieces`."""
    locators = {path: _Locator(source) for path, source in prompt.sources.items()}
    pieces: list[Piece] = []
    roles = [*(part.role for part in prompt.parts), ""]
    for index, part in enumerate((*prompt.parts, *prompt.includes, *prompt.variable_files)):
        is_message = index < len(prompt.parts)
        locator = locators.get(part.path) or _Locator(part.text)
        locator.go_to(part.line)
        if is_message and part.role == "assistant" and pieces and pieces[-1].kind == "example":
            last = pieces.pop()
            pieces.append(
                replace(last, text=f"{last.text}\nassistant: {part.text.strip()}", parts=(*last.parts, part))
            )
        elif is_message and roles[index : index + 2] == ["user", "assistant"]:
            pieces.append(
                Piece("example", f"user: {part.text.strip()}", "", (part,), locator.line_of(part.text))
            )
        else:
            indent = part.text[: len(part.text) - len(part.text.lstrip())]
            pieces.append(Piece("message" if is_message else "include", "", indent, (part,), part.line))
            pieces += _text_pieces(part, locator)
    return pieces


def cut_text(part: Part, source: str) -> list[Piece]:
    """Cuts one text into its sentences. `source` is the whole of its file."""
    locator = _Locator(source)
    locator.go_to(part.line)
    return _text_pieces(part, locator)


def _text_pieces(part: Part, locator: _Locator) -> list[Piece]:
    found = sentences(part.text.lstrip())
    return [Piece("text", text, gap, (part,), locator.line_of(text)) for text, gap in found]


def splice(
    pieces: Sequence[Piece], start: int, end: int, new: Sequence[Piece] = (), gap: str | None = None
) -> list[Piece]:
    """Replaces a run of pieces. `gap` is the white space that `new` had in front of it."""
    before = list(pieces[:start])
    if before and before[-1].kind == "text":
        if not new and end > start:
            gap = max(before[-1].gap, pieces[end - 1].gap, key=lambda space: space.count("\n"))
        before[-1] = replace(before[-1], gap=gap or before[-1].gap or " ")
    if (
        new
        and new[-1].kind == "text"
        and not new[-1].gap
        and end < len(pieces)
        and pieces[end].kind == "text"
    ):
        new = [*new[:-1], replace(new[-1], gap=" ")]
    return [*before, *new, *pieces[end:]]


def join(prompt: Prompt, pieces: Sequence[Piece]) -> Prompt:
    """Gives the prompt with these pieces in the place of its own."""
    parts: list[Part] = []
    includes: list[Part] = []
    target = parts
    for piece in pieces:
        if piece.kind == "example":
            target = parts
            parts += piece.parts
        elif piece.kind != "text" or not target:
            target = includes if piece.kind == "include" else parts
            target.append(replace(piece.parts[0], text=piece.text + piece.gap))
        else:
            target[-1] = replace(target[-1], text=target[-1].text + piece.text + piece.gap)
    # Providers refuse an empty message.
    return replace(
        prompt,
        parts=tuple(part for part in parts if part.text.strip()),
        includes=tuple(part for part in includes if not part.variable),
        variable_files=tuple(part for part in includes if part.variable),
    )


@dataclass(frozen=True)
class Description:
    """What a tool, or one of its parameters, says about itself."""

    prompt: Prompt
    tool: Tool
    # None for the tool's own description.
    place: SchemaPath | None
    text: str

    @property
    def pieces(self) -> list[Piece]:
        path, line = self.prompt.tool_places[self.tool.name]
        part = Part(f"tool {self.tool.name}", self.text, path, line)
        return cut_text(part, self.prompt.sources[path])

    def rewritten(self, pieces: Sequence[Piece]) -> Prompt:
        """Gives the prompt with these pieces in the place of this description."""
        text = "".join(piece.text + piece.gap for piece in pieces).rstrip()
        return with_tool(self.prompt, with_descriptions(self.tool, {self.place: text}))


def descriptions_in(prompt: Prompt) -> Iterator[Description]:
    for tool in prompt.tools:
        for place, text in descriptions_of(tool).items():
            yield Description(prompt, tool, place, text)


def descriptions_of(tool: Tool) -> dict[SchemaPath | None, str]:
    """Gives the text for each place that can have a description. It is empty where there is none."""
    found: dict[SchemaPath | None, str] = {None: tool.description}
    for place, schema in described_schemas(tool.parameters):
        found[place] = schema.get("description", "")
    return found


def with_descriptions(tool: Tool, texts: dict[SchemaPath | None, str]) -> Tool:
    """Sets the descriptions at those of the places that the tool has. An empty one is removed."""
    parameters = deepcopy(tool.parameters)
    for place, schema in list(described_schemas(parameters)):
        if texts.get(place):
            schema["description"] = texts[place]
        elif place in texts:
            schema.pop("description", None)
    return replace(tool, description=texts.get(None, tool.description), parameters=parameters)


def with_tool(prompt: Prompt, tool: Tool) -> Prompt:
    """Gives the prompt with this tool in the place of its namesake."""
    return replace(prompt, tools=tuple(tool if each.name == tool.name else each for each in prompt.tools))
