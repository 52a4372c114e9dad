"""Gives an assertion's code the parts of promptfoo's `context` that a check does not have."""

import json
import re
from typing import Any

from prompttest.onboard.new_suite import Untranslatable
from prompttest.promptfoo.assertions.assertion import Assertion
from prompttest.promptfoo.target import without_secrets

_KEY = r"""(?:\??\.|\[["']|\.get\(["'])"""
_NAMES = r"prompt|test|provider|providerResponse|logProbs|trace|metadata"
# The adapter of a provider passes these on, as the arguments of a made-up tool call.
_FROM_ADAPTER = {"prompt", "metadata", "providerResponse"}
_TEST_KEYS = ("metadata", "description")
_REMEDY = "a check has the answer and the variables"


def _names_read(code: str) -> set[str]:
    names = set(re.findall(rf"\bcontext{_KEY}({_NAMES})\b", code))
    # As in `const { metadata } = context` and `(output, { metadata }) =>`.
    for pattern in (r"\{([^{}]{0,200})\}\s*=\s*context\b(?![.?\[])", r"\(\s*output\s*,\s*\{([^{}]{0,200})\}"):
        for keys in re.findall(pattern, code):
            names.update(re.findall(rf"(?:^|,)\s*({_NAMES})\b", keys))
    return names


def reads_from_adapter(code: str) -> bool:
    """Whether it needs what only a real answer has, so that it cannot be tried on a made-up one."""
    return bool(_names_read(code) & _FROM_ADAPTER)


def context_statements(assertion: Assertion, code: str, language: str) -> list[str]:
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
