"""Where the imports of a JavaScript or TypeScript file may lie."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from prompttest.core.errors import InputError
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS
from prompttest.prompts.formats import javascript_syntax as syntax
from prompttest.prompts.formats.javascript_syntax import Syntax
from prompttest.repo.files import Files, relative_to

MAX_EXTENDED_CONFIGS = 10


class JavaScriptImports:
    def __init__(self, files: Files, paths: list[str]) -> None:
        self._files, self._paths, self._listed = files, paths, set(paths)
        self._aliases: dict[PurePosixPath, list[tuple[str, str, str]]] = {}

    def of(self, path: str) -> Iterator[str]:
        if not path.endswith(JAVASCRIPT_ENDINGS):
            return
        for specifier in _specifiers(syntax.parse(self._files.text(path), path)):
            if specifier.startswith("."):
                yield from _spellings(path, specifier)
                continue
            for origin, pattern, target in self._aliases_in(PurePosixPath(path).parent):
                prefix, star, suffix = pattern.partition("*")
                if specifier == pattern or (star and specifier.startswith(prefix)):
                    rest = specifier.removeprefix(prefix).removesuffix(suffix)
                    yield from _spellings(origin, target.replace("*", rest))
            yield from self._workspace_files(specifier)

    def _workspace_files(self, specifier: str) -> list[str]:
        """Lists all the code of the repository's own package of that name. Its entry may be build output."""
        name = "/".join(specifier.split("/")[: 2 if specifier.startswith("@") else 1])
        if name not in self._packages:
            return []
        inside = [path for path in self._paths if path.startswith(self._packages[name])]
        return [path for path in inside if path.endswith((*JAVASCRIPT_ENDINGS, ".json"))]

    @cached_property
    def _packages(self) -> dict[str, str]:
        """The folder of each package below the root, by its name."""
        # Read aside, so that an edit of an unrelated package starts no run.
        files, packages = Files(self._files.tree), {}
        for path in self._paths:
            if path.endswith("/package.json") and "node_modules/" not in path:
                name = _read_json(files, path).get("name")
                if name:
                    packages[syntax.name_of(name)] = path.removesuffix("package.json")
        return packages

    def _aliases_in(self, folder: PurePosixPath) -> list[tuple[str, str, str]]:
        """Lists the aliases that hold in a folder, each as its file, its pattern and a target."""
        if folder not in self._aliases:
            aliases = list(self._aliases_in(folder.parent)) if folder.name else []
            for name in ("tsconfig.json", "jsconfig.json", "package.json"):
                if str(folder / name) in self._listed:
                    aliases += _read_aliases(Files(self._files.tree), str(folder / name))
            self._aliases[folder] = aliases
        return self._aliases[folder]


def _specifiers(tree: Syntax) -> Iterator[str]:
    for node in syntax.descendants(tree, "import_statement", "export_statement", "import_require_clause"):
        source = node.child_by_field_name("source")
        if source:
            yield syntax.name_of(source)
    for call in syntax.descendants(tree, "call_expression"):
        if syntax.text_of(syntax.field(call, "function")) in ("require", "import"):
            for argument in syntax.children(syntax.field(call, "arguments"))[:1]:
                if argument.type in ("string", "template_string"):
                    yield syntax.text_of(argument)[1:-1]


def _spellings(origin: str, specifier: str) -> Iterator[str]:
    """Yields the files that a path may mean. TypeScript writes `./a.js` for `a.ts`."""
    with suppress(InputError):
        path = relative_to(origin, specifier.partition("?")[0])
        stems = [path, posixpath.normpath(f"{path}/index")]
        if path.endswith(JAVASCRIPT_ENDINGS):
            stems = [path.rpartition(".")[0]]
        yield path
        yield from (stem + ending for stem in stems for ending in (*JAVASCRIPT_ENDINGS, ".json"))


def _read_aliases(files: Files, path: str, depth: int = 0) -> list[tuple[str, str, str]]:
    """Reads `paths` and `baseUrl` of a tsconfig.json, or `imports` of a package.json."""
    config = _read_json(files, path)
    options = _members(config.get("compilerOptions"))
    aliases, base = [], "."
    if "baseUrl" in options:
        base = syntax.name_of(options["baseUrl"])
        aliases.append((path, "*", f"{base}/*"))
    for pattern, targets in {**_members(options.get("paths")), **_members(config.get("imports"))}.items():
        for target in syntax.descendants(targets, "string"):
            aliases.append((path, pattern, f"{base}/{syntax.name_of(target)}"))
    if "extends" in config and depth < MAX_EXTENDED_CONFIGS:
        with suppress(InputError):
            extended = relative_to(path, syntax.name_of(config["extends"])).removesuffix(".json")
            aliases += _read_aliases(files, f"{extended}.json", depth + 1)
    return aliases


def _read_json(files: Files, path: str) -> dict[str, Syntax]:
    """Reads it as JavaScript, because a tsconfig.json may have comments."""
    try:
        tree = syntax.parse(f"({files.text(path)}\n)", "config.js")
    except InputError:
        return {}
    objects = syntax.descendants(tree, "object")
    return _members(next(objects, None))


def _members(node: Syntax | None) -> dict[str, Syntax]:
    return syntax.members(node) if node else {}
