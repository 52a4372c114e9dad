"""The values that source code puts into a string itself, as with `${name}` or an f-string's `{name}`."""

import re
from dataclasses import replace

from prompttest.core.serialize import digest
from prompttest.core.text import clip
from prompttest.prompts.prompt import Part, Prompt
from prompttest.prompts.templates.template import MARK

# Holds a placeholder's name and, for an expression, the name of its variable after `\1`.
INTERPOLATED = re.compile(f"{MARK}([^\0\1]+)(?:\1([^\0]+))?{MARK}")
# An expression's variable is a key that the user has to write.
_MAX_NAME_CHARACTERS = 200
# How an engine writes a placeholder. All the others write {{name}}.
_SPELLINGS = {"javascript": "${%s}", "dollar": "${%s}", "format": "{%s}"}


def interpolated(name: str) -> str:
    """Gives what holds a value's place in a constant's text, until the engine is known."""
    return f"{MARK}{name}{MARK}"


def interpolated_expression(source: str, code: str) -> str:
    """Does the same for an expression, which no engine could read. `code` is without any formatting."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", source)[:3])
    name = clip(" ".join(source.split()), _MAX_NAME_CHARACTERS)
    return interpolated(f"value_of_{words}_{digest(code)[:6]}\1{name}")


def placeholder(engine: str, name: str) -> str:
    return _SPELLINGS.get(engine, "{{%s}}") % name


def _escaped(text: str, engine: str) -> str:
    if engine == "javascript":
        return text.replace("${", '${"${"}')
    return text.replace("{", "{{").replace("}", "}}")


def with_parts(prompt: Prompt, parts: tuple[Part, ...], own_engine: str) -> Prompt:
    """Gives the prompt these parts of a constant. `own_engine` prints values as the constant's language does.

    If the suite names an engine, the application hands the finished string to it, so nothing is escaped.
    """
    if not any(MARK in part.text for part in parts):
        return replace(prompt, parts=parts)
    is_only_engine = not prompt.engine_is_named or prompt.engine == "none"
    is_only_engine = is_only_engine or (own_engine, prompt.engine) == ("javascript", "dollar")
    engine = own_engine if is_only_engine else prompt.engine
    written = []
    expressions: dict[str, str] = {}
    for part in parts:
        expressions.update((name, source) for name, source in INTERPOLATED.findall(part.text) if source)
        text = _escaped(part.text, engine) if is_only_engine else part.text
        text = INTERPOLATED.sub(lambda match: placeholder(engine, match[1]), text)
        written.append(replace(part, text=text))
    return replace(prompt, parts=tuple(written), engine=engine, expressions=expressions)
