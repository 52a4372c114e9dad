"""Tells from an application's source which template engine it hands a prompt to."""

import ast
import re
from collections.abc import Iterator

from prompttest.core.errors import InputError

# By the function's name as it is written in the call.
_FUNCTIONS = {
    r"(.*\.)?(from_template|from_messages|fromTemplate|fromMessages|(Chat)?PromptTemplate)": "format",
    r"(.*\.)?(from_string|render_template_string)|jinja2\.(Template|Environment)": "jinja",
    r"nunjucks\.(render|renderString|compile)": "nunjucks",
    r"(?i:handlebars|hbs)\.compile": "handlebars",
    r"(?i:mustache|chevron|pystache)\.render": "mustache",
    r"string\.Template": "dollar",
}
# LangChain's `template_format`.
_TEMPLATE_FORMATS = {"jinja2": "jinja", "mustache": "mustache"}


def engine_of_function(function: str) -> str | None:
    """Names the engine of a function that takes a template, such as `Handlebars.compile`."""
    return next((engine for pattern, engine in _FUNCTIONS.items() if re.fullmatch(pattern, function)), None)


def engines_in_code(source: str, path: str, constant: str) -> set[str]:
    """Lists the engines that a Python or JavaScript file uses on this constant."""
    try:
        if path.lower().endswith(".py"):
            return set(_in_python(source, path, constant))
        return set(_in_javascript(source, path, constant))
    except (InputError, LookupError, RecursionError):
        return set()


def _in_python(source: str, path: str, constant: str) -> Iterator[str]:
    from prompttest.prompts.formats.python_syntax import parse_module

    module = parse_module(source, path)
    nodes = list(ast.walk(module))
    # `from jinja2 import Template` makes Template stand for jinja2.Template.
    full_names = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    definitions = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and _is_python_name(node.targets[0], constant)
    ]
    for call in nodes:
        if not isinstance(call, ast.Call):
            continue
        match call.func:
            case ast.Attribute(attr="format" | "format_map", value=owner) if _is_python_name(owner, constant):
                # A LangChain template has the method too, whatever its engine.
                if not any(map(_engine_of_call, definitions)):
                    yield "format"
        takes_it = any(_is_python_name(node, constant) for node in _arguments(call))
        if takes_it or call in definitions:
            yield from filter(None, [_engine_of_call(call, full_names)])


def _engine_of_call(call: ast.expr, full_names: dict[str, str] | None = None) -> str | None:
    if not isinstance(call, ast.Call):
        return None
    function = ast.unparse(call.func)
    engine = engine_of_function((full_names or {}).get(function, function))
    for keyword in call.keywords:
        if engine and keyword.arg == "template_format" and isinstance(keyword.value, ast.Constant):
            return _TEMPLATE_FORMATS.get(str(keyword.value.value), engine)
    return engine


def _arguments(call: ast.Call) -> Iterator[ast.expr]:
    """Yields the arguments, also those in lists and tuples, as in `[("system", PROMPT)]`."""
    waiting = [*call.args, *(keyword.value for keyword in call.keywords)]
    while waiting:
        argument = waiting.pop()
        yield argument
        if isinstance(argument, ast.List | ast.Tuple):
            waiting += argument.elts


def _is_python_name(node: ast.expr, constant: str) -> bool:
    """Tells whether it is `NAME`, `module.NAME` or `table["NAME"]`."""
    match node:
        case (
            ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name)))
        ):
            return name == constant
    return False


def _in_javascript(source: str, path: str, constant: str) -> Iterator[str]:
    from prompttest.prompts.formats import javascript_syntax as js

    for call in js.descendants(js.parse(source, path), "call_expression"):
        engine = engine_of_function(js.text_of(js.field(call, "function")))
        if not engine:
            continue
        names = list(js.descendants(js.field(call, "arguments"), "identifier", "property_identifier"))
        if call.parent and call.parent.type == "variable_declarator":
            names.append(js.field(call.parent, "name"))
        if constant in map(js.text_of, names):
            yield engine
