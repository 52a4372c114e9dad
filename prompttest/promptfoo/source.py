"""What all parts of a promptfoo config share: its providers and scripts, `$ref`, `file://` and Nunjucks."""

import json
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from prompttest.core import documents, limits
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, error_at, is_blank, typed
from prompttest.models.types import APPLICATIONS, Model
from prompttest.onboard.drafts import Notes, Untranslatable, Written
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS
from prompttest.prompts.templates import MissingVariable, compile_template
from prompttest.repo.files import Files, relative_to
from prompttest.suite.check_reader import CheckReader

_SECRET_NAME = re.compile(r"(api_?-?key|secret(_?key)?|password|token|authorization)$", re.IGNORECASE)

FILE = "file://"
DOCUMENTS = (".yaml", ".yml", ".json", ".jsonl")
CODE = re.compile(r"\.(py|[cm]?[jt]s|rb|go|sh)(:[\w.]+)?$|^(exec|python|package):")
MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
PLAIN_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}")


@dataclass(frozen=True)
class UserScript:
    """Code that promptfoo calls."""

    kind: Literal["python", "javascript", "command", "echo"]
    # A file's path from the root, or the command line.
    path: str = ""
    function: str | None = None

    @property
    def is_typescript(self) -> bool:
        return self.kind == "javascript" and self.path.endswith(("ts", "tsx", "jsx"))


@dataclass(frozen=True, eq=False)
class ImportedProvider:
    node: Node
    # Its id and its label, by which a test may name it.
    labels: tuple[str, ...] = ("",)
    # The prompts that it is limited to.
    prompts: Node | None = None
    # None for a script, and for a provider that could not be carried over.
    model: Model | None = None
    script: UserScript | None = None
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


class FileValue(str):
    """The text of a `file://` variable, which the suite will read in place."""

    # From the root.
    path: str
    # Whether its tags mention other variables, which promptfoo fills in and a suite does not.
    is_template: bool = False


class MediaValue(str):
    """The words that stand in the prompt for an image or a PDF, which is attached."""

    # From the root.
    path: str


def is_file(text: str) -> bool:
    return text.startswith(FILE)


def has_logic(template: str) -> bool:
    """Whether it needs more of Nunjucks than `{{ name }}`."""
    return bool(re.search(r"\{[{%#]", PLAIN_PLACEHOLDER.sub("", template)))


def render(template: str, variables: Mapping[str, Any]) -> str:
    """Fills a Nunjucks template in."""
    if not re.search(r"\{[{%#]", template):
        return str(template)
    try:
        # Jinja drops a final line break, and Nunjucks does not.
        compiled = compile_template("nunjucks", template + "\n", {}, "", 0)
        return compiled.render(variables, "user")[0]["content"]
    except MissingVariable as missing:
        if missing.name == "env":
            raise Untranslatable("it reads the environment", "write the value out") from None
        raise Untranslatable(f'it uses "{missing.name}", which the test lacks', "give it a value") from None


def is_named(wanted: Node | None, labels: Collection[str]) -> bool:
    """Whether a test's `prompts` or `providers` admits one with these labels."""
    patterns = [str(node).removeprefix(FILE) for node in as_list(wanted)]
    return wanted is None or any(
        fnmatchcase(label, pattern) or label.startswith(f"{pattern}:")
        for pattern in patterns
        for label in labels
    )


class Source:
    """The config and the files around it. The new suites go into its folder."""

    def __init__(self, files: Files, config: Fields, notes: Notes) -> None:
        self.files, self.config, self.notes = files, config, notes
        # Top-level keys that only hold what a `$ref` points at.
        self.referred_to: set[str] = set()
        self._documents: dict[str, Node] = {config.path: config}
        self._read = 0
        # The number of each unnamed server, by its address.
        self.servers: dict[str, int] = {}
        # The names that endpoints and adapters have taken.
        self.endpoints: set[str] = set()
        self.adapters: set[str] = set()
        # The keys of promptfoo's `context` that checks need from the adapter of a provider.
        self.context_keys: set[str] = set()
        self._checks = CheckReader(Fields("", 0), files, config.path)

    def from_suite(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{posixpath.dirname(self.config.path)}")

    def beside_suite(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.config.path), name)

    def paths(self, reference: Text) -> list[str]:
        written = reference.strip().removeprefix(FILE)
        if CODE.search(written):
            raise Untranslatable(f"{written} is code", "write out what it gives")
        if "://" in written:
            raise Untranslatable(
                f"{written} is not in the repository", "save it there, as CSV if it is a sheet"
            )
        return self.files.glob(self.locate(reference, written))

    def locate(self, reference: Text, written: str) -> str:
        near = relative_to(reference.path, written)
        if self.files.exists(near):
            return near
        # promptfoo reads most paths from the config's folder, even in a file that lies elsewhere.
        path = relative_to(self.config.path, written)
        from_root = posixpath.normpath(written)
        repeats_folder = from_root.startswith(f"{posixpath.dirname(self.config.path)}/")
        if repeats_folder and not self.files.exists(path) and self.files.exists(from_root):
            message = f"{written} is read from the repository's root; promptfoo looked for {path}"
            self.notes.add(reference, message, "see whether that is the file you meant")
            return from_root
        return path

    def script(self, reference: Text) -> UserScript:
        """Reads `file://code.py:name`. The file must exist."""
        written = reference.strip().removeprefix(FILE).removeprefix("python:")
        file, _, function = written.partition(":")
        if not file.endswith((".py", *JAVASCRIPT_ENDINGS)) or not re.fullmatch(r"[\w.$]*", function):
            raise Untranslatable(f"{written} is no file of Python or JavaScript", "call it from one")
        path = self.locate(reference, file)
        self.files.text(path)
        return UserScript("python" if path.endswith(".py") else "javascript", path, function or None)

    def file_value(self, path: str) -> FileValue:
        value = FileValue(self.files.text(path).strip())
        value.path = path
        return value

    def media_value(self, path: str, variable: str) -> MediaValue:
        self.files.bytes(path)
        # The file's name may give the answer away.
        value = MediaValue(f"(attached: {variable})")
        value.path = path
        return value

    def document(self, path: str) -> Node:
        if path not in self._documents:
            self._documents[path] = documents.parse(self.files.text(path), path)
        return self._documents[path]

    def load(self, node: Node) -> Node:
        """Follows `$ref`, and `file://` to a document or a text."""
        node = self.resolve(node)
        if not (isinstance(node, Text) and node.startswith(FILE)):
            return node
        path = self.paths(node)[0]
        return (
            self.document(path) if path.endswith(DOCUMENTS) else Text(self.files.text(path).strip(), path, 1)
        )

    def copy_of(self, node: Node) -> Any:
        """Gives a value to write into the suite, with the content of each file that it names."""
        node = self.resolve(node)
        if isinstance(node, Fields):
            return {str(key): self.copy_of(value) for key, value in node.items()}
        if isinstance(node, Items):
            return [self.copy_of(item) for item in node]
        value = typed(self.load(node))
        if is_file(node):
            self.note_copy(node)
        return value

    def note_copy(self, reference: Text) -> None:
        message = (
            f"{reference.removeprefix(FILE)} is copied into the suite, so a later edit of it is not tested"
        )
        self.notes.add(reference, message, "make each edit in the suite too")

    def require_valid(self, check: Written, variables: Mapping[str, Any]) -> None:
        """Raises InputError where a suite would refuse the check for a case with these variables."""
        read = self._checks.read(documents.parse_json(json.dumps(check), "", 0))
        mistakes = read.evaluator.mistakes(variables)
        if mistakes:
            raise InputError(mistakes)

    def resolve(self, node: Node) -> Node:
        self._read += 1
        if self._read > limits.EXPANDED_VALUES:
            raise input_error("the config expands to too many values", "split it", self.config.path, 1)
        for _ in range(limits.NESTING):
            if not (isinstance(node, Fields) and isinstance(pointer := node.get("$ref"), Text)):
                return node
            target = self._pointed_at(pointer)
            if isinstance(target, Fields) and len(node) > 1:
                merged = Fields(node.path, node.line)
                merged.update({**target, **{key: value for key, value in node.items() if key != "$ref"}})
                target = merged
            node = target
        raise error_at(node, "$ref points at itself", "write the value out")

    def _pointed_at(self, pointer: Text) -> Node:
        file, _, fragment = pointer.partition("#")
        node = self.document(self.paths(Text(file, pointer.path, pointer.line))[0] if file else pointer.path)
        steps = [step.replace("~1", "/").replace("~0", "~") for step in fragment.split("/")[1:]]
        self.referred_to.update(steps[:1])
        for step in steps:
            if isinstance(node, Items) and step in map(str, range(len(node))):
                node = node[int(step)]
            elif isinstance(node, Fields) and step in node:
                node = node[step]
            else:
                raise error_at(pointer, f"{pointer} points at nothing", "correct the $ref")
        return node

    def section(self, fields: Fields, key: str) -> Fields:
        node = Fields(fields.path, fields.line) if is_blank(fields.get(key)) else self.load(fields[key])
        if not isinstance(node, Fields):
            raise error_at(node, f"{key} must be a mapping", "write it as key: value pairs")
        return node

    def entries(self, fields: Fields, key: str) -> list[Node]:
        return as_list(self.resolve(fields[key])) if key in fields else []

    def note_unread(
        self, fields: Fields, what: str, read: Collection[str], unsupported: Collection[str] = ()
    ) -> None:
        """Notes each key that is not `read`. `unsupported` are those that have an effect in promptfoo."""
        for key in fields:
            if key in unsupported:
                remedy = "see whether the suite needs it"
                self.notes.leave_out(key, f'"{key}" in {what}', "a suite has nothing like it", remedy)
            elif key not in read:
                remedy = suggest(key, [*read, *unsupported], "see whether the suite needs it")
                self.notes.add(key, f'"{key}" in {what} is no known key of promptfoo, and is ignored', remedy)
