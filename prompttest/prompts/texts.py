"""The long texts of a file that holds a prompt, and which of them no suite sends."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from prompttest.core.errors import InputError
from prompttest.core.nodes import Fields, Node, Text
from prompttest.prompts.formats import front_matter_of, split_reference, structured
from prompttest.prompts.formats.constants import NamedText, is_code, is_python
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files

__all__ = ["NamedText", "SentText", "is_ignored", "long_texts", "other_texts", "shared_files"]

LONG_TEXT_CHARACTERS = 80
_DATA_ENDINGS = (".yaml", ".yml", ".json", ".toml")
# A key at the start of a line, and its value up to the next such key.
_FRONT_MATTER_ENTRY = re.compile(r"^([\w$-]+):(.*?)(?=^[\w$#-]+:|^#|^---)", re.MULTILINE | re.DOTALL)


def long_texts(files: Files, path: str) -> list[NamedText]:
    """Lists the texts of 80 characters or more in a file of code or data, or in front matter.

    Docstrings are left out. Raises InputError.
    """
    source = files.text(path)
    if is_code(path):
        if is_python(path):
            from prompttest.prompts.formats.python_outline import texts_in
        else:
            from prompttest.prompts.formats.javascript_outline import texts_in
        return sorted(filter(_is_long, texts_in(source, path)), key=lambda text: text.line)
    if path.lower().endswith(_DATA_ENDINGS):
        texts = filter(_is_long, _texts_in_data(structured.parse(source, path), path))
        return [replace(text, line=structured.line_of(text.text, text.line, source, path)) for text in texts]
    # A model chooses a skill by its description, however short that is.
    return [text for text in _front_matter(source, path) if _is_long(text) or text.name == "description"]


def _is_long(text: NamedText) -> bool:
    return len("".join(text.pieces).strip()) >= LONG_TEXT_CHARACTERS


def _texts_in_data(root: Node, path: str) -> Iterator[NamedText]:
    waiting, seen = [("", root)], set()
    while waiting:
        name, node = waiting.pop()
        if isinstance(node, Text):
            yield NamedText(path, name, str(node), node.line, (str(node),))
        elif id(node) not in seen:
            # YAML's aliases can lead to one mapping many times.
            seen.add(id(node))
            entries = node.items() if isinstance(node, Fields) else enumerate(node)
            waiting += reversed([(f"{name}.{key}".removeprefix("."), value) for key, value in entries])


def _front_matter(source: str, path: str) -> Iterator[NamedText]:
    for entry in _FRONT_MATTER_ENTRY.finditer(front_matter_of(source, path)):
        text = entry[2].strip().lstrip(">|-").strip().strip("\"'")
        yield NamedText(path, entry[1], text, source.count("\n", 0, entry.start()) + 1, (text,))


class SentText:
    """All the text that some prompts send. It is searched without punctuation, which engines escape."""

    def __init__(self, prompts: Iterable[Prompt]) -> None:
        self._texts = {_letters(prompt.text) for prompt in prompts}

    def __contains__(self, text: NamedText) -> bool:
        pieces = [_letters(piece) for piece in text.pieces]
        return any(all(piece in sent for piece in pieces) for sent in self._texts)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def shared_files(files: Files, prompt: Prompt) -> list[str]:
    """Lists the files of which the prompt may send only a part."""
    paths = set()
    for listed in prompt.as_listed:
        if split_reference(listed.reference)[1] or not listed.path.lower().endswith(_DATA_ENDINGS):
            paths.add(files.resolve(listed.path))
    sent = SentText([prompt])
    # An imported file counts if more than a name or a number comes from it.
    for path in {path for path, _ in prompt.constants} - paths:
        with suppress(InputError):
            if any(text in sent for text in long_texts(files, path)):
                paths.add(path)
    return sorted(paths)


def is_ignored(path: str, name: str, ignore: Iterable[tuple[str, str]]) -> bool:
    """An entry for a class or a mapping covers all that is in it."""
    patterns = [pattern for ignored_path, pattern in ignore if ignored_path == path]
    return any(name == each or fnmatchcase(name, each) or name.startswith(f"{each}.") for each in patterns)


def other_texts(files: Files, prompt: Prompt, tested: Iterable[Prompt] = ()) -> list[NamedText]:
    """Lists the long texts in the prompt's files that neither it nor a `tested` prompt sends or ignores."""
    prompts = [prompt, *tested]
    sent, ignore = SentText(prompts), [entry for each in prompts for entry in each.ignore]
    texts = [text for path in shared_files(files, prompt) for text in long_texts(files, path)]
    return [text for text in texts if text not in sent and not is_ignored(text.path, text.name, ignore)]
