"""promptfoo's prompts: used in place where a suite can name them, and copied where it cannot."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from prompttest.core import placeholders
from prompttest.core.errors import InputError
from prompttest.core.nodes import Fields, Items, Node, Text, as_text, require
from prompttest.onboard.completion import prompt_of
from prompttest.onboard.new_suite import NAMELESS, Draft, Untranslatable, name_for, slug, unused
from prompttest.onboard.promptfoo.source import CODE, FILE, Source, has_logic
from prompttest.suite.formats.prompt_file import word

_LOOKS_LIKE_PATH = re.compile(r"[^\n{]*(?:[/\\*][^\s{]*|\.\w{2,5})")


@dataclass(frozen=True)
class Found:
    draft: Draft
    # What a test's `prompts` may call it.
    labels: tuple[str, ...]
    variables: frozenset[str] = frozenset()


def _listed(source: Source) -> Iterator[tuple[Node, str, str | None]]:
    """Each entry, with the key that leads to it and its label."""
    prompts = source.config["prompts"]
    if isinstance(prompts, Fields) and not prompts.keys() & {"id", "raw"}:
        yield from (
            (Text(path, prompts.path, getattr(path, "line", 1)), "", word(v)) for path, v in prompts.items()
        )
        return
    for number, node in enumerate(prompts if isinstance(prompts, Items) else [prompts]):
        key = f"prompts.{number}" if isinstance(prompts, Items) else "prompts"
        if isinstance(node, Fields):
            source.note_unread(node, "the prompt", ("id", "raw", "label"), ("config",))
            field = "raw" if "raw" in node else "id"
            with source.notes.or_leave_out(node, "the prompt"):
                yield (
                    require(node, field, "it", "file://prompt.txt"),
                    f"{key}.{field}",
                    word(node.get("label")),
                )
        else:
            yield node, key, None


def _chat_ending(text: str) -> str | None:
    """promptfoo sends a text that spells a list of messages as those messages."""
    if text.lstrip().startswith("- role:"):
        return ".yaml"
    return ".json" if re.match(r'\s*\[\s*(\{%.*?%\}\s*)?\{\s*"(role|content)"', text[:500]) else None


def _texts(source: Source, node: Text, key: str) -> Iterator[tuple[str | None, Text]]:
    """Each prompt of an entry, with the reference that names it in place, if there is one."""
    if not node.startswith(FILE) and not _LOOKS_LIKE_PATH.fullmatch(node[:500]) and not CODE.search(node):
        yield f"{node.path}:{key}" if key and not _chat_ending(node) else None, node
        return
    for path in source.paths(node):
        text = source.files.text(path)
        if path.endswith(".csv"):
            raise Untranslatable("it is a table of prompts", "put each in a file of its own")
        separator = (
            r"\n" if path.endswith(".jsonl") else r"(?m)^[ \t]*---[ \t]*$" if path.endswith(".txt") else None
        )
        pieces = (
            [piece.strip() for piece in re.split(separator, text) if piece.strip()] if separator else [text]
        )
        is_whole = pieces == [text.strip()] or not separator
        for piece in pieces:
            in_place = is_whole and (path.endswith((".json", ".yaml", ".yml")) or not _chat_ending(piece))
            yield path if in_place else None, Text(piece, path, text.count("\n", 0, text.find(piece)) + 1)


def _template(texts: list[str]) -> str | None:
    """Names the engine where the default would read the text in another way."""
    has_single_braces = any(match[2] for text in texts for match in placeholders.PLACEHOLDER.finditer(text))
    return "nunjucks" if has_single_braces or any(map(has_logic, texts)) else None


def _found(source: Source, reference: str | None, text: Text, name: str) -> Found:
    draft = Draft(name, reference or "", [], template="none")
    if reference is None:
        draft.prompt = posixpath.join(
            posixpath.dirname(source.config.path), name + (_chat_ending(text) or ".txt")
        )
        draft.copied_prompt = f"{text}\n"
    try:
        draft.template = _template([part.text for part in prompt_of(draft, source.files).parts])
        variables = prompt_of(draft, source.files).variables
    except InputError as error:
        # A copy has no lines of its own yet.
        raise InputError(
            problem if reference else replace(problem, path=text.path, line=text.line)
            for problem in error.problems
        ) from None
    if reference is None:
        message = f"the prompt cannot be read in place, so it is copied to {draft.prompt}"
        source.notes.add(text, message, "from now on change the copy, and have your application read it")
    return Found(draft, (), variables)


def read_prompts(source: Source, name: str) -> list[Found]:
    listed: list[tuple[str | None, Text, Text, str | None]] = []
    for node, key, label in _listed(source):
        with source.notes.or_leave_out(node, "the prompt"):
            entry = as_text(node, "a prompt")
            listed += [(reference, text, entry, label) for reference, text in _texts(source, entry, key)]
    if name == NAMELESS and len(listed) == 1:
        name = name_for(listed[0][1].path)
    found, taken = [], set[str]()
    for number, (reference, text, entry, label) in enumerate(listed, 1):
        is_file = reference and text.path != source.config.path
        own = slug(posixpath.basename(text.path).rpartition(".")[0]) if is_file else str(number)
        with source.notes.or_leave_out(text, "the prompt"):
            prompt = _found(
                source, reference, text, unused(f"{name}-{own}" if len(listed) > 1 else name, taken)
            )
            found.append(replace(prompt, labels=(entry.removeprefix(FILE), label or "")))
    return found
