"""Builds checks as a suite writes them, keeping literal text literal."""

from typing import Any

from prompttest.checks.regex import escaped
from prompttest.core import placeholders
from prompttest.onboard.new_suite import Untranslatable, Written

_ANCHORS = {"contains": "{}", "starts_with": "^{}", "ends_with": "{}$", "equals_exactly": "^{}$"}
_OPPOSITES = {
    "contains": "not_contains",
    "not_contains": "contains",
    "regex": "not_regex",
    "not_regex": "regex",
}


def text_check(kind: str, text: str, ignore_case: bool = False, template: str | None = None) -> Written:
    """Writes a check for a literal text, or for `template`, which gives that text through placeholders."""
    if not text:
        raise Untranslatable("its text is empty", "give it a text")
    flag = {"ignore_case": True} if ignore_case else {}
    # Our ignore_case takes ß for ss, and lowering both sides does not. Neither does a pattern.
    folds_too_much = ignore_case and "ss" in text.casefold()
    looks_like_template = not template and placeholders.names_in(text)
    # A text check takes a final line break for a slip.
    if folds_too_much or looks_like_template or text.endswith("\n"):
        return {"regex": _ANCHORS[kind].format(escaped(text)), **flag}
    return {kind: template or text, **flag}


def judge_check(criterion: str, template: str | None = None) -> dict[str, Any]:
    # With spaces inside them, braces are no placeholder, and read the same to a judge.
    literal = placeholders.PATH_PLACEHOLDER.sub(
        lambda match: f"{{ {placeholders.name_of(match)} }}", criterion
    )
    return {"judge": (template or literal).strip()}


def negated(check: Written) -> Written:
    if isinstance(check, dict):
        kind = next(iter(check))
        if kind == "not":
            inner: Written = check["not"]
            return inner
        if kind in _OPPOSITES:
            return {_OPPOSITES.get(key, key): value for key, value in check.items()}
    return {"not": check}


def grouped(kind: str, checks: list[Written]) -> Written:
    """Writes `all_of` or `any_of`, without needless nesting."""
    flat: list[Written] = []
    for check in checks:
        flat += check[kind] if isinstance(check, dict) and kind in check else [check]
    if not flat:
        raise Untranslatable("its list is empty", "remove it")
    return flat[0] if len(flat) == 1 else {kind: flat}
