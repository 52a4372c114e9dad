"""OpenAI and Azure have two APIs at one address. Each request takes the one that can serve it."""

import re
from typing import Any

from prompttest.core.answer import Answer
from prompttest.models.providers import chat, responses
from prompttest.models.providers.dialect import Dialect, Json
from prompttest.models.types import Request

_RESPONSES_ONLY = re.compile(
    r"(gpt|o\d).*-(pro|codex|deep-research|cyber|daybreak|rosalind|law|healthcare)\b|codex-|computer-use"
)


def needs_responses(request: Request) -> bool:
    """Whether Chat Completions would refuse this request."""
    model = request.model
    if _RESPONSES_ONLY.match(model.name):
        return True
    has_tools = bool(request.tools) or "tools" in model.params
    reasons = model.params.get("reasoning_effort") != "none"
    return has_tools and reasons and bool(chat.FROM_GPT_5_6.match(model.name))


def write(request: Request) -> tuple[str, Json]:
    if needs_responses(request):
        return responses.write(request)
    return chat.write(request)


def read(body: Any) -> Answer:
    if "choices" in body:
        return chat.read(body)
    return responses.read(body)


DIALECT = Dialect(write, read, caches=chat.needs_breakpoint)
