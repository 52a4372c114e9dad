"""Adapters for assertions in Python, and for JavaScript that needs a file or a real answer."""

import json
import keyword
import posixpath
import textwrap
from dataclasses import dataclass, field
from typing import Any

from prompttest.onboard.drafts import Written, unused
from prompttest.promptfoo.adapters import identifier, read_part
from prompttest.promptfoo.source import Source, UserScript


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
    # By each of the user's files: the code that imports it.
    imports: dict[str, str] = field(default_factory=dict)

    @property
    def language(self) -> str:
        return "python" if self.name.endswith(".py") else "javascript"

    def text(self) -> str:
        shared, gap = read_part("assertions.mjs"), "\n\n"
        if self.language == "python":
            shared, gap = read_part("assertions.py"), "\n\n\n"
        imports = "\n".join(self.imports.values())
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
        # The name of the module of each of the user's files.
        self._modules: dict[str, str] = {}

    def has(self, check: Written) -> bool:
        """Whether the check calls one of these files, which are not yet written."""
        if not isinstance(check, dict):
            return False
        return any(str(check.get(file.language)).startswith(f"{file.name}:") for file in self._files)

    def function_in(self, script: UserScript, python_default: str) -> str:
        """Writes the expression that gives a file's function."""
        if script.path not in self._modules:
            stem = posixpath.splitext(posixpath.basename(script.path))[0]
            self._modules[script.path] = unused(f"file_{identifier(stem)}", self._taken, "_")
        module = self._modules[script.path]
        if script.kind == "python":
            if not self._module_name(script.path):
                module = f"run_file({self._source.from_suite(script.path)!r})"
            return f"{module}.{script.function or python_default}"
        return f"exported({module}, {json.dumps(script.function or 'default')})"

    def add_python(self, function: CheckFunction, scripts: list[UserScript]) -> Written:
        """`scripts` are the files whose functions it calls."""
        for script in scripts:
            if script.path not in self._python.imports:
                self._python.imports[script.path] = self._python_import(script.path)
        options = ", ".join(f"{name}={value!r}" for name, value in function.options.items())
        body = textwrap.indent("\n".join(function.statements), "    ")
        start, rest = f"@assertion({options})\ndef ", f"(output, context):\n{body}"
        check = self._add(self._python, function, start, rest)
        # No import leads the gate to these.
        if run := [
            self._source.from_suite(each.path) for each in scripts if not self._module_name(each.path)
        ]:
            check["depends_on"] = run
        return check

    def add_javascript(self, function: CheckFunction, scripts: list[UserScript]) -> Written:
        file = self._typescript if any(script.is_typescript for script in scripts) else self._javascript
        for script in scripts:
            relative = self._source.from_suite(script.path)
            specifier = relative if relative.startswith("../") else f"./{relative}"
            file.imports[script.path] = (
                f"import * as {self._modules[script.path]} from {json.dumps(specifier)};"
            )
        body = "".join(f"  {statement}\n" for statement in function.statements)
        options = json.dumps(function.options, ensure_ascii=False)
        rest = f" = assertion({options}, async (output, context) => {{\n{body}}});"
        return self._add(file, function, "export const ", rest)

    def files(self) -> dict[str, str]:
        """Gives the text of each adapter that is needed, by its path from the root."""
        return {self._source.beside_suite(file.name): file.text() for file in self._files if file.functions}

    def _add(self, file: _AdapterFile, function: CheckFunction, start: str, rest: str) -> dict[str, Any]:
        if (start, rest) not in file.functions:
            file.functions[start, rest] = unused(f"check_{identifier(function.title)}", self._taken, "_")
        return {file.language: f"{file.name}:{file.functions[start, rest]}"}

    def _python_import(self, path: str) -> str:
        # promptfoo lets a script import the files beside it.
        code = f"sys.path.append(str(HERE / {posixpath.dirname(self._source.from_suite(path)) or '.'!r}))"
        module = self._module_name(path)
        return f"{code}\nimport {module} as {self._modules[path]}" if module else code

    def _module_name(self, path: str) -> str | None:
        """None for a file whose path is no module's name, which is run instead."""
        for candidate in (path, self._source.from_suite(path)):
            names = candidate.removesuffix(".py").split("/")
            if all(part.isidentifier() and not keyword.iskeyword(part) for part in names):
                return ".".join(names)
        return None
