"""Adapters for assertions in Python, and for those in JavaScript files.

They import the user's files by name, so that an edit of one counts as an edit of the tests.
"""

import json
import keyword
import posixpath
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

from prompttest.onboard.new_suite import Written, unused
from prompttest.onboard.promptfoo.adapters.code_parts import identifier, read_part
from prompttest.onboard.promptfoo.source import Source
from prompttest.onboard.promptfoo.target import Script


@dataclass(frozen=True)
class CheckFunction:
    title: str
    # The body of a function of `output` and `context`.
    statements: list[str]
    threshold: float | None
    is_negated: bool
    config: Any

    @property
    def options(self) -> dict[str, Any]:
        options = {"threshold": self.threshold, "negated": self.is_negated or None, "config": self.config}
        return {name: value for name, value in options.items() if value is not None}


@dataclass
class _AdapterFile:
    name: str
    # Each function's name, by its code before and after the name.
    functions: dict[tuple[str, str], str] = field(default_factory=dict)
    # By each of the user's files: the code that imports it, and the name of its module.
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def language(self) -> str:
        return "python" if self.name.endswith(".py") else "javascript"

    def text(self) -> str:
        shared, gap = read_part("assertions.mjs"), "\n\n"
        if self.language == "python":
            shared, gap = read_part("assertions.py"), "\n\n\n"
        imports = "\n".join(code for code, _ in self.imports.values())
        shared = shared.replace("\nIMPORTS\n", f"\n{imports}\n" if imports else "")
        functions = [start + name + rest for (start, rest), name in self.functions.items()]
        return gap.join([shared, *functions]) + "\n"


class CheckAdapters:
    """Collects the functions of one import, in one file for each language."""

    def __init__(self, source: Source, name: str) -> None:
        self._source = source
        # An adapter's ending decides whether node is set up for TypeScript.
        self._python, self._javascript, self._typescript = self._files = [
            _AdapterFile(f"{identifier(name)}_assertions{ending}") for ending in (".py", ".mjs", ".mts")
        ]
        self._taken: set[str] = set()

    def has(self, check: Written) -> bool:
        """Whether the check calls one of these files, which are not yet written."""
        if not isinstance(check, dict):
            return False
        return any(str(check.get(file.language)).startswith(f"{file.name}:") for file in self._files)

    def add_python(self, function: CheckFunction) -> Written:
        options = ", ".join(f"{name}={value!r}" for name, value in function.options.items())
        body = textwrap.indent("\n".join(function.statements), "    ")
        return self._add(
            self._python, function, f"@assertion({options})\ndef ", f"(output, context):\n{body}"
        )

    def add_file(self, script: Script, function: CheckFunction) -> Written:
        module = self._module(script)
        if script.kind == "python":
            call = f"return {module}.{script.function or 'get_assert'}(output, context)"
            return self.add_python(replace(function, statements=[*function.statements, call]))
        call = f"return exported({module}, {json.dumps(script.function or 'default')})(output, context);"
        body = "".join(f"  {statement}\n" for statement in [*function.statements, call])
        options = json.dumps(function.options, ensure_ascii=False)
        rest = f" = assertion({options}, (output, context) => {{\n{body}}});"
        return self._add(self._file_for(script), function, "export const ", rest)

    def files(self) -> dict[str, str]:
        """Gives the text of each adapter that is needed, by its path from the root."""
        return {self._source.beside_suite(file.name): file.text() for file in self._files if file.functions}

    def _file_for(self, script: Script) -> _AdapterFile:
        if script.kind == "python":
            return self._python
        return self._typescript if script.is_typescript else self._javascript

    def _add(self, file: _AdapterFile, function: CheckFunction, start: str, rest: str) -> Written:
        if (start, rest) not in file.functions:
            file.functions[start, rest] = unused(f"check_{identifier(function.title)}", self._taken, "_")
        return {file.language: f"{file.name}:{file.functions[start, rest]}"}

    def _module(self, script: Script) -> str:
        """Imports the script's file once, and gives the name of its module."""
        imports = self._file_for(script).imports
        if script.path not in imports:
            stem = posixpath.splitext(posixpath.basename(script.path))[0]
            name = unused(f"file_{identifier(stem)}", self._taken, "_")
            relative = self._source.from_suite(script.path)
            if script.kind == "python":
                line = self._python_import(script.path, name)
            else:
                specifier = relative if relative.startswith("../") else f"./{relative}"
                line = f"import * as {name} from {json.dumps(specifier)};"
            imports[script.path] = (line, name)
        return imports[script.path][1]

    def _python_import(self, path: str, name: str) -> str:
        relative = self._source.from_suite(path)
        # promptfoo lets a script import the files beside it.
        folder = f"sys.path.append(str(HERE / {posixpath.dirname(relative) or '.'!r}))\n"
        for candidate in (path, relative):
            names = candidate.removesuffix(".py").split("/")
            if all(part.isidentifier() and not keyword.iskeyword(part) for part in names):
                return f"{folder}import {'.'.join(names)} as {name}"
        message = f"Python cannot import {path} by its name, so an edit of it is not noticed"
        self._source.notes.add(self._source.config, message, "rename it without hyphens, and import again")
        return f"{folder}{name} = types.SimpleNamespace(**runpy.run_path(str(HERE / {relative!r})))"
