"""Finds where the gate would send another prompt than the application does.

Only a candidate is refused for it. A baseline is spared, so that its repair can be compared with it.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from prompttest.core.errors import Problem
from prompttest.core.text import clip, some
from prompttest.models.types import Model
from prompttest.prompts.formats import interpolation, split_reference, whole_source_file, wire
from prompttest.prompts.prompt import Gap, Part, Prompt
from prompttest.prompts.templates import substitution
from prompttest.prompts.templates.foreign_syntax import CodeSpans, ForeignTag, foreign_tags
from prompttest.prompts.templates.template import line_at
from prompttest.repo.files import as_named_in
from prompttest.suite.model_reader import takes_same_params
from prompttest.suite.types import Suite
from prompttest.suite.validation import offered_tools

_AMOUNT = re.compile(r"\s*-?[\d.,]+\s*\w{0,8}\s*|")
_IF_TEXT = "if it is meant as text, put it between backticks"


def find_prompt_mistakes(suite: Suite) -> list[Problem]:
    """Gives at most one mistake, as its remedy changes how all the rest is read."""
    prompt = suite.configuration.prompt
    mistakes = (each for listed in prompt.as_listed for each in _PromptChecker(suite, listed).mistakes())
    return list(islice(mistakes, 1))


def find_gaps(suite: Suite) -> list[Problem]:
    """Finds what the prompt's file adds to the application's requests, and the suite would leave out."""
    prompt, model = suite.configuration.prompt, suite.configuration.model
    if not isinstance(model, Model) or not prompt.model:
        return []
    found = [gap.problem for gap in prompt.gaps if not filling_of(gap, suite)]
    if prompt.model.params and suite.own_params is None and not takes_same_params(model, prompt.model):
        message = f"{prompt.path} sets {some(list(prompt.model.params))} for another API than that of {model}"
        remedy = "write them under the model's params as this API takes them, or write params: {}"
        found.append(Problem(message, remedy, suite.path, suite.lines["model"]))
    return found


def filling_of(gap: Gap, suite: Suite) -> object:
    """Gives what the suite says in a gap's place. It is empty if the suite says nothing."""
    prompt, model = suite.configuration.prompt, suite.configuration.model
    if not isinstance(model, Model):
        return None
    match gap.key:
        case "model" if "model" in suite.lines:
            return str(model)
        case "api" if "model" in suite.lines:
            return model.api
        case "params":
            names = set(gap.names)
            if prompt.model and not takes_same_params(model, prompt.model):
                names.update(wire.parameters(model.provider, dict.fromkeys(gap.names)))
            return {name: model.params[name] for name in names.intersection(suite.own_params or ())}
        case "tools" if offered_tools(suite.configuration).issuperset(gap.names):
            tools = [tool.identity() for tool in prompt.tools if not gap.names or tool.name in gap.names]
            return tools or ("tools" in (suite.own_params or ()) and model.params["tools"])
        case "vars" if all(gap.names[0] in case.variables for case in suite.cases):
            return {repr(case.variables[gap.names[0]]) for case in suite.cases}
    return None


class _PromptChecker:
    def __init__(self, suite: Suite, prompt: Prompt) -> None:
        self._suite, self._prompt = suite, prompt
        self._values: list[Mapping[str, Any]] = [case.variables for case in suite.cases]
        checked = {
            name
            for case in suite.cases
            for check in case.checks_and_scores
            for name in check.evaluator.variables
        }
        self._given = {name for values in self._values for name in values} - {"expected"}
        self._unused = self._given - checked - suite.configuration.prompt.variables
        # With `template: default`, the user has said that other engines' tags are text.
        self._expects_tags = self._prompt.engine == "default" and self._prompt.engine_is_named

    def mistakes(self) -> Iterator[Problem]:
        prompt, suite = self._prompt, self._suite
        written = as_named_in(suite.path, prompt.path)
        if source_file := whole_source_file(prompt, written):
            yield Problem(*source_file, suite.path, suite.lines.get("prompt", 1))
        if prompt.engine == "none":
            return
        yield from self._formatted_by_the_code()
        for part in (*prompt.parts, *prompt.includes):
            code = CodeSpans(part.text)
            for tag in foreign_tags(prompt.engine, part.text):
                if self._is_meant_as_tag(tag, tag.position in code):
                    message = f"{clip(' '.join(tag.written.split()), 60)} would be sent as it stands"
                    yield _at(part, tag.position, message, self._remedy(tag))
            if prompt.engine in substitution.ENGINES:
                yield from self._unfilled(part, code)

    def _formatted_by_the_code(self) -> Iterator[Problem]:
        """Finds braces that str.format reads in its own way, in a constant whose file calls it."""
        prompt = self._prompt
        path, constant = split_reference(prompt.reference)
        if prompt.engine != "default" or prompt.engine_is_named or not constant or not path.endswith(".py"):
            return
        from prompttest.prompts.formats.code_usage import engines_in_code

        for part in prompt.parts:
            without_names = re.sub(rf"\{{{substitution.WORD}\}}", lambda name: " " * len(name[0]), part.text)
            brace = re.search(r"[{}]", without_names)
            name = constant.rpartition(".")[2]
            if brace and engines_in_code(prompt.sources[part.path], path, name) == {"format"}:
                message = (
                    f"the code fills in {constant} with str.format, which reads this brace in another way"
                )
                yield _at(part, brace.start(), message, f"add template: format to {self._suite.path}")

    def _is_meant_as_tag(self, tag: ForeignTag, is_in_code: bool) -> bool:
        if tag.is_certain:
            # Prompts for str.format often have their JSON sample in a code block.
            is_example = self._expects_tags or (is_in_code and tag.engine != "format")
            return not is_example or bool(tag.names & self._unused - {"input"})
        if tag.engine == "dollar" and tag.written.startswith("${") and self._prompt.engine == "default":
            return not self._expects_tags and self._is_no_price(tag.written[2:-1])
        return bool(tag.names & self._unused) and not (is_in_code and "input" in tag.names)

    def _is_no_price(self, name: str) -> bool:
        """Tells whether `${name}` gets values that are no amounts, so that its $ is no currency sign."""
        values = [substitution.look_up(name, each) for each in self._values]
        texts = [str(value) for value in values if value is not substitution.ABSENT]
        return bool(texts) and not any(text and _AMOUNT.fullmatch(text) for text in texts)

    def _remedy(self, tag: ForeignTag) -> str:
        prompt = self._prompt
        if tag.engine is None:
            return "no template engine here reads it; test the code that fills it in, as an application"
        if prompt.engine == "default":
            otherwise = "or template: default if it is meant as text"
            return f"add template: {tag.engine} to {self._suite.path}, {otherwise}"
        if tag.is_certain:
            return f"write it in the prompt's own template language; {_IF_TEXT}"
        name = min(tag.names & self._unused)
        return f"write {interpolation.placeholder(prompt.engine, name)}, which this prompt's engine fills in"

    def _unfilled(self, part: Part, code: CodeSpans) -> Iterator[Problem]:
        """Finds placeholders such as `{{user.name}}` that stay text for want of a value."""
        placeholders = substitution.find_placeholders(self._prompt.engine, part.text)
        for placeholder in dict.fromkeys(placeholders):
            name, first = placeholder.name, placeholder.name.partition(".")[0]
            if placeholder.kind not in ("likely", "possible"):
                continue
            is_meant = placeholder.kind == "likely" and placeholder.position not in code
            is_meant = is_meant and not self._expects_tags
            if not is_meant and not self._given & {name, first}:
                continue
            cases = self._suite.cases
            lacking = [
                case for case in cases if substitution.look_up(name, case.variables) is substitution.ABSENT
            ]
            has_keys = any(isinstance(values.get(first), dict) for values in self._values)
            if lacking and (is_meant or has_keys or len(lacking) < len(cases)):
                cause = f'case "{lacking[0].id}" has no "{name}"'
                message = f"{placeholder.written} would be sent as it stands, as {cause}"
                yield _at(part, placeholder.position, message, f"add it under vars; {_IF_TEXT}")


def _at(part: Part, position: int, message: str, remedy: str) -> Problem:
    return Problem(message, remedy, part.path, part.line + line_at(part.text, position) - 1)
