"""promptfoo's transforms: JavaScript that rewrites the answer before an assertion sees it."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence

from prompttest.checks.javascript.source import function_body
from prompttest.onboard.drafts import Untranslatable

PARSE = "JSON.parse(output)"
TRIM = "output.trim()"
# Where a model calls tools, promptfoo hands over the calls, or the whole message if it has text too.
TOOL_CALLS = """const calls = (context.messages.at(-1).tool_calls ?? []).map(
  (call) => ({ id: call.id, type: "function", function: { name: call.name, arguments: call.arguments } }));
if (!calls.length) return output;
return output ? { role: "assistant", content: output, tool_calls: calls } : calls;"""
_STEP = re.compile(r"""\??\.([A-Za-z_]\w*)|(?:\?\.)?\[(?:(\d+)|["']([\w -]+)["'])\]""")
_PYTHON_METHODS = {TRIM: "strip", "output.toLowerCase()": "lower", "output.toUpperCase()": "upper"}


def tidied(code: str) -> str:
    """Gives `return x;` as `x`, so that one transform has one spelling."""
    code = code.strip()
    if code.startswith("package:"):
        raise Untranslatable("a package transforms the answer first", "write the transform into the check")
    if "\n" in code or ";" in code.rstrip(";"):
        return code
    return code.removeprefix("return ").rstrip(";")


def _keys(code: str, root: str) -> list[str | int] | None:
    """Gives the keys of `root.a[0]`, or None for any other code."""
    rest = code.removeprefix(root)
    if rest == code or _STEP.sub("", rest):
        return None
    keys = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(rest)]
    return None if "length" in keys else keys


def as_jmespath(code: str, root: str) -> str | None:
    keys = _keys(code, root)
    if keys is None:
        return None
    path = ""
    for key in keys:
        if isinstance(key, int):
            path += f"[{key}]"
        else:
            path += "." + (key if key.isascii() and key.isidentifier() else json.dumps(key))
    return path.removeprefix(".") or "@"


def json_path_of(transforms: Sequence[str]) -> str | None:
    """Gives the JMESPath of transforms that only pick a part of the answer's JSON."""
    steps = [step for step in transforms if step != TRIM]
    if not steps:
        return "@"
    if not all(step.startswith("output") for step in steps[1:]):
        return None
    return as_jmespath(steps[0] + "".join(step.removeprefix("output") for step in steps[1:]), PARSE)


def only_cleans(transforms: Sequence[str]) -> bool:
    """Whether they only replace parts of the text, such as a code fence or the model's thoughts."""
    methods = {name for code in transforms for name in re.findall(r"\.(\w+)\(", code)}
    is_inline = not any(code.startswith("file://") for code in transforms)
    return is_inline and "replace" in methods and methods <= {"replace", "replaceAll", "trim"}


def in_javascript(transforms: Sequence[str], functions: Mapping[str, str]) -> list[str]:
    """Writes statements that leave the transformed answer in `output`.

    `functions` has the expression that gives the function of each transform in a file.
    """
    statements = []
    for code in transforms:
        body = "" if code in functions else function_body(code)
        if code in functions:
            statements.append(f"output = await {functions[code]}(output, context);")
        elif body == f"return ({code}\n)" and "\n" not in code and "//" not in code:
            statements.append(f"output = {code};")
        else:
            # A template literal would change if its lines were indented.
            inner = body if "`" in body else textwrap.indent(body, "  ")
            statements.append(f"output = (() => {{\n{inner}\n}})();")
        if code not in (PARSE, TOOL_CALLS, *_PYTHON_METHODS):
            statements.append('if (output == null) throw new Error("the transform gave nothing");')
    return statements


def in_python(transforms: Sequence[str], functions: Mapping[str, str]) -> list[str]:
    """Writes the same statements for a Python check, which only the simplest transforms allow."""
    statements = []
    for code in transforms:
        if code in functions:
            statements.append(f"output = {functions[code]}(output, context)")
            continue
        if code == TOOL_CALLS:
            statements.append('output = with_tool_calls(output, context["messages"][-1])')
            continue
        if code in _PYTHON_METHODS:
            statements.append(f"output = output.{_PYTHON_METHODS[code]}()")
            continue
        value, keys = "json.loads(output)", _keys(code, PARSE)
        if keys is None:
            value, keys = "output", _keys(code, "output")
        if keys is None:
            raise Untranslatable("JavaScript transforms the answer first", "do the same in a python check")
        statements.append(f"output = {value}" + "".join(f"[{key!r}]" for key in keys))
    return statements
