"""Turns a logged request into a case, and saves it only if the suite is then valid but for stand-ins."""

import mimetypes
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from prompttest.core.errors import InputError, Problem, input_error
from prompttest.core.media import Media, MediaStore
from prompttest.core.messages import SYSTEM_ROLES, Message
from prompttest.core.nodes import show
from prompttest.core.secrets import HIDDEN, Secrets
from prompttest.core.text import plural, some
from prompttest.gate.workspace import Workspace
from prompttest.models.providers.logged import LoggedRequest
from prompttest.onboard import new_case
from prompttest.onboard.new_case import EditedSuite, with_case
from prompttest.onboard.request_log import without_keys
from prompttest.prompts.prompt import TEXT, FileText
from prompttest.prompts.templates.template import EACH, ValuePath
from prompttest.suite.application import ApplicationRequest
from prompttest.suite.cases.file_variables import FILE_PREFIX
from prompttest.suite.discovery import stem
from prompttest.suite.loader import Loaded
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import STAND_IN

# Every case needs a check. This one holds the place of a real one.
STAND_IN_CHECK = {"contains": STAND_IN}

# Stands around a variable's number in a filled-in template. It is a character for private use.
_BLANK = "\ue000"


@dataclass
class _Match:
    """A logged conversation, separated into what the prompt wrote, its variables and the case's own turns."""

    turns: list[Message]
    variables: dict[str, Any] = field(default_factory=dict)
    # The turns that the prompt's own messages stand for, other than its examples. They may have files.
    templated: list[Message] = field(default_factory=list)
    example_turns: int = 0
    # Whether a message of the prompt that has variables was not found in the log.
    is_partial: bool = False


@dataclass
class Added:
    """What was written, and what is left to do."""

    written: dict[str, Any]
    line: int = 0
    # What the log held and the case does not.
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The names of the `every_case` checks.
    shared_checks: list[str] = field(default_factory=list)
    # The variables that got STAND_IN.
    unfilled: list[str] = field(default_factory=list)


def add_case(
    workspace: Workspace, loaded: Loaded, logged: LoggedRequest, secrets: Secrets, given: Mapping[str, str]
) -> Added:
    """Writes the case, with the `given` variables. Raises InputError, and has then changed nothing."""
    suite = new_case.extendable(loaded)
    added = Added({})
    match = _own_part(suite, logged, secrets, added)
    added.written = _written_case(suite, match, {name: secrets.hide(v) for name, v in given.items()})
    files = _attachments(suite, match, logged.media_store, secrets, added)
    folder = workspace.repository.root / posixpath.dirname(suite.path)
    with _kept_on_success(folder, files), ExitStack() as opened:
        if files:
            workspace = opened.enter_context(workspace.reopened())
        edited = _completed(workspace, loaded, added)
        replace_file(workspace.repository.root / edited.path, edited.content)
    return added


def case_for(suite: Suite, logged: LoggedRequest, secrets: Secrets) -> Added:
    """Gives the request as a case without checks or files, and writes nothing. Raises InputError."""
    added = Added({})
    added.written = _written_case(suite, _own_part(suite, logged, secrets, added), {})
    return added


def _own_part(suite: Suite, logged: LoggedRequest, secrets: Secrets, added: Added) -> _Match:
    """Takes out of the log all that is not the case's own, and notes what that was."""
    secrets.spare(suite.texts())
    messages = [without_keys(message, secrets) for message in logged.messages]
    if show(messages).count(HIDDEN) > show(logged.messages).count(HIDDEN):
        added.warnings.append(f"A key in the request was replaced by {HIDDEN}.")
    if messages[0]["role"] in SYSTEM_ROLES:
        added.left_out.append("the system prompt")
    if messages[-1]["role"] == "assistant":
        messages.pop()
        added.left_out.append("the last reply")

    match = _match_prompt(suite, messages)
    has_files = any("media" in turn for turn in match.templated)
    if not (match.turns or match.variables or has_files):
        raise input_error("the request holds nothing but the prompt", "log one with a user's message")
    if match.example_turns:
        added.left_out.append(f"the prompt's {plural(match.example_turns, 'example turn')}")
    if match.is_partial:
        added.warnings.append("The request does not plainly match the prompt, so check the case's variables.")
    added.warnings += [f"A case cannot hold {secrets.hide(what)}." for what in logged.left_out]
    return match


def _written_case(suite: Suite, match: _Match, given: Mapping[str, str]) -> dict[str, Any]:
    prompt = suite.configuration.prompt
    defaults = {**prompt.defaults, **suite.variables}
    variables = {
        name: value
        for name, value in match.variables.items()
        if name not in defaults or show(defaults[name]) != show(value)
    }
    for name, value in variables.items():
        # The log's text comes from anyone, and must not have one of the repository's files sent to a model.
        if name not in ("input", *given) and f'"{FILE_PREFIX}' in show([value]):
            message = f'the logged value of "{name}" starts with {FILE_PREFIX}, so it would be read as a file'
            raise input_error(message, f"give another with --var {name}=VALUE")
    variables |= given

    turns = _written_turns(match.turns)
    if prompt.places_input and turns and ("input" in variables or not isinstance(turns, str)):
        raise input_error(
            "the request has several turns, and the prompt places a single {input}",
            "take {input} out of the prompt, so that a case's turns follow it",
            prompt.path,
        )
    user_input = variables.pop("input", turns)
    expected = variables.pop("expected", None)
    questions = [turn["content"] for turn in match.turns if turn["role"] == "user"]
    title = questions[-1] if questions else user_input or " ".join(map(show, variables.values()))
    case = {"id": new_case.free_id(show(title), suite), "input": user_input, "vars": variables}
    return {key: value for key, value in (case | {"expected": expected}).items() if value}


def _written_turns(turns: list[Message]) -> str | list[dict[str, Any]]:
    if len(turns) == 1 and turns[0]["role"] == "user":
        return turns[0]["content"]
    return [{key: value for key, value in turn.items() if key != "media"} for turn in turns]


def _attachments(
    suite: Suite, match: _Match, store: MediaStore, secrets: Secrets, added: Added
) -> dict[str, bytes]:
    """Lists the request's files under `attach`. Gives their content, by the path from the suite."""
    turns = [*match.templated, *match.turns]
    files = {}
    for turn in turns:
        for media in turn.get("media", []):
            content = store.as_bytes(media)
            as_text = content.decode("latin-1")
            if secrets.without_plain_keys().hide(as_text) != as_text:
                raise input_error("an attached file holds a key", "take the file out of the log")
            files[_file_name(suite, media)] = content
    if files:
        added.written["attach"] = list(files)
    questions = [turn for turn in turns if turn["role"] == "user"]
    if any("media" in turn and turn not in questions[-1:] for turn in turns):
        added.warnings.append("Files from other turns are now attached to the last message of the user.")
    return files


def _file_name(suite: Suite, media: Media) -> str:
    """Names a file by its content. The name in the log could be any path."""
    ending = mimetypes.guess_extension(media["mime_type"]) or "." + media["mime_type"].partition("/")[2]
    return f"{stem(suite.path)}.files/{media['sha256'][:12]}{ending}"


def _completed(workspace: Workspace, loaded: Loaded, added: Added) -> EditedSuite:
    """Gives the case the stand-ins that it needs, and the suite with it. Raises InputError."""
    written = added.written
    with _as_refusal():
        suite, case = new_case.find_case(
            with_case(workspace.head_tree, loaded, written).loaded, written["id"]
        )
    new_case.require_prompt_variables(suite, case, "which the request does not plainly show")
    _refuse_duplicate(suite, case)

    added.line = case.line
    added.shared_checks = [check.name for check in case.checks]
    added.unfilled = sorted(
        {name for check in case.checks_and_scores for name in new_case.missing_variables(check, case)}
    )
    for name in added.unfilled:
        if name == "expected":
            written[name] = STAND_IN
        else:
            written.setdefault("vars", {})[name] = STAND_IN
    if "expected" in case.variables and "expected" not in case.checked_variables:
        written["checks"] = ["equals_expected"]
    elif not case.checks:
        written["checks"] = [STAND_IN_CHECK]

    edited = with_case(workspace.head_tree, loaded, written)
    with _as_refusal(added.unfilled):
        new_case.validated_but_for_stand_ins(edited.loaded)
    _require_others_unchanged(loaded, edited.loaded, case.id)
    return edited


def _refuse_duplicate(suite: Suite, case: Case) -> None:
    sent = _sent(suite, case)
    for other in suite.cases:
        if other is not case and _sent(suite, other) == sent:
            remedy = "give that case the check that you have in mind"
            # The line is left out, since the new case may have moved it.
            raise input_error(f'case "{other.id}" already sends this request', remedy, other.path)


def _sent(suite: Suite, case: Case) -> object:
    request = suite.configuration.request(case.turns, case.variables)
    # A file is the same under any name.
    files = [media["sha256"] for message in request.messages for media in message.get("media", [])]
    texts = [
        (
            message["role"],
            message["content"].strip(),
            [call["arguments"] for call in message.get("tool_calls", [])],
        )
        for message in request.messages
    ]
    return texts, files, request.variables if isinstance(request, ApplicationRequest) else None


def _require_others_unchanged(before: Loaded, after: Loaded, new_id: str) -> None:
    assert before.suite and after.suite
    old = {case.id: case.content_id for case in before.suite.cases}
    new = {case.id: case.content_id for case in after.suite.cases if case.id != new_id}
    if old != new or before.suite.configuration.id != after.suite.configuration.id:
        message = "a case cannot be added here without changing the rest of the suite"
        raise input_error(
            message, "write cases as a plain list, and end the file with a line end", before.path
        )


@contextmanager
def _as_refusal(unfilled: list[str] | None = None) -> Iterator[None]:
    """Says that the mistakes are those of a case that was not written."""
    try:
        yield
    except InputError as error:
        remedy = "give a missing variable with --var NAME=VALUE, or write the case by hand"
        if unfilled:
            remedy = f"give {some(unfilled)} a value with --var NAME=VALUE"
        refusal = Problem("nothing was added, because the suite would have these mistakes", remedy)
        raise InputError([refusal, *error.problems]) from None


@contextmanager
def _kept_on_success(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Writes the files, and removes the new ones again if the block fails."""
    with ExitStack() as undo:
        for name, content in files.items():
            path = folder / name
            if not path.parent.exists():
                path.parent.mkdir()
                undo.callback(path.parent.rmdir)
            if not os.path.lexists(path):
                undo.callback(path.unlink, missing_ok=True)
                path.write_bytes(content)
        yield
        undo.pop_all()


def require_replaceable(path: Path) -> None:
    if not os.access(path, os.W_OK) or not os.access(path.parent, os.W_OK):
        raise input_error(f"cannot write {path}", "check its permissions")


def replace_file(path: Path, content: bytes) -> None:
    """Replaces it in one step, so that a full disk or Ctrl-C cannot leave half a suite."""
    require_replaceable(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "suite")
        draft.write_bytes(content)
        shutil.copymode(path, draft)
        draft.replace(path)


def _match_prompt(suite: Suite, messages: list[Message]) -> _Match:
    """Fills the prompt in with blanks, and reads from the log what stands in their places."""
    system = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    match = _Match(messages[len(system) :])
    paths = _plain_paths(suite)
    try:
        templates, closing = _with_blanks(suite, paths)
    except InputError:
        match.is_partial = True
        return match

    system_texts = [message["content"] for message in system]
    system_texts.append("\n\n".join(system_texts))
    examples = _examples(templates)
    _drop_examples(examples, match)
    is_one_text = [part.role for part in suite.configuration.prompt.parts] == [TEXT]
    # What stands before the turns is matched from the log's start, and what follows them from its end.
    for template, end in [*((each, 0) for each in templates), *((each, -1) for each in reversed(closing))]:
        if template in examples:
            continue
        values = None
        if template["role"] in SYSTEM_ROLES:
            found = (_read_blanks(template["content"], text) for text in system_texts)
            values = next((each for each in found if each is not None), None)
        # A prompt that is one text is sent as the user's message where a case has no input.
        may_be_turn = template["role"] not in SYSTEM_ROLES or (is_one_text and len(match.turns) == 1)
        if values is None and may_be_turn and match.turns:
            values = _read_blanks(template["content"], match.turns[end]["content"])
            if values is not None:
                match.templated.append(match.turns.pop(end))
        if values is None:
            match.is_partial |= _BLANK in template["content"]
            continue
        for number, value in values.items():
            _set(match.variables, paths[number], value)
    return match


def _plain_paths(suite: Suite) -> list[ValuePath]:
    """The values that the prompt places as text. What a loop wrote cannot be read back."""
    prompt = suite.configuration.prompt
    known = set(suite.variables).union(*(case.variables for case in suite.cases))
    paths = set(prompt.value_paths)
    # A name such as {shop.city} is a placeholder only where the suite has a value for it.
    for name in prompt.variables:
        if name in known:
            paths.add((name,))
        elif name.partition(".")[0] in known:
            paths.add(tuple(name.split(".")))
    looped = {path[0] for path in paths if EACH in path}
    files = {name for name, value in suite.variables.items() if isinstance(value, FileText)}
    parents = {path[:length] for path in paths for length in range(1, len(path))}
    return sorted(path for path in paths - parents if path[0] not in looped | files)


def _with_blanks(suite: Suite, paths: list[ValuePath]) -> tuple[list[Message], list[Message]]:
    """Gives the prompt's messages before a case's turns, and those after them."""
    blanks: dict[str, Any] = {}
    for number, path in enumerate(paths):
        _set(blanks, path, f"{_BLANK}{number}{_BLANK}")
    turn: Message = {"role": "user", "content": _BLANK}
    messages = suite.configuration.prompt.render((turn,), {**suite.variables, **blanks})
    before = list(takewhile(lambda message: message != turn, messages))
    return before, [message for message in messages[len(before) :] if message != turn]


def _set(variables: dict[str, Any], path: ValuePath, value: str) -> None:
    for key in path[:-1]:
        variables = variables.setdefault(key, {})
    variables[path[-1]] = value


def _examples(templates: list[Message]) -> list[Message]:
    """The prompt's fixed questions, each followed by its answer."""
    examples = []
    for question, answer in pairwise(templates):
        is_exchange = (question["role"], answer["role"]) == ("user", "assistant")
        if is_exchange and _BLANK not in question["content"] + answer["content"]:
            examples += [question, answer]
    return examples


def _drop_examples(examples: list[Message], match: _Match) -> None:
    """Goes by the questions, since an example may have been moved or its answer edited since the log."""
    questions = [question["content"].strip() for question in examples[::2]]
    while len(match.turns) > 2:
        question, answer = match.turns[:2]
        text = question["content"].strip()
        if text not in questions or answer["role"] != "assistant" or "tool_calls" in answer:
            return
        questions.remove(text)
        del match.turns[:2]
        match.example_turns += 2


def _read_blanks(template: str, text: str) -> dict[int, str] | None:
    """Gives the text in each blank, by its number. None unless the text fits in exactly one way."""
    pieces = template.strip().split(_BLANK)
    fixed, numbers = pieces[::2], pieces[1::2]
    text = text.replace("\r\n", "\n")
    # A value at either end may be empty, and then the space beside it is all that is left to match.
    if fixed[0]:
        text = text.lstrip()
    if fixed[-1]:
        text = text.rstrip()
    elif template.endswith("\n"):
        text = text.removesuffix("\n")
    # A filter may have changed a blank, as by cutting it short.
    if len(fixed) == len(numbers) or not all(number.isdecimal() for number in numbers):
        return None
    from_left = _split(text, fixed)
    from_right = _split(text[::-1], [piece[::-1] for piece in reversed(fixed)])
    if from_left is None or from_right is None:
        return None
    if from_left != [value[::-1] for value in reversed(from_right)]:
        return None
    values: dict[int, str] = {}
    for number, value in zip(numbers, from_left, strict=True):
        if values.setdefault(int(number), value) != value:
            return None
    return values


def _split(text: str, fixed: list[str]) -> list[str] | None:
    """Gives what stands between the fixed pieces, taking each piece at its first place."""
    if len(fixed) == 1:
        return [] if text == fixed[0] else None
    first, *middle, last = fixed
    if not text.startswith(first) or not text[len(first) :].endswith(last):
        return None
    position, end = len(first), len(text) - len(last)
    values = []
    for piece in middle:
        found = text.find(piece, position, end)
        if found < 0:
            return None
        values.append(text[position:found])
        position = found + len(piece)
    return [*values, text[position:end]]
