"""Lays drafts out as the files that a person would have written, and writes them into the repository."""

import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from prompttest.checks.kinds import KINDS
from prompttest.core.errors import InputError, Problem, input_error
from prompttest.core.nodes import Text, typed
from prompttest.models.types import Model
from prompttest.onboard.drafts import STAND_IN, Draft, Written, slug, unused
from prompttest.repo.git import Repository
from prompttest.repo.trees import DiskTree, Tree, WorkingTree
from prompttest.suite.discovery import SUFFIXES, stem
from prompttest.suite.loader import load_suite


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            # YAML would read these as line breaks.
            style = '"' if re.search("[\r\x85\u2028\u2029]", data) else "|" if "\n" in data else None
            if not style and (data == "<<" or not isinstance(typed(Text(data, plain=True)), str)):
                style = '"'
            return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)
        node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            spelled = json.dumps(data, ensure_ascii=False)
            node.flow_style = len(spelled) < 72 and "\\n" not in spelled and '"id": ' not in spelled
        return node


class _BlockDumper(_Dumper):
    def serialize(self, node: Any) -> None:
        node.flow_style = False
        super().serialize(node)


def dump(document: Any, is_block: bool = False) -> str:
    """Writes what is short on one line. With `is_block`, the outermost list or mapping is never so."""
    dumper = _BlockDumper if is_block else _Dumper
    return yaml.dump(document, Dumper=dumper, allow_unicode=True, sort_keys=False, width=10**6)


def describe(problems: Iterable[Problem]) -> list[str]:
    """Writes each distinct problem once, with all its lines."""
    lines: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for problem in sorted(problems, key=lambda problem: (problem.path or "", problem.line or 0)):
        lines[problem.path or "", problem.message, problem.help].append(problem.line or 1)
    described = []
    for (path, message, remedy), (first, *others) in lines.items():
        also = f" (also on line{'s' * (len(others) > 1)} {', '.join(map(str, others))})" if others else ""
        described += [f"{path}:{first}: {message}{also}", f"  help: {remedy}"]
    # They quote other people's files, and go into a terminal and a YAML comment.
    return ["".join(sign if sign.isprintable() else " " for sign in line) for line in described]


def written_model(model: Model) -> dict[str, Any]:
    written: dict[str, Any] = {
        "provider": model.provider,
        "name": model.name,
        "api": model.api,
        "params": model.params,
    }
    written |= {"headers": model.headers, "allow_alias": model.allow_alias}
    return {key: value for key, value in written.items() if value}


def _test_set(draft: Draft) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Gives the suite's `vars`, `checks` and `every_case`, and its cases without what they all share."""
    names: dict[str, str] = {}
    named: dict[str, Written] = {}
    taken = {*KINDS, STAND_IN}

    def refer(title: str | None, check: Written) -> Written:
        if not (name := slug(title or "", "_")):
            return check
        if (key := json.dumps([name, check])) not in names:
            names[key] = unused(name, taken, "_")
            named[names[key]] = check
        return names[key]

    lists = [{json.dumps(c): c for c in (refer(*pair) for pair in case.checks)} for case in draft.cases]
    stand_in = [] if draft.awaits_checks else [STAND_IN]
    if stand_in and not all(lists):
        named[STAND_IN] = {"min_length": 1}
    checks_used = Counter(key for checks in lists for key in checks)
    values_used = Counter(json.dumps(item) for case in draft.cases for item in case.variables.items())
    everywhere = max(len(draft.cases), 2)
    shared, cases, ids = dict(draft.variables), [], set[str]()
    for number, (case, checks) in enumerate(zip(draft.cases, lists, strict=True), 1):
        own: dict[str, Any] = {}
        for name, value in case.variables.items():
            if values_used[json.dumps([name, value])] == everywhere:
                shared[name] = value
            elif name not in draft.variables or draft.variables[name] != value:
                own[name] = value
        own_checks = [check for key, check in checks.items() if checks_used[key] < everywhere]
        written = {
            "id": unused(slug(case.title) or f"case-{number}", ids),
            "input": case.input,
            "vars": own,
            "attach": list(case.attach),
            "checks": own_checks if checks else stand_in,
        }
        cases.append({key: value for key, value in written.items() if value})
    every_case = [check for key, check in lists[0].items() if checks_used[key] == everywhere]
    return {"vars": shared, "checks": named, "every_case": every_case}, cases


def lay_out(drafts: list[Draft], folder: str, name: str, comment: list[str]) -> dict[str, str]:
    """Gives each new file's text, by its path. Suites with the same cases share one file of them."""
    files = {}
    test_sets = [_test_set(draft) for draft in drafts]
    is_shared = len(drafts) > 1 and all(cases == test_sets[0][1] for _, cases in test_sets)
    for draft, (common, cases) in zip(drafts, test_sets, strict=True):
        suite = {
            "prompt": draft.prompt and posixpath.relpath(f"/{draft.prompt}", f"/{folder}"),
            "template": draft.template,
            "model": draft.model and written_model(draft.model),
            "depends_on": draft.depends_on,
            "tools": draft.tools,
            "judge": draft.judge and written_model(draft.judge),
            "budget": draft.budget,
            **common,
            "scores": draft.scores,
            "cases": f"{name}.cases.yaml" if is_shared else cases,
        }
        header = "".join(f"# {line}".rstrip() + "\n" for line in comment)
        body = dump({key: value for key, value in suite.items() if value})
        files[posixpath.join(folder, draft.file_name)] = header + body
        files |= draft.new_files
    if is_shared:
        files[posixpath.join(folder, f"{name}.cases.yaml")] = dump(test_sets[0][1])
    return files


@dataclass(frozen=True)
class WriteReport:
    """What `import` or `init` did. Paths run from the repository's root."""

    written: tuple[str, ...] = ()
    # Cases carried over, by suite. A starter case does not count.
    cases: tuple[tuple[str, int], ...] = ()
    notes: tuple[Problem, ...] = ()
    # What `prompttest check` still finds.
    mistakes: tuple[Problem, ...] = ()
    # Those of the notes that are about something that was left out.
    left_out: tuple[Problem, ...] = ()
    # The commands that set the other tool's further models beside each suite's.
    compare_commands: tuple[str, ...] = ()


class Destination:
    def __init__(self, folder: Path) -> None:
        """Takes the git repository around `folder`. Outside one, the working directory or `folder`."""
        here, self._repository = Path.cwd().resolve(), None
        try:
            self._repository = Repository.around(folder)
            self.root = self._repository.root.resolve()
        except InputError:
            self.root = here if folder.resolve().is_relative_to(here) else folder.resolve()

    @classmethod
    def holding(cls, file: Path) -> tuple["Destination", str]:
        if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            raise input_error(f"{file} is not a file", "give its path from the working directory")
        destination = cls(file.parent)
        return destination, (file.parent.resolve() / file.name).relative_to(destination.root).as_posix()

    def tree(self) -> Tree:
        """Gives the files as they are now. In git, ignored files such as .env stay unread."""
        return WorkingTree(self._repository) if self._repository else DiskTree(self.root)

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def create(self, files: dict[str, str]) -> tuple[Problem, ...]:
        """Writes all the files, or none if one exists. Gives the mistakes that are left in the suites."""
        if existing := [path for path in files if self.has(path)]:
            remedy = "nothing was written; move it away, or choose another name with --name"
            raise InputError(Problem(f"{path} exists already", remedy) for path in existing)
        for path, text in files.items():
            try:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                with (self.root / path).open("x", encoding="utf-8", newline="\n") as file:
                    file.write(text)
            except OSError as error:
                raise input_error(f"cannot write {path}: {error.strerror}", "check its folder") from None
        tree, mistakes = self.tree(), list[Problem]()
        for path in files:
            try:
                if path.endswith(SUFFIXES):
                    load_suite(tree, path, stem(path)).validated()
            except InputError as error:
                mistakes += error.problems
        return tuple(mistakes)
