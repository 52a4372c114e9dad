"""A prompt's tools, taken apart into their descriptions and the rest, and put together again."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from prompttest.core.tools import SchemaPath, Tool, described_schemas
from prompttest.explain.pieces import Piece, cut_text
from prompttest.prompts.prompt import Part, Prompt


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
