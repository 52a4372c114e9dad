"""The diff between two versions of a prompt, with the file and line of each hunk."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from prompttest.prompts.prompt import TEXT, Part, Prompt

CONTEXT_LINES = 2


class _Line(NamedTuple):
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


def _blocks(prompt: Prompt) -> dict[str, list[_Line]]:
    """Gives the texts that are compared apart: the messages, each other file and each tool."""
    blocks = defaultdict(list)
    for part in prompt.parts:
        lines = _lines(part, prompt)
        if part.role != TEXT:
            blocks["messages"].append(_Line(f"[{part.role}]", lines[0].place))
        blocks["messages"] += lines
    for part in (*prompt.includes, *prompt.variable_files):
        blocks[f"file {part.role}"] += _lines(part, prompt)
    for tool in prompt.tools:
        path, line = prompt.tool_places[tool.name]
        texts = [f"[tool {tool.name}]", *tool.text.removesuffix("\n").split("\n")]
        blocks[f"tool {tool.name}"] = [_Line(text, f"{path}:{line}") for text in texts]
    return blocks


def _lines(part: Part, prompt: Prompt) -> list[_Line]:
    texts = part.text.removesuffix("\n").split("\n")
    # A part's line may be that of its key, above the text.
    source = prompt.sources.get(part.path, "").split("\n")[part.line - 1 :]
    start = next((number for number, line in enumerate(source, part.line) if texts[0] in line), part.line)
    return [_Line(text, f"{part.path}:{number}") for number, text in enumerate(texts, start)]


def _diff(old: list[_Line], new: list[_Line]) -> Iterator[str]:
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
