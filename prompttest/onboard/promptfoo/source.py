"""What all parts of a promptfoo config share: `$ref`, `file://` and Nunjucks."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, error_at, is_blank
from prompttest.onboard.new_suite import Notes, Untranslatable
from prompttest.repo.files import Files, relative_to
from prompttest.suite import documents
from prompttest.suite.templates import MissingVariable, compile_template

FILE = "file://"
DOCUMENTS = (".yaml", ".yml", ".json", ".jsonl")
CODE = re.compile(r"\.(py|[cm]?[jt]s|rb|go|sh)(:[\w.]+)?$|^(exec|python|package):")
_PLAIN_PLACEHOLDER = re.compile(r"\{\{ *[A-Za-z_]\w* *\}\}")


def has_logic(template: str) -> bool:
    """Whether it needs more of Nunjucks than `{{ name }}`."""
    return bool(re.search(r"\{[{%#]", _PLAIN_PLACEHOLDER.sub("", template)))


def render(template: str, variables: Mapping[str, Any]) -> str:
    """Jinja stands in for Nunjucks, which copies it."""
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
    def __init__(self, files: Files, config: Fields, notes: Notes) -> None:
        self.files, self.config, self.notes = files, config, notes
        # Top-level keys that only hold what a `$ref` points at.
        self.referred_to: set[str] = set()
        self._documents: dict[str, Node] = {config.path: config}
        self._read = 0

    def paths(self, reference: Text) -> list[str]:
        written = reference.strip().removeprefix(FILE)
        if CODE.search(written):
            raise Untranslatable(f"{written} is code", "write out what it gives")
        if "://" in written:
            raise Untranslatable(
                f"{written} is not in the repository", "save it there, as CSV if it is a sheet"
            )
        near = relative_to(reference.path, written)
        # promptfoo reads most paths from the config's folder, even in a file that lies elsewhere.
        is_near = reference.path == self.config.path or self.files.exists(near)
        return self.files.glob(near if is_near else relative_to(self.config.path, written))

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
        self, fields: Fields, what: str, read: Collection[str], known: Collection[str] = ()
    ) -> None:
        for key in fields:
            if key in known:
                self.notes.add(key, f'"{key}" in {what} is left out', "a suite has nothing like it")
            elif key not in read:
                remedy = suggest(key, [*read, *known], "see whether the suite needs it")
                self.notes.add(key, f'"{key}" in {what} is not known, and is left out', remedy)
