"""Finds where code and settings name a model, and where a change puts another in its place."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from prompttest.core.errors import InputError
from prompttest.repo.files import Files

_COMMENT = re.compile(r"(^|\s)(#|//).*")


def undated(model: str) -> str:
    """A suite has to name a dated version of a model, where the code may name its alias."""
    return re.sub(r"[-@]\d{4}-?\d\d-?\d\d$", "", model)


def spellings_of(model: str) -> list[str]:
    return [model, undated(model), f"{undated(model)}-latest"]


class ModelPlace(NamedTuple):
    path: str
    line: int
    # A pattern for what stands before the name, such as `model="`.
    lead: str


def places_of(model: str, files: Files, paths: Iterable[str]) -> list[ModelPlace]:
    """Finds where a model is named, outside comments."""
    pattern = re.compile(rf"(?<!\w)(?<!\w-)({'|'.join(map(re.escape, spellings_of(model)))})(?![\w-]|\.\d)")
    places = []
    for path in paths:
        if undated(model) not in text_of(files, path):
            continue
        for number, line in enumerate(_code_lines(files, path), 1):
            for match in pattern.finditer(line):
                # Without a vendor, as in openai/gpt-6-luna.
                before = re.sub(r"[\w./:-]+$", "", line[max(match.start() - 200, 0) : match.start()])
                word = re.search(r"\w+\W*$", before)
                lead = rf"\b{re.escape(word[0])}" if word else f"^{re.escape(before)}"
                places.append(ModelPlace(path, number, lead))
    return places


def _code_lines(files: Files, path: str) -> list[str]:
    return [_COMMENT.sub("", line).strip() for line in text_of(files, path).split("\n")]


def replaced_place(
    places: Sequence[ModelPlace], base: Files, head: Files, model: str, tested: Sequence[str]
) -> ModelPlace | None:
    """Finds a place whose lead now stands before the model less often, and before another name more often."""
    spellings = set(spellings_of(model))
    for path in dict.fromkeys(place.path for place in places):
        old, new = (Counter(_code_lines(files, path)) for files in (base, head))
        went, came = ("\n".join(lines.elements()) for lines in (old - new, new - old))
        for place in {each.lead: each for each in reversed(places) if each.path == path}.values():
            pattern = re.compile(rf"{place.lead}(?:[\w.-]+[/:](?=[a-z]))*(\w[\w.-]*)", re.MULTILINE)
            before, after = Counter(pattern.findall(went)), Counter(pattern.findall(came))
            if spellings & set(before - after) and set(after - before) - spellings - set(tested):
                return place
    return None


def text_of(files: Files, path: str) -> str:
    """Empty for a file that is not there, or is no text."""
    with suppress(InputError):
        if files.exists(path):
            return files.text(path)
    return ""
