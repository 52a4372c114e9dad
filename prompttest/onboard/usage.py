"""Reads from an application's code how it uses a prompt: with which template engine, model and parameters."""

import ast
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prompttest.core.errors import InputError
from prompttest.core.nodes import Text, typed
from prompttest.models.providers import PROVIDERS
from prompttest.models.providers.parameters import folded
from prompttest.onboard.finder import MAX_FILES_READ, is_aside, is_skill, own_paths
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS, split_reference, wire
from prompttest.prompts.formats import javascript_syntax as js
from prompttest.prompts.formats.code_usage import engines_in_code
from prompttest.prompts.formats.python_syntax import parse_module
from prompttest.prompts.prompt import Prompt
from prompttest.prompts.templates.foreign_syntax import CodeSpans, foreign_tags
from prompttest.prompts.templates.substitution import DOLLAR_WORD, find_placeholders
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree

_ENGINE_BY_ENDING = {".hbs": "handlebars", ".handlebars": "handlebars", ".mustache": "mustache"}
# The names of arguments, in lower case and without underscores.
_MODEL = re.compile("model(name|id)?")
_MESSAGES = re.compile("messages|system|instructions|prompt|input|contents")
_SETTINGS = re.compile("config|generationconfig|modelsettings|options")
_PARAMETER = re.compile(
    "temperature|top[pk]|max(completion|output)?tokens|stop(sequences)?|seed"
    "|(frequency|presence)penalty|reasoning(effort)?|thinking|verbosity|responseformat"
)
# Stands for a value that only the running code knows.
_COMPUTED = ...


@dataclass(frozen=True)
class ModelCall:
    """A call that names a model."""

    # The function's name as it is written, at its place.
    function: Text
    # None where the model's name does not tell.
    provider: str | None
    name: str
    params: dict[str, Any]
    # The parameters whose values do not stand in the code.
    computed: tuple[str, ...]


@dataclass(frozen=True)
class _NameInCode:
    """An argument that is given by a name."""

    name: str


@dataclass(frozen=True)
class _CallInCode:
    function: Text
    arguments: dict[str, Any]
    # The code of the function that makes the call.
    surrounding_code: str


def read_code(tree: Tree) -> dict[str, str]:
    """Gives the text of each of the application's files of Python and JavaScript."""
    files, sources = Files(tree), {}
    paths = [path for path in own_paths(tree) if path.lower().endswith((".py", *JAVASCRIPT_ENDINGS))]
    for path in paths[:MAX_FILES_READ]:
        with suppress(InputError):
            sources[path] = files.text(path)
    return sources


def choose_engine(code: dict[str, str], prompt: Prompt) -> str | None:
    """Goes by a call on the prompt itself, or else by its tags. None leaves it to the file or the default."""
    path, key = split_reference(prompt.reference)
    ending = posixpath.splitext(path)[1].lower()
    if is_skill(path):
        return "none"
    if prompt.engine not in ("default", "javascript", "format"):
        return None
    if ending in _ENGINE_BY_ENDING:
        return _ENGINE_BY_ENDING[ending]
    engines: set[str] = set()
    if key:
        name = key.rpartition(".")[2]
        engines.update(*(engines_in_code(text, each, name) for each, text in code.items() if name in text))
    if len(engines) == 1:
        return engines.pop()
    return _engine_by_syntax(prompt) if prompt.engine == "default" else None


def _engine_by_syntax(prompt: Prompt) -> str | None:
    """Goes by the tags that the default engine would send as they stand."""
    text = "\n".join(part.text for part in prompt.parts)
    code = CodeSpans(text)
    tags = list(foreign_tags("default", text))
    for tag in tags:
        if tag.is_certain and (tag.position not in code or tag.engine == "format"):
            return tag.engine
    names = [each for each in find_placeholders("default", text) if each.kind == "required"]
    after_dollar = [
        each for each in names if text.endswith("$", 0, each.position) and "{{" not in each.written
    ]
    bare = [match for match in re.finditer(rf"(?<![{{\w])\${DOLLAR_WORD}", text) if match.start() not in code]
    if len(after_dollar) == len(names) and (names or bare):
        return "dollar"
    if after_dollar:
        # Among other placeholders, the $ is a currency sign. Naming the engine says so.
        return "default"
    return next((tag.engine for tag in tags if tag.engine == "format" and tag.position not in code), None)


def find_model_calls(code: dict[str, str], prompt: Prompt) -> list[ModelCall]:
    """Lists the calls nearest to the prompt: in a function that names it, else in such a file, else all."""
    path, key = split_reference(prompt.reference)
    word = re.compile(rf"(?<!\w){re.escape(key.rpartition('.')[2] if key else posixpath.basename(path))}\b")
    in_function, in_file, elsewhere = list[ModelCall](), list[ModelCall](), list[ModelCall]()
    parsed = _Code(code)
    for each, source in code.items():
        if "model" not in source or (is_aside(each) and not is_aside(path)):
            continue
        for call in parsed.calls_in(each):
            found = _as_model_call(call, parsed)
            if found and word.search(call.surrounding_code):
                in_function.append(found)
            elif found:
                (in_file if word.search(source) else elsewhere).append(found)
    return in_function or in_file or elsewhere


class _Code:
    """Parses each file once, and knows the names that are given one value."""

    def __init__(self, code: dict[str, str]) -> None:
        self._code = code
        self._parsed: dict[str, tuple[list[_CallInCode], list[tuple[str, Any]]]] = {}

    def calls_in(self, path: str) -> list[_CallInCode]:
        return self._parse(path)[0]

    def resolve(self, value: Any, path: str) -> Any:
        """Puts values in the place of names: the file's own, or else those of another file's constants."""
        if isinstance(value, dict):
            return {key: self.resolve(each, path) for key, each in value.items()}
        if not isinstance(value, _NameInCode):
            return value
        values = self._values(value.name, path)
        if not values and value.name.isupper():
            paths = [each for each, text in self._code.items() if value.name in text and not is_aside(each)]
            values = [found for each in paths for found in self._values(value.name, each)]
        return values[0] if values and values.count(values[0]) == len(values) else _COMPUTED

    def _values(self, name: str, path: str) -> list[Any]:
        return [value for each, value in self._parse(path)[1] if each == name]

    def _parse(self, path: str) -> tuple[list[_CallInCode], list[tuple[str, Any]]]:
        if path not in self._parsed:
            read = _read_python if path.lower().endswith(".py") else _read_javascript
            self._parsed[path] = [], []
            with suppress(InputError, LookupError, RecursionError):
                self._parsed[path] = read(self._code[path], path)
        return self._parsed[path]


def _as_model_call(call: _CallInCode, code: _Code) -> ModelCall | None:
    key = next((key for key in call.arguments if _MODEL.fullmatch(folded(key))), None)
    written = code.resolve(call.arguments[key], call.function.path) if key else None
    if not isinstance(written, str) or not re.fullmatch(r"[\w./:@-]+", written):
        return None
    # LiteLLM writes vendor/name, and LangChain vendor:name.
    vendor, name = re.split("[/:]", written, maxsplit=1) if re.search("[/:]", written) else ("", written)
    provider = wire.provider_named(vendor)
    if provider not in PROVIDERS:
        provider, name = wire.provider_of(written), written
    sends_messages = any(_MESSAGES.fullmatch(folded(each)) for each in call.arguments)
    is_client = provider is not None and re.search("(?i)chat|agent|model|llm", call.function)
    if not (sends_messages or is_client) or re.search("embed|whisper|tts|image|dall-e|moderation", name):
        return None

    arguments = dict(call.arguments)
    for each, value in call.arguments.items():
        settings = code.resolve(value, call.function.path) if _SETTINGS.fullmatch(folded(each)) else None
        if isinstance(settings, dict):
            arguments |= settings
    params = {each: value for each, value in arguments.items() if _PARAMETER.fullmatch(folded(each))}
    params = code.resolve(params, call.function.path)
    known = {each: value for each, value in params.items() if _is_known(value)}
    return ModelCall(call.function, provider, name, known, tuple(sorted(params.keys() - known.keys())))


def _is_known(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_known, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


def _read_python(source: str, path: str) -> tuple[list[_CallInCode], list[tuple[str, Any]]]:
    """Gives the file's calls that have named arguments, and each name with a value that it is given."""
    nodes, lines = list(ast.walk(parse_module(source, path))), source.split("\n")
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    calls = []
    for node in nodes:
        if isinstance(node, ast.Call) and any(_MODEL.fullmatch(folded(k.arg or "")) for k in node.keywords):
            around = [each for each in functions if each.lineno <= node.lineno <= (each.end_lineno or 0)]
            scope = around[-1] if around else node
            function = Text(ast.unparse(node.func), path, node.lineno)
            calls.append(
                _CallInCode(function, _keywords(node), "\n".join(lines[scope.lineno - 1 : scope.end_lineno]))
            )
    return calls, list(_python_bindings(nodes))


def _python_bindings(nodes: list[ast.AST]) -> Iterator[tuple[str, Any]]:
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                yield name, _python_value(value)
            case ast.arg(arg=name):
                yield name, _COMPUTED


def _keywords(call: ast.Call) -> dict[str, Any]:
    return {keyword.arg: _python_value(keyword.value) for keyword in call.keywords if keyword.arg}


def _python_value(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name):
            return _NameInCode(name)
        case ast.Attribute(attr=name) if name.isupper():
            return _NameInCode(name)
        case ast.Call(func=function, args=[_, default]) if re.search(
            r"getenv$|environ.get$", ast.unparse(function)
        ):
            return _python_value(default)
        case ast.Call(args=[]):
            # An SDK's own settings, as in GenerateContentConfig(temperature=0).
            return _keywords(node) or _COMPUTED
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _COMPUTED


def _read_javascript(source: str, path: str) -> tuple[list[_CallInCode], list[tuple[str, Any]]]:
    """Gives the file's calls that take an object, and each name with a value that it is given."""
    root, calls = js.parse(source, path), []
    for arguments in js.descendants(root, "arguments"):
        given, call = js.children(arguments), arguments.parent
        if call and given and given[0].type == "object":
            scope = call
            while scope.parent and not re.search("function|method", scope.type):
                scope = scope.parent
            function = Text(js.text_of(js.children(call)[0]), path, js.line_of(call))
            calls.append(
                _CallInCode(
                    function, _javascript_value(given[0]), js.text_of(scope if scope.parent else call)
                )
            )
    bindings = []
    for declarator in js.descendants(root, "variable_declarator"):
        value = declarator.child_by_field_name("value")
        bindings.append(
            (js.text_of(js.field(declarator, "name")), _javascript_value(value) if value else _COMPUTED)
        )
    return calls, bindings


def _javascript_value(node: js.Syntax) -> Any:
    text, parts = js.text_of(node), js.children(node)
    match node.type:
        case "number" | "true" | "false":
            number = typed(Text(text.replace("_", ""), plain=True))
            return _COMPUTED if isinstance(number, str) else number
        case "string" | "template_string" if not re.search(r"\\|\$\{", text):
            return text[1:-1]
        case "identifier" | "shorthand_property_identifier":
            return _NameInCode(text)
        case "array":
            return [_javascript_value(part) for part in parts]
        case "object":
            pairs = [js.children(part) if part.type == "pair" else [part] for part in parts]
            return {js.text_of(pair[0]).strip("'\""): _javascript_value(pair[-1]) for pair in pairs}
        case "as_expression":
            return _javascript_value(parts[0])
        case "binary_expression" if re.match(r"process\.env\.\w+\s*(\?\?|\|\|)", text):
            return _javascript_value(parts[-1])
        case "call_expression":
            # Vercel's ai takes the model as in openai("gpt-6-luna").
            arguments = js.children(parts[-1])
            if (
                len(arguments) == 1
                and wire.provider_named(text.partition("(")[0].partition(".")[0]) in PROVIDERS
            ):
                return _javascript_value(arguments[0])
    return _COMPUTED
