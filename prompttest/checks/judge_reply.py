"""Reads a verdict from a judge's reply, also where the judge strays from the format that it was given."""

import json
import re

from prompttest.checks.check import Judgement
from prompttest.core.text import clip, well_formed

_VERDICT_WORD = re.compile(r"\b(?:PASS|FAIL)\b")
_VERDICT_FIELD = re.compile(r"""["']verdict["']\s*+:\s*+["']\s*+(\w*+)\s*+["']""", re.IGNORECASE)
_REASON_FIELD = re.compile(r"""["']reason["']\s*+:\s*+["'](.*)["']""", re.IGNORECASE | re.DOTALL)
_OBJECT_START = re.compile(r"""\{\s*+["']""")
_VERDICT_FIRST = re.compile(
    r"[*\s]*+(?:(?i:verdict):[*\s]*+)?(?P<verdict>PASS|FAIL)[*.]*+(?:[ \t]*+(?:[-–—:\n]|$)|\s)(?P<reason>.*)",
    re.DOTALL,
)
_VERDICT_LAST = re.compile(
    r"(?P<reason>.*)\n\**+(?i:verdict)\**+:[* ]*+(?P<verdict>PASS|FAIL)[*.\s]*+", re.DOTALL
)


def parse_reply(text: str) -> Judgement | None:
    """Gives None where the reply has no verdict, or could be read both ways."""
    start = _OBJECT_START.search(text)
    if start and _VERDICT_FIELD.search(text):
        return _from_object(text, start.start(), text.rfind("}") + 1)
    match = _VERDICT_FIRST.fullmatch(text) or _VERDICT_LAST.fullmatch(text)
    if not match or len(set(_VERDICT_WORD.findall(text))) > 1:
        return None
    return _judgement(match["verdict"], match["reason"])


def _from_object(text: str, start: int, end: int) -> Judgement | None:
    before, body, after = text[:start], text[start:end], text[end:]
    pairs, outside = _fields(body), f"{before} {after}"
    # A judge may quote an answer that poses as a verdict, so all that it says must agree.
    verdicts = [str(value) for key, value in pairs if key == "verdict"]
    verdicts += _VERDICT_FIELD.findall(outside) + _VERDICT_WORD.findall(outside)
    fields = dict(pairs)
    is_in_a_sentence = "reason" not in fields and any(map(str.isalpha, after))
    if (
        len({verdict.strip().upper() for verdict in verdicts}) > 1
        or "verdict" not in fields
        or is_in_a_sentence
    ):
        return None
    return _judgement(str(fields["verdict"]), str(fields.get("reason") or ""))


def _fields(body: str) -> list[tuple[str, object]]:
    """Lists the object's own fields, also those that are repeated. What is nested in one is not a field."""
    try:
        # Not strictly, which lets a line break stand inside a string.
        pairs = json.loads(body, strict=False, object_pairs_hook=list)
        return [(key.lower(), value) for key, value in pairs]
    except (ValueError, RecursionError):
        pass
    # Quotes inside the reason make it no JSON, but leave both fields plain to see.
    if body.count("{") != body.count("}"):
        return []
    fields: list[tuple[str, object]] = [("verdict", verdict) for verdict in _VERDICT_FIELD.findall(body)]
    if reason := _REASON_FIELD.search(_VERDICT_FIELD.sub("", body)):
        fields.append(("reason", reason[1]))
    return fields


def _judgement(verdict: str, reason: str) -> Judgement | None:
    verdict = verdict.strip().upper()
    if verdict not in ("PASS", "FAIL"):
        return None
    return Judgement(verdict == "PASS", clip(" ".join(well_formed(reason).split()), 300) or "no reason given")
