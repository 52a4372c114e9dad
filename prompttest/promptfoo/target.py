"""What a promptfoo config tests: a model, or the user's own application."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from prompttest.core.nodes import Fields, Node, Text, typed
from prompttest.models.types import APPLICATIONS, Model
from prompttest.onboard.new_suite import Notes

_SECRET_NAME = re.compile(r"(api_?-?key|secret(_?key)?|password|token|authorization)$", re.IGNORECASE)


@dataclass(frozen=True)
class Script:
    """Code that promptfoo calls."""

    kind: Literal["python", "javascript", "command", "echo"]
    # A file's path from the root, or the command line.
    path: str = ""
    function: str | None = None

    @property
    def is_typescript(self) -> bool:
        return self.kind == "javascript" and self.path.endswith(("ts", "tsx", "jsx"))


@dataclass(frozen=True, eq=False)
class Provider:
    node: Node
    # Its id and its label, by which a test may name it.
    labels: tuple[str, ...] = ("",)
    # The prompts that it is limited to.
    prompts: Node | None = None
    # None for a script, and for a provider that could not be carried over.
    model: Model | None = None
    script: Script | None = None
    # What a script is handed as its config.
    config: dict[str, Any] = field(default_factory=dict)
    # The files whose content is in the model's params.
    param_files: tuple[Text, ...] = ()
    # The path of a file from the suite, or the tools themselves.
    tools: str | list[Any] | None = None
    tool_names: tuple[str, ...] = ()
    # JavaScript that promptfoo applies to each answer, in order.
    transforms: tuple[str, ...] = ()
    # For an endpoint's body: variables that each case must have, each with its template.
    body_variables: dict[str, str] = field(default_factory=dict)

    @property
    def is_application(self) -> bool:
        return self.model is None or self.model.provider in APPLICATIONS

    @property
    def is_carried(self) -> bool:
        return self.model is not None or self.script is not None

    @property
    def returns_openai_calls(self) -> bool:
        """Whether promptfoo gives its tool calls as the answer, in the form of Chat Completions."""
        if not self.model or not self.tool_names or self.model.api or self.parses_answers:
            return False
        return self.model.provider not in ("anthropic", "gemini", "bedrock", "ollama")

    @property
    def parses_answers(self) -> bool:
        """Whether it asks for a JSON Schema, under which promptfoo hands code an object instead of text."""
        params = self.model.params if self.model else {}
        wanted = params.get("response_format")
        if isinstance(params.get("text"), dict):
            wanted = params["text"].get("format")
        return isinstance(wanted, dict) and wanted.get("type") == "json_schema"


def without_secrets(node: Node, notes: Notes) -> Any:
    """Gives a value without the keys and passwords that are written out in it."""
    if isinstance(node, list):
        return [without_secrets(item, notes) for item in node]
    if not isinstance(node, Fields):
        return typed(node)
    kept = {}
    for key, value in node.items():
        if isinstance(value, Text) and _SECRET_NAME.search(key) and "{{" not in value:
            notes.leave_out(key, key, "no key is copied into a suite", "read it from the environment")
        else:
            kept[str(key)] = without_secrets(value, notes)
    return kept
