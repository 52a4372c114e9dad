"""Ids for cases that have none. An id is made from what the case sends, so a corrected label keeps it."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from prompttest.core.nodes import show
from prompttest.core.serialize import digest
from prompttest.suite.cases.case import Case
from prompttest.suite.cases.columns import is_note, with_roots

MAX_WORDS = 5
MAX_CHARACTERS = 32
HASH_DIGITS = 8
# \w leaves out the combining marks of Arabic and the Indic scripts.
_WORD = re.compile(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]+")


def with_ids(cases: tuple[Case, ...], placed: Collection[str] | None) -> tuple[Case, ...]:
    """Gives each case without an id one such as `where-is-my-order-3fa9c1d2`.

    `placed` are the variables that the prompt reads, or None for an application, which gets them all.
    Cases that send the same are numbered in their order.
    """
    written = {case.id for case in cases}
    uses: Counter[str] = Counter()
    named = []
    for case in cases:
        if not case.id:
            stem = _derive(case, placed)
            name = ""
            while name in written:
                uses[stem] += 1
                name = stem if uses[stem] == 1 else f"{stem}-{uses[stem]}"
            case = replace(case, id=name)
        named.append(case)
    return tuple(named)


def _derive(case: Case, placed: Collection[str] | None) -> str:
    own = case.origin.variables
    if placed is None:
        placed = [name for name in own if name not in case.checked_variables and not is_note(name)]
    if case.script.placeholders:
        placed = {*placed, *with_roots(case.script.placeholders)}
    # Names are left out, so that a variable can be renamed.
    values = [show(own[name]) for name in sorted(own, key=str.casefold) if name in placed]
    turns = [(turn["role"], turn["content"]) for turn in case.turns]
    code = digest(turns, values, *_beyond_text(case))[:HASH_DIGITS]
    if case.held_out:
        return f"held-out-{code}"
    words = _WORD.findall(_title(turns, values)[:200].lower())[:MAX_WORDS]
    return f"{'-'.join(words)[:MAX_CHARACTERS].rstrip('-') or 'case'}-{code}"


def _beyond_text(case: Case) -> list[object]:
    """What else tells the case apart. The suite's tool results do not, so editing them keeps its id."""
    calls = [call for turn in case.turns for call in turn.get("tool_calls", [])]
    later_turns = [turn["content"] for turn in case.script.later_turns]
    files = [media["sha256"] for media in case.media]
    parts: list[object] = [calls, later_turns, files, case.origin.agent_keys.get("tool_results")]
    if case.script.simulation:
        parts.append(case.script.simulation.goal)
    return parts if any(parts) else []


def _title(turns: list[tuple[str, str]], values: list[str]) -> str:
    """The last question. Among variables it is the shortest sentence, as a document is longer."""
    questions = [content for role, content in turns if role == "user" and content]
    if questions:
        return questions[-1]
    sentences = [value for value in values if value.count(" ", 0, 200) >= 2]
    return min(sentences, key=len) if sentences else " ".join(values)
