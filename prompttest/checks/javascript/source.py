"""Reads the code of a `javascript` check."""

import re
from functools import lru_cache

from prompttest.checks.javascript.engine import ENGINE, StoppedError
from prompttest.core.errors import input_error

MAX_CHARACTERS = 100_000
# How many of a line's last semicolons are tried as the end of its statements. The rest are in strings.
MAX_SEMICOLONS = 20


def function_body(code: str) -> str:
    """Turns an expression, `statements; expression` on one line, or a body into a function's body.

    The engine's own parser decides which it is. Raises InputError.
    """
    if not code or len(code) > MAX_CHARACTERS:
        message = f"the JavaScript must have 1 to {MAX_CHARACTERS:,} characters"
        raise input_error(message, "write an expression, as in output.includes('yes')")
    try:
        for body in _with_return_added(code.rstrip("; \t\n")):
            if ENGINE.syntax_error(body) is None:
                return body
        error = ENGINE.syntax_error(code)
    except StoppedError as stopped:
        raise input_error(str(stopped), "write an expression, or the body of one function") from None
    if error:
        remedy = "write an expression or a function body; in YAML, put it in quotes or in a | block"
        raise input_error(f"bad JavaScript: {error}", remedy)
    if not re.search(r"\breturn\b", code):
        raise input_error("the JavaScript returns nothing", "write return before its last expression")
    return code


def _with_return_added(code: str) -> list[str]:
    # The line break ends a comment, and keeps a string that was split at a semicolon from being valid.
    bodies = [f"return ({code}\n)"]
    if "\n" not in code:
        ends = [semicolon.end() for semicolon in re.finditer(";", code)][-MAX_SEMICOLONS:]
        bodies += [f"{code[:end]} return ({code[end:]}\n)" for end in reversed(ends)]
    return bodies


@lru_cache(maxsize=1024)
def relies_on(code: str, name: str, is_global: bool) -> bool:
    """Whether the code spells out this name and never allows for its absence, as `name ?? 5` would."""
    word = re.escape(name)
    if not re.search(rf"(?<![\w$]){word}(?![\w$])", code):
        return False
    if is_global:
        return not re.search(rf"(?:typeof[\s(]*|(?:globalThis|this)\.){word}\b", code)
    aliases = re.findall(rf"\b(\w+)\s*=\s*[\w.?]*[.\[]['\"]?{word}\b", code)
    either = "|".join([word, *aliases])
    # A default, a condition, `?.`, or a comparison with nothing.
    tested_after = rf"\b(?:{either})(?:['\"]\])?\s*(?:\?|\|\||&&|[!=]==?\s*(?:undefined|null)\b)"
    default_in_braces = rf"[{{,]\s*{word}\s*=[^=]"
    tested_before = (
        rf"(?:typeof\s*\(?|!|\b(?:if|isArray|Boolean)\s*\()\s*[\w.?]*(?:\[['\"])?\b(?:{either})\b"
        r"(?!\s*[.(<>]|\s*[!=]=(?!=?\s*['\"](?:undefined|string|number|object|function)))"
    )
    return not re.search(f"{tested_after}|{default_in_braces}|{tested_before}", code)
