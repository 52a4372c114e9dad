"""Assertions in JavaScript and Python. The code is carried over as it stands, with its transforms first."""

import ast
import json
import re
import textwrap
from typing import Any

import prompttest.promptfoo.transforms as transforms
from prompttest.checks.javascript.engine import ENGINE
from prompttest.checks.javascript.source import function_body
from prompttest.core.nodes import Text, as_list, as_text
from prompttest.onboard.drafts import Untranslatable, Written
from prompttest.promptfoo.adapters.checks import CheckFunction
from prompttest.promptfoo.assertions.assertion import (
    Assertion,
    reads_fields_in_javascript,
    reads_fields_in_python,
)
from prompttest.promptfoo.source import CODE, UserScript, is_file, render, without_secrets
from prompttest.prompts.formats.prompt_file import word

# How many of the last statements' ends are tried as the start of the result.
MAX_LINES_TRIED = 30
_FUNCTION = re.compile(r"\s*(async\s+)?(\(?\s*output\b[\w\s,]*\)?\s*=>|function\b[^(]*\(\s*output\b)")
_READS_TOOL_CALLS = re.compile(
    r"""\.function\b|["']function["']\]|\btool_?[cC]alls\b|\.arguments\b|tool_use"""
)

_KEY = r"""(?:\??\.|\[["']|\.get\(["'])"""
_NAMES = r"prompt|test|provider|providerResponse|logProbs|trace|metadata"
# The adapter of a provider passes these on, as the arguments of a made-up tool call.
_FROM_ADAPTER = {"prompt", "metadata", "providerResponse"}
_TEST_KEYS = ("metadata", "description")
_REMEDY = "a check has the answer and the variables"


def text_in_javascript(assertion: Assertion, condition: str) -> Written:
    """Writes a check of `text`, the transformed answer, for a condition that no plainer check can hold."""
    if not assertion.transforms:
        return assertion.signed({"javascript": f"const text = output;\nreturn {condition};"})
    for node in as_list(assertion.fields.get("value")):
        if isinstance(node, Text) and is_file(node):
            assertion.scope.source.note_copy(node)
    body = [
        'const text = typeof output === "string" ? output : JSON.stringify(output);',
        f"return {condition};",
    ]
    steps = assertion.transforms_before("", reads_fields=False)
    statements, scripts = _preparation(assertion, steps, "", "javascript")
    if scripts or _reads_tool_calls(steps, "") or _reads_from_adapter("\n".join(steps)):
        function = CheckFunction(assertion.kind, [*statements, *body], None, assertion.is_negated, None)
        return assertion.scope.adapters.add_javascript(function, scripts)
    return assertion.signed({"javascript": "\n".join([*statements, *body])})


def _config(assertion: Assertion) -> Any:
    if "config" not in assertion.fields:
        return None
    source = assertion.scope.source
    return without_secrets(source.resolve(assertion.fields["config"]), source.notes)


def _preparation(
    assertion: Assertion, steps: tuple[str, ...], code: str, language: str
) -> tuple[list[str], list[UserScript]]:
    """Writes the statements that give `code` promptfoo's `output` and `context`, and lists their files."""
    all_code = "\n".join([*map(assertion.code_of, steps), code])
    has_other_calls = assertion.scope.provider.tool_names and transforms.TOOL_CALLS not in steps
    if has_other_calls and _READS_TOOL_CALLS.search(all_code):
        raise Untranslatable("it looks for tool calls in the answer's text", "use calls_tool")
    scripts = {step: assertion.script_of(step) for step in steps if is_file(step)}
    if any(script.kind != language for script in scripts.values()):
        reason = "a file in another language transforms the answer first"
        raise Untranslatable(reason, "write the transform into the check")
    adapters = assertion.scope.adapters
    functions = {step: adapters.function_in(script, "get_transform") for step, script in scripts.items()}
    write = transforms.in_python if language == "python" else transforms.in_javascript
    statements = [*_context_statements(assertion, all_code, language), *write(steps, functions)]
    return statements, list(scripts.values())


def _reads_tool_calls(steps: tuple[str, ...], code: str) -> bool:
    """Whether the code may take the calls apart, which inline would be a mistake on an answer of text."""
    return transforms.TOOL_CALLS in steps and (len(steps) > 1 or bool(code))


def _code(assertion: Assertion) -> tuple[str, Text | None]:
    """Gives the code, and the reference to its file if it has one of its own."""
    source, value = assertion.scope.source, as_text(assertion.written_value, "its code")
    if is_file(value) and CODE.search(value):
        return source.files.text(source.script(value).path), value
    if is_file(value):
        source.note_copy(value)
    return render(as_text(source.load(value), "its code"), assertion.scope.variables).rstrip(), None


def _title(script: UserScript) -> str:
    return script.function or script.path.rpartition("/")[2]


def _function(assertion: Assertion, statements: list[str], title: str) -> CheckFunction:
    title = word(assertion.fields.get("metric")) or word(assertion.fields.get("description")) or title
    return CheckFunction(title, statements, assertion.threshold, assertion.is_negated, _config(assertion))


def _javascript(assertion: Assertion) -> Written:
    code, reference = _code(assertion)
    steps = assertion.transforms_before(code, reads_fields_in_javascript(code))
    statements, scripts = _preparation(assertion, steps, code, "javascript")
    adapters = assertion.scope.adapters
    if reference:
        script = assertion.scope.source.script(reference)
        statements.append(f"return {adapters.function_in(script, 'get_assert')}(output, context);")
        return adapters.add_javascript(_function(assertion, statements, _title(script)), [*scripts, script])

    if _FUNCTION.match(code) and ENGINE.syntax_error(f"return ({code.rstrip(';')}\n)") is None:
        code = f"({code.rstrip(';')}\n)(output, context)"
        assertion.note("the function is now called; promptfoo failed every answer for not getting a result")
    elif "\n" in code and not re.search(r"\breturn\b", code):
        code = _with_return(code)
        assertion.note("the last expression is now the result; without return, promptfoo failed every answer")
    if scripts or _reads_from_adapter("\n".join([*steps, code])) or _reads_tool_calls(steps, code):
        # No result, as from `calls[0] && …`, fails the answer.
        result = f"return (() => {{\n{function_body(code)}\n  }})() ?? null;"
        function = _function(assertion, [*statements, result], "assertion")
        return adapters.add_javascript(function, scripts)
    config = _config(assertion)
    if config is not None:
        statements.insert(0, f"context = {{ ...context, config: {json.dumps(config, ensure_ascii=False)} }};")
    if statements:
        code = "\n".join([*statements, function_body(code)])
    check: dict[str, Any] = {"javascript": code.strip()}
    if assertion.threshold is not None:
        check["threshold"] = assertion.threshold
    return assertion.signed(check)


def _with_return(code: str) -> str:
    """Puts `return` before the last expression. The engine's own parser says where that starts."""
    statement_ends = [end.end() for end in re.finditer(r"[;}][ \t]*(?://.*)?\n", code)]
    line_ends = [end.end() for end in re.finditer(r"\n(?=\s*[\w!])", code)]
    for start in [0, *statement_ends[-MAX_LINES_TRIED:], *line_ends[-MAX_LINES_TRIED:]]:
        body = f"{code[:start]}return (\n{code[start:].rstrip('; ')}\n);"
        if ENGINE.syntax_error(body) is None:
            return body
    raise Untranslatable("it returns nothing", "write return before its result")


def _python(assertion: Assertion) -> Written:
    code, reference = _code(assertion)
    steps = assertion.transforms_before(code, reads_fields_in_python(code))
    statements, scripts = _preparation(assertion, steps, code, "python")
    adapters = assertion.scope.adapters
    if reference:
        script = assertion.scope.source.script(reference)
        statements.append(f"return {adapters.function_in(script, 'get_assert')}(output, context)")
        return adapters.add_python(_function(assertion, statements, _title(script)), [*scripts, script])

    body = textwrap.dedent(code).strip()
    if "\n" not in body and not body.startswith("return "):
        body = f"return {body}"
    try:
        ast.parse(f"def check():\n{textwrap.indent(body, '    ')}")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Untranslatable(f"it is not valid Python: {error}", "correct it, and import again") from None
    if not re.search(r"\breturn\b", body):
        raise Untranslatable("it returns nothing", "write return before its result")
    return adapters.add_python(_function(assertion, [*statements, body], "assertion"), scripts)


def _names_read(code: str) -> set[str]:
    names = set(re.findall(rf"\bcontext{_KEY}({_NAMES})\b", code))
    # As in `const { metadata } = context` and `(output, { metadata }) =>`.
    for pattern in (r"\{([^{}]{0,200})\}\s*=\s*context\b(?![.?\[])", r"\(\s*output\s*,\s*\{([^{}]{0,200})\}"):
        for keys in re.findall(pattern, code):
            names.update(re.findall(rf"(?:^|,)\s*({_NAMES})\b", keys))
    return names


def _reads_from_adapter(code: str) -> bool:
    """Whether it needs what only a real answer has, so that it cannot be tried on a made-up one."""
    return bool(_names_read(code) & _FROM_ADAPTER)


def _context_statements(assertion: Assertion, code: str, language: str) -> list[str]:
    """Writes statements that add what `code` reads to `context`. Raises Untranslatable where none can."""
    scope, names, statements = assertion.scope, _names_read(code), []
    available = {"test", *_FROM_ADAPTER} if scope.provider.script else {"test"}
    if names - available:
        raise Untranslatable(f"it reads context.{min(names - available)}", _REMEDY)
    if "test" in names:
        test = _test(assertion, code)
        if language == "python":
            statements.append(f'context["test"] = {{**{test!r}, "vars": context["vars"]}}')
        else:
            written = json.dumps(test, ensure_ascii=False)
            statements.append(f"context = {{ ...context, test: {{ ...{written}, vars: context.vars }} }};")
    for name in sorted(names & _FROM_ADAPTER):
        scope.source.context_keys.add(name)
        assertion.note(f"context.{name} now comes with the answer as a tool call, which a judge sees too")
    if names & _FROM_ADAPTER and language == "python":
        statements.append('context |= json.loads(context["messages"][-1]["tool_calls"][0]["arguments"])')
    elif names & _FROM_ADAPTER:
        statements.append(
            "context = { ...context, ...JSON.parse(context.messages.at(-1).tool_calls[0].arguments) };"
        )
    return statements


def _test(assertion: Assertion, code: str) -> dict[str, Any]:
    other = re.search(r"""\btest(?:["']\])?""" + _KEY + r"(assert|options|threshold|provider)\b", code)
    if other:
        raise Untranslatable(f"it reads context.test.{other[1]}", _REMEDY)
    source, test = assertion.scope.source, assertion.scope.test
    values = {
        key: without_secrets(source.resolve(test[key]), source.notes) for key in _TEST_KEYS if key in test
    }
    defaults = without_secrets(
        source.section(source.section(source.config, "defaultTest"), "metadata"), source.notes
    )
    own = values.get("metadata")
    return values | {"metadata": defaults | (own if isinstance(own, dict) else {})}


CODE_READERS = {"javascript": _javascript, "python": _python}
