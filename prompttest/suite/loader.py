"""Reads one suite file and all that it names. All of its mistakes are reported together."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from prompttest import limits
from prompttest.checks.check import Check
from prompttest.errors import InputError, Problem, Problems
from prompttest.hashing import digest
from prompttest.models.types import APPLICATIONS, Model
from prompttest.nodes import (
    Fields,
    Node,
    Text,
    as_choice,
    as_count,
    as_fields,
    as_list,
    as_number,
    as_text,
    blaming,
    error_at,
    is_blank,
    require,
    typed,
    unknown_keys,
)
from prompttest.stats.rule import Rule
from prompttest.suite import documents, templates
from prompttest.suite.case_reader import CaseReader, read_variables
from prompttest.suite.check_reader import CheckReader, read_function
from prompttest.suite.files import Files, Reads, relative_to
from prompttest.suite.formats import read_prompt, wire
from prompttest.suite.prompt import Prompt
from prompttest.suite.trees import Tree
from prompttest.suite.types import Case, Configuration, Suite
from prompttest.suite.validation import find_mistakes

KEYS = (
    *("prompt", "template", "version", "reason", "model", "judge", "pass_rule"),
    *("vars", "checks", "every_case", "cases", "depends_on"),
)
MODEL_KEYS = ("provider", "name", "params", "api")
RULE_KEYS = ("runs", "required", "follow_up", "alpha", "decide_by")
NO_PROMPT = Prompt("", "", ())


@dataclass(frozen=True)
class Loaded:
    """A suite file, as far as it could be read."""

    name: str
    path: str
    reads: Reads
    # None without a prompt and a model. Where there are problems, the rest may be incomplete.
    partial: Suite | None
    problems: tuple[Problem, ...]

    def validated(self) -> Suite:
        """The suite, fit to run as the candidate. Raises InputError."""
        problems = Problems()
        problems.found = [*self.problems, *(find_mistakes(self.partial) if self.partial else [])]
        problems.raise_any()
        assert self.partial
        return self.partial


def load_suite(tree: Tree, path: str, name: str, with_cases: bool = True) -> Loaded:
    files, problems, suite = Files(tree), Problems(), None
    with problems.collect():
        fields = as_fields(documents.parse_yaml(files.text(path), path, problems=problems), "a suite")
        suite = _SuiteReader(fields, files, path, problems).read(name, with_cases)
    located = (problem if problem.path else replace(problem, path=path, line=1) for problem in problems.found)
    return Loaded(name, path, files.reads, suite, InputError(located).problems)


class _SuiteReader:
    def __init__(self, fields: Fields, files: Files, path: str, problems: Problems) -> None:
        self._files, self._path, self._problems = files, path, problems
        problems.found += unknown_keys(fields, "the suite", KEYS)
        self._fields = Fields(fields.path, fields.line)
        self._fields.update((key, node) for key, node in fields.items() if not is_blank(node))

    def read(self, name: str, with_cases: bool) -> Suite | None:
        fields, collect = self._fields, self._problems.collect
        prompt = model = judge = version = reason = None
        rule, variables, depends_on = Rule(), {}, {}
        with collect():
            prompt = self._prompt()
        with collect():
            depends_on = self._dependencies()
        with collect():
            if "model" in fields or (prompt and not prompt.model):
                node = require(fields, "model", "the suite", "{provider: openai, name: gpt-6-luna}")
                model = self._with_code(_inheriting(self._model(node, "model"), node, prompt), depends_on)
            elif prompt and prompt.model:
                model = self._with_code(prompt.model, depends_on)
        with collect():
            judge = self._model(fields["judge"], "judge") if "judge" in fields else None
        with collect():
            rule = _rule(fields["pass_rule"]) if "pass_rule" in fields else rule
        with collect():
            variables = read_variables(fields.get("vars"))
        with collect():
            version, reason = (
                as_text(fields[k], k).strip() if k in fields else None for k in ("version", "reason")
            )
        cases = self._cases(variables, prompt) if with_cases else ()
        if not prompt or not model:
            return None
        lines = {str(key): getattr(key, "line", 1) for key in fields}
        configuration = Configuration(prompt, model)
        return Suite(
            name,
            self._path,
            configuration,
            cases,
            rule,
            judge,
            version,
            reason,
            variables,
            tuple(depends_on),
            lines,
        )

    def _prompt(self) -> Prompt:
        fields, model = self._fields, self._fields.get("model")
        if "prompt" not in fields and isinstance(model, Fields) and model.get("provider") in APPLICATIONS:
            return NO_PROMPT
        reference = as_text(require(fields, "prompt", "the suite", "support-reply.md"), "the prompt's path")
        engine = (
            as_choice(fields["template"], "template", templates.CHOICES) if "template" in fields else None
        )
        with blaming(reference):
            prompt = read_prompt(self._files, self._path, reference, engine)
            prompt.variables  # noqa: B018 - compiles the templates, which may be broken
        return prompt

    def _dependencies(self) -> dict[str, str]:
        """A hash of each file that `depends_on` names."""
        found = {}
        for node in as_list(self._fields.get("depends_on")):
            with blaming(node):
                pattern = relative_to(self._path, as_text(node, "depends_on"))
                for path in self._files.glob(f"{pattern}/**" if str(node).endswith("/") else pattern):
                    content = self._files.bytes(path).replace(b"\r\n", b"\n")
                    found[path] = hashlib.sha256(content).hexdigest()
        return found

    def _model(self, node: Node, what: str) -> Model:
        fields = as_fields(node, what, MODEL_KEYS)
        provider = as_text(require(fields, "provider", what, "openai"), "the provider").strip().lower()
        if not re.fullmatch(r"[a-z][a-z0-9_.-]{0,40}", provider):
            raise error_at(
                node, f'"{provider}" is no provider\'s name', "its address belongs in NAME_BASE_URL"
            )
        if what == "judge" and provider in APPLICATIONS:
            raise error_at(node, "the judge must be a model", "use a python check for code of your own")
        name = as_text(require(fields, "name", what, "gpt-6-luna"), "the model's name")
        params = Fields(node.path, node.line)
        if not is_blank(fields.get("params")):
            params = as_fields(fields["params"], "params")
        for key in params:
            if provider not in APPLICATIONS and wire.is_reserved(key, params[key]):
                raise error_at(key, f'params cannot set "{key}"', "remove it; the gate sets it itself")
        api = as_choice(fields["api"], "api", ("chat", "responses")) if "api" in fields else None
        if provider == "python":
            name = Text(read_function(self._files, self._path, name)[0])
        return Model(provider, name.strip(), typed(params), api)

    def _with_code(self, model: Model, depends_on: dict[str, str]) -> Model:
        node = self._fields.get("model")
        if not model.is_application:
            if depends_on:
                raise error_at(
                    self._fields["depends_on"],
                    "depends_on is for a model that is your own application",
                    "remove it, or use provider: python or provider: endpoint",
                )
            return model
        if model.provider == "endpoint" and "depends_on" not in self._fields:
            raise error_at(
                node, "an endpoint needs depends_on", "list its files, so that their changes are tested"
            )
        source = self._files.text(model.name.rpartition(":")[0]) if model.provider == "python" else None
        return replace(model, code=digest(source, sorted(depends_on.items())))

    def _cases(self, variables: dict[str, Any], prompt: Prompt | None) -> tuple[Case, ...]:
        fields, problems = self._fields, self._problems
        named = Fields(self._path, 1)
        if not isinstance(fields.get("checks", named), Fields):
            remedy = "write name: {contains: ...}; a list of checks for all cases goes under every_case"
            problems.add(error_at(fields["checks"], "the suite's checks must be named", remedy))
        else:
            named = as_fields(fields.get("checks", named), "checks")
        checks = CheckReader(named, self._files, self._path)
        used = set(prompt.variables if prompt else ())
        for name in named:
            with problems.collect():
                used |= checks.read(Text(name, self._path, named[name].line)).test.variables
        every_case: list[Check] = []
        before = len(problems.found)
        for node in as_list(fields.get("every_case")):
            with problems.collect():
                every_case.append(checks.read(node))
        is_whole, before = len(problems.found) == before, len(problems.found)
        reader = CaseReader(
            self._files, checks, problems, every_case if is_whole else None, variables, frozenset(used)
        )
        cases = reader.read(fields.get("cases"))
        if not cases and len(problems.found) == before:
            problems.add(
                error_at(fields.get("cases", fields), "the suite has no cases", "add some under cases")
            )
        return cases


def _inheriting(model: Model, node: Node, prompt: Prompt | None) -> Model:
    """A suite that only pins or swaps the name keeps testing the parameters in the prompt's own file."""
    own = prompt and prompt.model
    if not own or "params" in node or model.is_application or model.api not in (None, own.api):
        return model
    if wire.dialect(own.provider) != wire.dialect(model.provider):
        return model
    return replace(model, params=own.params, api=own.api)


def _rule(node: Node) -> Rule:
    fields = as_fields(node, "pass_rule", RULE_KEYS)
    runs = as_count(fields["runs"], "runs", 1, limits.RUNS) if "runs" in fields else Rule.runs
    settings: dict[str, Any] = {"runs": runs, "required": math.ceil(runs * 4 / 5)}
    if "required" in fields:
        settings["required"] = as_count(fields["required"], "required", 1, runs)
    if "follow_up" in fields:
        settings["follow_up"] = as_count(fields["follow_up"], "follow_up", 0, limits.FOLLOW_UP_RUNS)
    if "alpha" in fields:
        settings["alpha"] = as_number(fields["alpha"], "alpha", 1e-6, 0.5)
    if "decide_by" in fields:
        settings["decide_by"] = as_choice(fields["decide_by"], "decide_by", ("both", "cases", "checks"))
    return Rule(**settings)
