"""The values that source code puts into a string itself, as with `${name}` or an f-string's `{name}`."""

import re
from dataclasses import replace

from prompttest.prompts.prompt import Part, Prompt
from prompttest.prompts.templates.template import MARK

INTERPOLATED = re.compile(f"{MARK}([^\0]+){MARK}")
# How an engine writes a placeholder. All the others write {{name}}.
_SPELLINGS = {"javascript": "${%s}", "dollar": "${%s}", "format": "{%s}"}


def interpolated(name: str) -> str:
    """Gives what holds a value's place in a constant's text, until the engine is known."""
    return f"{MARK}{name}{MARK}"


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
    for part in parts:
        text = _escaped(part.text, engine) if is_only_engine else part.text
        text = INTERPOLATED.sub(lambda match: placeholder(engine, match[1]), text)
        written.append(replace(part, text=text))
    return replace(prompt, parts=tuple(written), engine=engine)
