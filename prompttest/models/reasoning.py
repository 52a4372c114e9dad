"""Reasoning that a server leaves in the text of an answer."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from prompttest.core.answer import Answer
from prompttest.core.messages import json_object
from prompttest.models.types import Request

TAGS = ("think", "reasoning")
_OPENING_TAG = re.compile(rf"\s*<({'|'.join(TAGS)})>")


def without_reasoning(request: Request, answer: Answer) -> Answer:
    """Takes inline reasoning out of the answer's text.

    A tag that the request names stays: the prompt asked for it, so the application receives it too.
    """
    found = [tag for tag in TAGS if f"{tag}>" in answer.text]
    if not found:
        return answer
    unasked = [tag for tag in found if not _names_tag(request, tag)]
    return replace(answer, text=strip_reasoning(answer.text, unasked))


def strip_reasoning(text: str, tags: Sequence[str] = TAGS) -> str:
    """Drops the blocks of reasoning that the text starts with. One that never ends takes all the rest."""
    start = 0
    if "think" in tags:
        start = _after_lone_closing_tag(text)
    while (opening := _OPENING_TAG.match(text, start)) and opening[1] in tags:
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            return ""
        start = end + len(closing)
    return text[start:].lstrip() if start else text


def _after_lone_closing_tag(text: str) -> int:
    """Some chat templates open the block themselves, so the answer holds only its end."""
    before, closing, _ = text.partition("</think>")
    # An answer that is one JSON object only quotes the tag.
    if not closing or "<think>" in before or json_object(text) is not None:
        return 0
    return len(before) + len(closing)


def _names_tag(request: Request, tag: str) -> bool:
    mention = re.compile(rf"</?{tag}[\s/>]|\b{tag}\W{{1,3}}(xml )?tags?\b", re.IGNORECASE)
    texts = [message["content"] for message in request.messages]
    texts += [json.dumps(tool.identity()) for tool in request.tools]
    return any(mention.search(text) for text in texts)
