"""A suite on its way to being written: its models, checks and cases, and notes on what did not make it in."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeAlias

from prompttest.checks.regex import escaped
from prompttest.core import placeholders
from prompttest.core.errors import InputError, Problem
from prompttest.core.nodes import error_at
from prompttest.core.text import clip
from prompttest.models.pinning import is_alias, pinned_name, retirement
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import Model
from prompttest.prompts.formats import read_prompt
from prompttest.prompts.prompt import TEXT, MissingVariableError, Prompt
from prompttest.prompts.templates.template import EACH, ValuePath
from prompttest.repo.files import Files
from prompttest.repo.trees import EditedTree

# A check as a suite writes it: a name or a mapping.
Written: TypeAlias = str | dict[str, Any]
# A check with the name that its author gave it, if any.
NamedCheck: TypeAlias = tuple[str | None, Written]

# Every case needs a check. This one holds the place of a real one.
STAND_IN = "has_an_answer"
NAMELESS = "prompt"

# A cheap model to start with, and a stronger one to judge it.
USUAL = {
    "openai": ("gpt-6-luna", "gpt-6.2-sol"),
    "anthropic": ("claude-haiku-5-5", "claude-sonnet-5-6"),
    "gemini": ("gemini-3.5-flash-lite", "gemini-3.8-flash"),
}

_ANCHORS = {"contains": "{}", "starts_with": "^{}", "ends_with": "{}$", "equals_exactly": "^{}$"}
_OPPOSITES = {
    "contains": "not_contains",
    "not_contains": "contains",
    "regex": "not_regex",
    "not_regex": "regex",
}

STARTER_ID = "replace-me"
STARTER_INPUT = "Replace this with a message from a real user."
_QUESTION = re.compile(r"input|question|query|message|text", re.IGNORECASE)


class Untranslatable(Exception):
    """A part of the other tool's file has no counterpart in a suite."""

    def __init__(self, reason: str, remedy: str = "write it as a python check, or as a judge criterion"):
        super().__init__(reason)
        self.remedy = remedy


class Notes:
    """All that was left out or changed, by file and line."""

    def __init__(self) -> None:
        # Each note, and whether it is about something that was left out.
        self.found: dict[Problem, bool] = {}

    @property
    def left_out(self) -> tuple[Problem, ...]:
        return tuple(note for note, is_left_out in self.found.items() if is_left_out)

    def add(self, node: object, message: str, remedy: str) -> None:
        """Notes something that was carried over with a change."""
        self.found |= dict.fromkeys(error_at(node, clip(message, 300), remedy).problems, False)

    def leave_out(self, node: object, what: str, reason: str, remedy: str) -> None:
        self.add_left_out(error_at(node, clip(f"{what} is left out: {reason}", 300), remedy).problems)

    def add_left_out(self, problems: Iterable[Problem]) -> None:
        self.found |= dict.fromkeys(problems, True)

    @contextmanager
    def or_leave_out(self, node: object, what: str) -> Iterator[None]:
        """Notes a part that cannot be carried over, so that it does not stop the others."""
        try:
            yield
        except Untranslatable as error:
            self.leave_out(node, what, str(error), error.remedy)
        except InputError as error:
            for problem in error.problems:
                self.leave_out(problem if problem.path else node, what, problem.message, problem.help)


@dataclass
class DraftCase:
    # Becomes the id.
    title: str
    variables: dict[str, Any] = field(default_factory=dict)
    checks: list[NamedCheck] = field(default_factory=list)
    # One message, or several turns.
    input: str | list[dict[str, Any]] | None = None
    # The node that it was made from, for notes.
    origin: object = None
    # Images and PDFs, by their paths from the suite.
    attach: tuple[str, ...] = ()


@dataclass
class Draft:
    name: str
    # The path from the root, perhaps with `:key`. An application may have none.
    prompt: str
    cases: list[DraftCase]
    # None where the prompt's own file names a model that will do, or where none could be carried over.
    model: Model | None = None
    judge: Model | None = None
    template: str | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    # The path of a file from the suite, or the tools themselves.
    tools: str | list[Any] | None = None
    budget: dict[str, str] = field(default_factory=dict)
    scores: dict[str, Written] = field(default_factory=dict)
    # Adapters, and the copy of a prompt that could not be used in place, by their paths from the root.
    new_files: dict[str, str] = field(default_factory=dict)
    # Only for an endpoint.
    depends_on: list[str] = field(default_factory=list)
    # What else the tests ran on, as `--model` arguments of `prompttest compare`.
    compared: list[str] = field(default_factory=list)
    # Its checks are about to be found, so its cases need no stand-in.
    awaits_checks: bool = False

    @property
    def file_name(self) -> str:
        return f"{self.name}.prompttest.yaml"


def watch_whole_repository(draft: Draft, folder: str, origin: object, notes: Notes) -> None:
    """Gives an endpoint's suite in `folder` the `depends_on` that it needs, which must miss no file."""
    if draft.model and draft.model.provider == "endpoint":
        draft.depends_on = [posixpath.relpath("/", f"/{folder}") + "/"]
        remedy = "narrow it to the endpoint's code and texts, so that fewer changes start a run"
        notes.add(origin, "depends_on names the whole repository", remedy)


def slug(text: str, separator: str = "-") -> str:
    words = re.findall(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]+", text[:200].lower())
    return separator.join(words[:9])[:80]


def unused(name: str, taken: set[str], separator: str = "-") -> str:
    """Gives `name`, or `name-2` and so on, and adds it to `taken`."""
    numbered = (f"{name}{separator}{number}" for number in count(len(taken) if len(taken) > 99 else 2))
    free = name if name not in taken else next(other for other in numbered if other not in taken)
    taken.add(free)
    return free


def name_for(path: str) -> str:
    """Names a suite after its prompt's file or, where that says nothing, its folder."""
    folder, file = posixpath.split(path)
    names = [file.lstrip(".").partition(".")[0], *reversed(folder.split("/"))]
    dull = r"prompts?|promptfoo(config|.prompt)?|config|evals?|tests?|src|messages|skill|skprompt|index|"
    return next((slug(name) for name in names if not re.fullmatch(dull, slug(name))), NAMELESS)


def usual_model(provider: str | None = None) -> Model:
    known = provider if provider in USUAL else "openai"
    return Model(known, USUAL[known][0])


def pinned(model: Model, node: object, notes: Notes) -> Model:
    if model.provider not in PROVIDERS:
        prefix = variable_prefix(model.provider)
        remedy = f"set {prefix}_BASE_URL to an OpenAI-compatible server, and {prefix}_API_KEY if it needs one"
        notes.add(node, f'the provider "{model.provider}" has no built-in address', remedy)
    if (name := pinned_name(model)) != model.name:
        remedy = "pin it in your application too"
        if ending := retirement(model):
            remedy = f"move the suite and your application to a current model: {ending}"
        notes.add(node, f"{model.name} is an alias that can move, so the suite names {name}", remedy)
    elif is_alias(model):
        notes.add(node, f"{name} is an alias that can move", "name one release, and remove allow_alias")
        return replace(model, allow_alias=True)
    return replace(model, name=name)


def choose_judge(model: Model, wanted: Model | None, node: object, notes: Notes) -> Model:
    """From the same provider where it can be, so that one key serves both."""
    if wanted and pinned_name(wanted) != pinned_name(model):
        return pinned(wanted, node, notes)
    provider = usual_model(model.provider).provider
    judge = Model(provider, next(name for name in reversed(USUAL[provider]) if name != model.name))
    reason = "a model may not judge its own answers" if wanted else "no judge was named"
    notes.add(node, f"{reason}, so the judge is {judge}", "change judge in the suite if you prefer another")
    return judge


def text_check(kind: str, text: str, ignore_case: bool = False, template: str | None = None) -> Written:
    """Writes a check for a literal text, or for `template`, which gives that text through placeholders."""
    if not text:
        raise Untranslatable("its text is empty", "give it a text")
    flag = {"ignore_case": True} if ignore_case else {}
    # Our ignore_case takes ß for ss, and lowering both sides does not. Neither does a pattern.
    folds_too_much = ignore_case and "ss" in text.casefold()
    looks_like_template = not template and placeholders.names_in(text)
    # A text check takes a final line break for a mistake.
    if folds_too_much or looks_like_template or text.endswith("\n"):
        return {"regex": _ANCHORS[kind].format(escaped(text)), **flag}
    return {kind: template or text, **flag}


def judge_check(criterion: str, template: str | None = None) -> dict[str, Any]:
    # With spaces inside them, braces are no placeholder, and read the same to a judge.
    literal = placeholders.PATH_PLACEHOLDER.sub(
        lambda match: f"{{ {placeholders.name_of(match)} }}", criterion
    )
    return {"judge": (template or literal).strip()}


def negated(check: Written) -> Written:
    if isinstance(check, dict):
        kind = next(iter(check))
        if kind == "not":
            inner: Written = check["not"]
            return inner
        if kind in _OPPOSITES:
            return {_OPPOSITES.get(key, key): value for key, value in check.items()}
    return {"not": check}


def grouped(kind: str, checks: list[Written]) -> Written:
    """Writes `all_of` or `any_of`, without needless nesting."""
    flat: list[Written] = []
    for check in checks:
        flat += check[kind] if isinstance(check, dict) and kind in check else [check]
    if not flat:
        raise Untranslatable("its list is empty", "remove it")
    return flat[0] if len(flat) == 1 else {kind: flat}


def prompt_of(draft: Draft, files: Files) -> Prompt:
    if not draft.prompt:
        return Prompt("", "", ())
    if draft.prompt in draft.new_files:
        files = Files(EditedTree(files.tree, draft.prompt, draft.new_files[draft.prompt].encode()))
    return read_prompt(files, "", draft.prompt, draft.template)


def _sample_value(name: str, paths: Collection[ValuePath]) -> object:
    """Makes up a value that has these paths below it."""
    keys = sorted({path[0] for path in paths if path})

    def below(*steps: str) -> list[ValuePath]:
        return [path[1:] for path in paths if path and path[0] in steps]

    indexes = [key for key in keys if key == EACH or key.isdecimal()]
    if indexes:
        return [_sample_value(name, below(*indexes))]
    if keys:
        sample = {key: _sample_value(key, below(key)) for key in keys}
        # An earlier turn needs a real role.
        return sample | {"role": "user"} if sample.keys() >= {"role", "content"} else sample
    return f"your {name} here"


def _ends_with_user(prompt: Prompt, values: dict[str, object]) -> bool:
    with suppress(InputError):
        return [message["role"] for message in prompt.render((), values)][-1:] == ["user"]
    return False


def starter_case(prompt: Prompt) -> DraftCase:
    if not prompt.parts:
        return DraftCase(STARTER_ID, input=STARTER_INPUT)
    names = sorted({path[0] for path in prompt.value_paths} - prompt.defaults.keys())
    values = {
        name: _sample_value(name, [path[1:] for path in prompt.value_paths if path[0] == name])
        for name in names
    }
    if values.get("input") == _sample_value("input", []):
        del values["input"]
        return DraftCase(STARTER_ID, values, input=STARTER_INPUT)
    if prompt.engine not in ("prompty", "dotprompt") and prompt.parts[0].role == TEXT:
        # A text with a place for the question is the user's message; any other is the system's.
        title = prompt.reference.rpartition("/")[2].lower()
        has_question = "system" not in title and any(map(_QUESTION.search, names))
        has_question = has_question or bool(names and re.search("user|human", title))
    else:
        has_question = _ends_with_user(prompt, values)
    return DraftCase(STARTER_ID, values, input=None if has_question or "input" in values else STARTER_INPUT)


def _missing_variable(prompt: Prompt, values: dict[str, object]) -> str | None:
    """Names the first variable that the values lack. Other mistakes are left to validation."""
    try:
        prompt.render((), values)
    except MissingVariableError as error:
        return error.name
    except InputError:
        pass
    return None


def complete(draft: Draft, files: Files, origin: object, notes: Notes) -> None:
    prompt = prompt_of(draft, files)
    if not draft.cases:
        draft.cases.append(starter_case(prompt))
        notes.add(origin, f"there are no cases, so the suite has a starter, {STARTER_ID}", "write real ones")
        return
    for case in draft.cases:
        place = case.origin or origin
        if not case.checks:
            notes.add(
                place, f"the case has no check, so it only gets {STAND_IN}", "say what a good answer does"
            )
        for _ in prompt.variables:
            name = _missing_variable(prompt, {**draft.variables, **case.variables})
            if name is None:
                break
            # What the other tool sent: GitHub leaves the placeholder, and the rest print nothing.
            case.variables[name] = value = f"{{{{{name}}}}}" if prompt.engine == "github" else ""
            notes.add(
                place, f'the case has no "{name}", so it is sent as "{value}", as before', "give it a value"
            )
