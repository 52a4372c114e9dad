"""A .prompty body: Jinja, cut into messages at lines such as `system:`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prompttest.core.messages import Message
from prompttest.prompts.templates.jinja import compile_jinja, find_includes
from prompttest.prompts.templates.template import MARK, Template

__all__ = ["compile_prompty", "find_includes"]

_ROLE = r"system|developer|user|assistant"
_TAGS = r"(?:[ \t]*+\{%[^%\n]*+%\})*+"
# The role itself may come from a value, as in a loop over earlier turns. Its line must be the template's.
_SPEAKER = rf"(?:{_ROLE}|\{{\{{[^{{}}\n]*+\}}\}})(?:\[[^\]\n]*+\])?"
_ROLE_LINE = re.compile(
    rf"^({_TAGS})([ \t]*+#?[ \t]*+{_SPEAKER}[ \t]*+:[ \t]*+)(?={_TAGS}$)", re.IGNORECASE | re.MULTILINE
)
_FILLED_ROLE_LINE = re.compile(rf"\s*+#?\s*+({_ROLE})(?:\[[^\]\n]*+\])?\s*+:\s*+", re.IGNORECASE)


def _mark_role_lines(text: str) -> str:
    """Marks them before values are filled in, so that no value can start a message."""
    return _ROLE_LINE.sub(lambda line: f"{line[1]}{MARK}{line[2]}{MARK}", text)


def compile_prompty(text: str, includes: Mapping[str, str]) -> Template:
    marked_includes = {name: _mark_role_lines(source) for name, source in includes.items()}
    body = compile_jinja(_mark_role_lines(text), marked_includes)

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        turns: list[tuple[str, list[str]]] = [("system", [])]
        for number, piece in enumerate(body.render(values, role)[0]["content"].split(MARK)):
            role_line = _FILLED_ROLE_LINE.fullmatch(piece) if number % 2 else None
            if role_line:
                turns.append((role_line[1].lower(), []))
            else:
                turns[-1][1].append(piece)
        contents = ((speaker, "".join(pieces).strip()) for speaker, pieces in turns)
        return [{"role": speaker, "content": content} for speaker, content in contents if content]

    return replace(body, render=render)
