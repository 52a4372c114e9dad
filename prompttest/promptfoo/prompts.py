"""promptfoo's prompts: used in place where a suite can name them, and copied where it cannot."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from prompttest.core import placeholders
from prompttest.core.errors import InputError
from prompttest.core.nodes import Fields, Items, Node, Text, as_text, require
from prompttest.onboard.drafts import NAMELESS, Draft, Untranslatable, name_for, prompt_of, slug, unused
from prompttest.promptfoo.cases import ImportedTest
from prompttest.promptfoo.source import CODE, FILE, FileValue, Source, UserScript, has_logic, is_file
from prompttest.prompts.formats.prompt_file import word
from prompttest.prompts.prompt import TEXT

# What promptfoo sends where a config lists no prompts.
_DEFAULT_PROMPT = "{{prompt}}"
_LOOKS_LIKE_PATH = re.compile(r"[^\n{]*(?:[/\\*][^\s{]*|\.\w{2,5})")
_JSON_CHAT = re.compile(r'\s*\[\s*(\{%.*?%\}\s*)*\{\s*"(role|content)"')
_ONLY_A_VARIABLE = re.compile(r"\s*\{\{\s*(\w+)\s*(?:\|\s*(?:dump|safe)\s*)*\}\}\s*")
_SEPARATORS = {".jsonl": r"\n", ".txt": r"(?m)^[ \t]*---[ \t]*$"}
_EACH_MESSAGE = "{%% for message in %s %%}\n{{ message.role }}:\n{{ message.content }}\n{%% endfor %%}"

_TAG = r"\{\{.*?\}\}|\{%.*?%\}"
# A tag inside a string may hold quotes of its own.
_STRING = rf'"(?:{_TAG}|\\.|[^"\\])*+"'
_DUMPED = re.compile(r"\{\{-?\s*(.+?)\s*\|\s*(?:dump|tojson)(?:\s*\|\s*safe)?\s*-?\}\}")
_PLAIN_STRING = r'"(?:\\.|[^"\\])*+"'
_FIELD = rf'\s*"(?:role|content)"\s*:\s*{_PLAIN_STRING}\s*'
_MESSAGE_OR_TAG = re.compile(rf"(\{{{_FIELD},{_FIELD}\}})|(\{{%.*?%\}})|[\[\],\s]+|(.)", re.DOTALL)
_REMEDY = "write it as a list of messages whose texts hold the tags"


@dataclass(frozen=True)
class ImportedPrompt:
    draft: Draft
    # What a test or a provider may call it.
    labels: tuple[str, ...] = ()
    variables: frozenset[str] = frozenset()
    is_chat: bool = False
    # The code that builds it.
    function: UserScript | None = None
    # The variable that is the whole prompt, as in `{{prompt}}`.
    sole_variable: Text | None = None
    # The variables of the image parts that were taken out of its messages.
    image_variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Listed:
    text: Text
    # What names it in place, if anything can.
    reference: str | None = None
    function: UserScript | None = None


def read_prompts(source: Source, name: str) -> list[ImportedPrompt]:
    listed: list[tuple[_Listed, tuple[str, ...]]] = []
    for node, key, labels in _entries(source):
        with source.notes.or_leave_out(node, "the prompt"):
            entry = as_text(node, "a prompt")
            labels = (entry.removeprefix(FILE), *labels)
            listed += [(each, labels) for each in _prompts_in(source, entry, key)]
    if name == NAMELESS and len(listed) == 1:
        name = name_for(listed[0][0].text.path)
    prompts, taken = [], set[str]()
    for number, (each, labels) in enumerate(listed, 1):
        own_name = name
        if len(listed) > 1:
            has_own_file = each.reference and each.text.path != source.config.path
            own_name += f"-{_stem(each.text.path) if has_own_file else number}"
        with source.notes.or_leave_out(each.text, "the prompt"):
            prompts.append(replace(_read(source, each, unused(own_name, taken)), labels=labels))
    return prompts


def split_by_prompt(
    source: Source, prompt: ImportedPrompt, tests: list[ImportedTest]
) -> Iterator[tuple[ImportedPrompt, list[ImportedTest]]]:
    """Yields each prompt with its tests. Where one variable is all of it, its value is the real prompt."""
    prompt = _with_single_braces(source, prompt, tests)
    name = prompt.sole_variable
    if name is None or not tests:
        yield prompt, tests
        return
    if all(_is_conversation(test.variables.get(name)) for test in tests):
        text = Text(_EACH_MESSAGE % name, name.path, name.line)
        yield _with_variables(source, copied_prompt(source, prompt.draft.name, ".prompty", text), text), tests
        return
    by_file: dict[str | None, list[ImportedTest]] = defaultdict(list)
    for test in tests:
        value = test.variables.get(name)
        if isinstance(value, FileValue) and value.is_template:
            others = {key: each for key, each in test.variables.items() if key != name}
            by_file[value.path].append(replace(test, variables=others))
        else:
            by_file[None].append(test)
    for path, own_tests in by_file.items():
        if path is None:
            yield prompt, own_tests
            continue
        with source.notes.or_leave_out(name, f"the prompt {path}, with its tests,"):
            listed = _in_file(path, Text(source.files.text(path), path, 1))
            yield _read(source, listed, f"{prompt.draft.name}-{_stem(path)}"), own_tests


def _with_single_braces(source: Source, prompt: ImportedPrompt, tests: list[ImportedTest]) -> ImportedPrompt:
    """Fills in `{name}` where the prompt has no other tags, and the tests give that name a value."""
    if prompt.variables or prompt.draft.template != "nunjucks":
        return prompt
    given = {name for test in tests for name in test.variables}
    for engine in ("format", "default"):
        draft = replace(prompt.draft, template=engine)
        with suppress(InputError):
            read = prompt_of(draft, source.files)
            if read.value_paths and all(path[0] in given for path in read.value_paths):
                message = "{name} in the prompt is now filled in; promptfoo sent it as it stands"
                source.notes.add(read.parts[0], message, "if it is meant as text, set template: none")
                return replace(prompt, draft=draft, variables=read.variables)
    return prompt


def _is_conversation(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(turn, dict) and "role" in turn for turn in value)


def _stem(path: str) -> str:
    return slug(posixpath.splitext(posixpath.basename(path))[0])


def _entries(source: Source) -> Iterator[tuple[Node, str, tuple[str, ...]]]:
    """Yields each entry, with the key that leads to it and its labels."""
    config = source.config
    if "prompts" not in config:
        yield Text(_DEFAULT_PROMPT, config.path, config.line), "", ()
        return
    prompts = config["prompts"]
    if isinstance(prompts, Fields) and not prompts.keys() & {"id", "raw"}:
        for path, label in prompts.items():
            yield Text(path, prompts.path, getattr(path, "line", 1)), "", (word(label) or "",)
        return
    for number, node in enumerate(prompts if isinstance(prompts, Items) else [prompts]):
        key = f"prompts.{number}" if isinstance(prompts, Items) else "prompts"
        if not isinstance(node, Fields):
            yield node, key, ()
            continue
        source.note_unread(node, "the prompt", ("id", "raw", "label"), ("config",))
        field = "raw" if "raw" in node else "id"
        labels = (word(node.get("id")) or "", word(node.get("label")) or "")
        with source.notes.or_leave_out(node, "the prompt"):
            # An application may have a blank prompt, which `require` would refuse.
            yield (
                node.get("raw", None) or require(node, field, "it", "file://a.txt"),
                f"{key}.{field}",
                labels,
            )


def _prompts_in(source: Source, entry: Text, key: str) -> Iterator[_Listed]:
    if CODE.search(entry) and "\n" not in entry.strip() and "{{" not in entry:
        script = source.script(entry)
        if script.kind == "python" and not script.function:
            raise Untranslatable(
                f"{script.path} is a whole script", "name its function, as in make.py:prompt"
            )
        yield _Listed(Text("", script.path, 1), script.path, script)
        return
    if not is_file(entry) and not _LOOKS_LIKE_PATH.fullmatch(entry[:500]):
        in_place = key and not _is_chat(entry)
        yield _Listed(entry, f"{entry.path}:{key}" if in_place else None)
        return
    for path in source.paths(entry):
        text = source.files.text(path)
        if path.endswith(".csv"):
            raise Untranslatable("it is a table of prompts", "put each in a file of its own")
        separator = _SEPARATORS.get(posixpath.splitext(path)[1])
        pieces = [text]
        if separator:
            pieces = [piece.strip() for piece in re.split(separator, text) if piece.strip()]
        for piece in pieces:
            located = Text(piece, path, text.count("\n", 0, text.find(piece)) + 1)
            yield _in_file(path, located) if piece.strip() == text.strip() else _Listed(located)


def _is_chat(text: str) -> bool:
    """Whether promptfoo sends the text as the list of messages that it spells."""
    return text.lstrip().startswith("- role:") or bool(_JSON_CHAT.match(text[:500]))


def _in_file(path: str, text: Text) -> _Listed:
    if path.endswith(".json"):
        in_place = _is_json(text) or not _is_chat(text)
    else:
        in_place = path.endswith((".yaml", ".yml")) or not _is_chat(text)
    return _Listed(text, path if in_place else None)


def _read(source: Source, listed: _Listed, name: str) -> ImportedPrompt:
    text = listed.text
    if listed.function or not text.strip():
        return ImportedPrompt(Draft(name, "", []), function=listed.function)
    text_alone, images = _without_images(text)
    if images:
        draft = copied_prompt(source, name, ".json", Text(text_alone, text.path, text.line))
        return replace(_with_variables(source, draft, text), image_variables=images)
    if listed.reference:
        return _with_variables(source, Draft(name, listed.reference, []), None)
    ending, copied = ".txt", str(text)
    if text.lstrip().startswith("- role:"):
        ending = ".yaml"
    elif _is_chat(text):
        ending, copied = ".json", as_valid_json(text)
        if not _is_json(copied):
            ending, copied = ".prompty", _as_prompty(text)
    return _with_variables(
        source, copied_prompt(source, name, ending, Text(copied, text.path, text.line)), text
    )


def copied_prompt(source: Source, name: str, ending: str, text: Text) -> Draft:
    path = source.beside_suite(name + ending)
    if source.files.exists(path):
        path = source.beside_suite(f"{name}-copy{ending}")
    return Draft(name, path, [], new_files={path: f"{text.rstrip()}\n"})


def _with_variables(source: Source, draft: Draft, original: Text | None) -> ImportedPrompt:
    """Chooses the draft's template engine, and finds its variables. `original` is what it is a copy of."""
    try:
        if not draft.prompt.endswith(".prompty"):
            unfilled = prompt_of(replace(draft, template="none"), source.files)
            draft.template = _engine([part.text for part in unfilled.parts])
        prompt = prompt_of(draft, source.files)
    except InputError as error:
        if original is None:
            raise
        # A copy has no lines of its own yet.
        raise InputError(
            replace(each, path=original.path, line=original.line) for each in error.problems
        ) from None
    if "_conversation" in prompt.variables:
        raise Untranslatable("it reads the answers of earlier tests", "write each conversation as one case")
    if original is not None and "prompts" in source.config:
        message = f"the prompt cannot be read in place, so it is copied to {draft.prompt}"
        source.notes.add(original, message, "from now on change the copy, and have your application read it")
    first = prompt.parts[0]
    is_chat = first.role != TEXT or prompt.engine == "prompty"
    sole = None if is_chat else _ONLY_A_VARIABLE.fullmatch(first.text)
    place = original or first
    sole_variable = Text(sole[1], place.path, place.line) if sole else None
    return ImportedPrompt(draft, variables=prompt.variables, is_chat=is_chat, sole_variable=sole_variable)


def _engine(texts: list[str]) -> str | None:
    """Names the engine where the default would read the text in another way."""
    has_single_braces = any(
        match[2] for text in texts for match in placeholders.PATH_PLACEHOLDER.finditer(text)
    )
    return "nunjucks" if has_single_braces or any(map(has_logic, texts)) else None


def as_valid_json(template: str) -> str:
    """Moves `{{ value | dump }}` into quotes, and escapes the quotes in tags. Block tags stay as they are."""

    def rewrite(piece: re.Match[str]) -> str:
        if piece[0].startswith('"'):
            escaped = re.sub(_TAG, lambda tag: re.sub(r'(?<!\\)"', r'\\"', tag[0]), piece[0])
            return escaped.replace("\n", "\\n")
        dumped = _DUMPED.fullmatch(piece[0])
        return json.dumps(f"{{{{ {dumped[1]} }}}}", ensure_ascii=False) if dumped else piece[0]

    return re.sub(f"{_STRING}|{_TAG}", rewrite, template)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _as_prompty(template: str) -> str:
    """Rewrites a list of messages as a .prompty, the one format in which tags can add or drop messages."""
    lines = []
    # The commas between messages need no condition there.
    without_commas = re.sub(r"\{%-?\s*if [^%]*%\}\s*,\s*\{%-?\s*endif\s*-?%\}", "", as_valid_json(template))
    for message, tag, other in _MESSAGE_OR_TAG.findall(without_commas):
        if other or (message and not _is_json(message)):
            raise Untranslatable("it is no list of messages with a role and a text each", _REMEDY)
        if tag:
            # Trimming would join the line of a role to the text before it.
            lines.append(re.sub(r"(?<=^\{%)-|-(?=%\}$)", "", tag))
        elif message:
            fields = json.loads(message)
            text = fields.get("content", "")
            if len(fields) < 2 or re.search(r"(?im)^[\s#]*(system|developer|user|assistant)\s*:\s*$", text):
                raise Untranslatable("a line of its text would start a new message", _REMEDY)
            lines += [f"{fields['role']}:", text]
    return "\n".join(lines)


def _without_images(text: str) -> tuple[str, tuple[str, ...]]:
    """Gives a JSON list of messages without the image parts that variables fill, and those variables."""
    if not _is_json(text) or not isinstance(messages := json.loads(text), list) or not messages:
        return text, ()
    # A case's attachments go with the last message.
    last = messages[-1]
    if not isinstance(last, dict) or last.get("role") != "user" or not isinstance(last.get("content"), list):
        return text, ()
    names, others = [], []
    for part in last["content"]:
        tags = re.findall(r"\{\{ *(\w+) *\}\}", json.dumps(part))
        if (
            isinstance(part, dict)
            and part.get("type") in ("image_url", "input_image", "image")
            and len(tags) == 1
        ):
            names += tags
        else:
            others.append(part)
    last["content"] = others
    return json.dumps(messages, ensure_ascii=False, indent=2), tuple(names)
