"""`prompttest init`: a first suite, and the workflow that runs it."""

import json
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files as package_files
from pathlib import Path

from prompttest.core.errors import InputError, Problem, input_error
from prompttest.core.nodes import Text
from prompttest.core.text import some
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import APPLICATIONS, Model
from prompttest.onboard.drafts import (
    NAMELESS,
    STARTER_ID,
    STARTER_INPUT,
    USUAL,
    Draft,
    DraftCase,
    Notes,
    name_for,
    pinned,
    slug,
    starter_case,
    usual_model,
    watch_whole_repository,
)
from prompttest.onboard.finder import find_prompts, guess_provider, is_promptfoo_config, sort_out_unreadable
from prompttest.onboard.from_log import fill_from_log
from prompttest.onboard.layout import Destination, WriteReport, lay_out
from prompttest.onboard.request_log import Log
from prompttest.onboard.usage import ModelCall, choose_engine, find_model_calls, read_code
from prompttest.prompts.formats import read_prompt, read_prompt_file, split_reference, whole_source_file, wire
from prompttest.prompts.prompt import Prompt
from prompttest.prompts.texts import NamedText, other_texts
from prompttest.repo.files import Files
from prompttest.repo.git import Repository
from prompttest.repo.trees import Tree
from prompttest.suite.application import Application, TeamTests, pattern_from_root
from prompttest.suite.discovery import find_suites, stem
from prompttest.suite.function_reader import read_function
from prompttest.suite.loader import load_suite
from prompttest.suite.types import Suite

WORKFLOW = ".github/workflows/prompttest.yml"
_SECRET = "          {0}: ${{{{ secrets.{0} }}}}\n"
_EXAMPLE_ENTRIES = {
    "python": "app.py:answer",
    "javascript": "app.mjs:answer",
    "command": "'node answer.mjs'",
    "endpoint": "help-desk",
}
_USUAL_TEST_FILES = (
    "evals/",
    "tests/",
    "test/",
    "conftest.py",
    "test_*.py",
    "*.test.*",
    "*.eval.*",
    "*_test.go",
)
_TESTS_SUITE = """tests:
  command: {command}
  # The tests and their data, and none of the code or prompts that they test.
  files: {files}
"""
_GENERIC_WORD = re.compile(r"prompts?|system|sys|user|template|messages?|instructions?|default|base|main")
_COMMENT = [
    "A starter suite. Replace its case with real ones, and give each a check, such as",
    '{contains: "5521"}, {not_contains: refund}, {max_words: 60}, valid_json or language_is_de.',
]
_LOG_COMMENT = ["The cases are real requests. Keys were removed; names and addresses are still there."]

# `prompttest import`, for a file that another tool reads. It takes the file and the suite's name.
ImportFile = Callable[[Path, str | None], WriteReport]


@dataclass(frozen=True)
class Start:
    root: Path
    outcome: WriteReport
    other_prompts: list[str]
    # Why each of the other likely prompts cannot be read.
    unreadable: list[Problem]
    # Each new suite, with the long texts beside its prompt that no suite sends.
    other_texts: list[tuple[Suite, list[NamedText]]]
    # What the workflow takes from the repository's secrets. Empty if the workflow was there already.
    secrets: tuple[str, ...] = ()
    # Whether the workflow is the one that installs and runs the repository's application.
    runs_application: bool = False


def _variables(model: Model | Application) -> list[str]:
    if model.provider == "endpoint":
        return [f"{variable_prefix(model.name)}_{side}_URL" for side in ("BASELINE", "CANDIDATE")]
    if isinstance(model, Application):
        return []
    prefix, known = variable_prefix(model.provider), PROVIDERS.get(model.provider)
    if not known or not known.key_variables:
        return [f"{prefix}_BASE_URL", f"{prefix}_API_KEY"]
    key = next((name for name in known.key_variables if name.startswith(prefix)), known.key_variables[0])
    return [key, *filter(None, [known.address_variable])]


def _workflow_text(root: Path, secrets: tuple[str, ...], runs_application: bool) -> str:
    name = "application_workflow.yml" if runs_application else "workflow.yml"
    text = package_files(__package__).joinpath(name).read_text(encoding="utf-8")
    # Git cannot name the default branch of a repository that has no commit yet.
    with suppress(InputError):
        branch = Repository(root).default_branch().removeprefix("origin/")
        if branch not in ("main", "master"):
            text = text.replace("[main, master]", json.dumps([branch]))
    return text.replace(_SECRET.format("OPENAI_API_KEY"), "".join(map(_SECRET.format, secrets)))


def _suites(destination: Destination) -> list[Suite]:
    tree = destination.tree()
    loaded = (load_suite(tree, path, name, with_cases=False) for path, name in find_suites(tree).items())
    return [each.suite for each in loaded if each.suite]


def _choose_model(
    tree: Tree, prompt: Prompt, calls: list[ModelCall], provider: str | None, name: str | None, notes: Notes
) -> Model:
    """Takes what the user names, then what the code's calls agree on, then the provider's usual model."""
    if name:
        calls = [call for call in calls if call.name == name]
    if provider in USUAL:
        calls = [call for call in calls if call.provider in (None, provider)]
    names = list(dict.fromkeys(call.name for call in calls))
    if len(names) != 1:
        model = _named_model(tree, provider, name)
        if not name:
            cause = f"the code calls {some(names)}" if names else "no call in the code names a model"
            place = Text("", prompt.parts[0].path, prompt.parts[0].line)
            notes.add(place, f"{cause}, so the suite has {model}", "write the one that gets this prompt")
        return model

    call = calls[0]
    model = _named_model(tree, provider or call.provider, call.name)
    agreed = {
        key: value for key, value in call.params.items() if all(c.params.get(key) == value for c in calls)
    }
    notes.add(
        call.function, f"{model} and its parameters are taken from this call", "see that it is the right one"
    )
    unknown = sorted({key for each in calls for key in (*each.params, *each.computed)} - agreed.keys())
    if unknown:
        reason = "the code does not give one plain value"
        notes.leave_out(call.function, some(unknown), reason, "add it under the model's params")
    params = wire.parameters(model.provider, agreed)
    if ".responses." in f".{call.function}":
        return replace(model, params=wire.for_responses(params), api="responses")
    return replace(model, params=params)


def _named_model(tree: Tree, provider: str | None, name: str | None) -> Model:
    provider = provider or wire.provider_of(name or "") or guess_provider(tree) or "openai"
    known = provider if provider == "vertex" else wire.provider_named(provider)
    if not known:
        raise input_error(f'"{provider}" is no provider of models', f"use one of: {', '.join(PROVIDERS)}")
    if not name and known not in USUAL:
        raise input_error(f"which model of {provider} does the prompt run on?", "name it with --model")
    return Model(known, name or usual_model(known).name)


def _suite_name(destination: Destination, path: str, key: str) -> str:
    """Names a suite after its prompt's key or, where the key only says that it is a prompt, its file."""
    of_key, of_file = slug(key.replace("_", " ")), name_for(path)
    if not of_key:
        return of_file
    if not all(map(_GENERIC_WORD.fullmatch, _words(key))) or of_file == NAMELESS:
        return of_key
    # One file may hold several such prompts, as SYSTEM_PROMPT and USER_PROMPT.
    is_taken = any(
        stem(suite.path) == of_file and suite.configuration.prompt.reference != f"{path}:{key}"
        for suite in _suites(destination)
    )
    return f"{of_file}-{of_key}" if is_taken else of_file


def _words(key: str) -> list[str]:
    """Splits SYSTEM_PROMPT, systemPrompt and prompts.system alike."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


def _write_suite(
    destination: Destination,
    reference: str,
    name: str | None,
    provider: str | None,
    model: str | None,
    import_file: ImportFile,
    log: Log | None = None,
) -> WriteReport:
    path, key = split_reference(reference)
    files, notes = Files(destination.tree()), Notes()
    if log and is_promptfoo_config(path):
        raise input_error(f"{path} has cases of its own", "leave out --from, or name the prompt's own file")
    if not key and not log and (is_promptfoo_config(path) or read_prompt_file(files, path)):
        if provider or model:
            raise input_error(
                f"{path} names its own model", "leave out --provider and --model, and edit the suite"
            )
        return import_file(destination.root / path, name)
    prompt = read_prompt(files, "", reference, None)
    if source_file := whole_source_file(prompt, path):
        raise input_error(*source_file)
    code = read_code(files.tree)
    template = choose_engine(code, prompt)
    as_sent = read_prompt(files, "", reference, template)
    name = slug(name or "") or _suite_name(destination, path, key or "")
    draft = Draft(name, reference, [], template=template)
    calls = fill_from_log(draft, as_sent, log, notes) if log else []
    chosen = _choose_model(
        files.tree, prompt, calls or find_model_calls(code, prompt), provider, model, notes
    )
    draft.model = pinned(chosen, prompt, notes)
    counts = ((name, len(draft.cases)),) if log else ()
    draft.cases = draft.cases or [starter_case(as_sent)]
    new = lay_out([draft], posixpath.dirname(path), name, _LOG_COMMENT if log else _COMMENT)
    mistakes = destination.create(new)
    # A suite from a log is validated next, by the search for its checks.
    return WriteReport(tuple(new), counts, tuple(notes.found), () if log else mistakes, notes.left_out)


def _write_application_suite(
    destination: Destination, folder: Path, name: str | None, provider: str, entry: str | None
) -> WriteReport:
    """Writes a suite into `folder`. `entry` is the function, the command or the endpoint's name."""
    if not entry:
        remedy = f"name it, as in --model {_EXAMPLE_ENTRIES[provider]}"
        raise input_error(f"provider: {provider} needs the application's name", remedy)
    place = "/".join(folder.resolve().relative_to(destination.root).parts)
    usual_name = "app"
    if provider in ("python", "javascript"):
        # For its errors.
        read_function(Files(destination.tree()), f"{place}/.".lstrip("/"), Text(entry), provider)
        usual_name = name_for(entry.rpartition(":")[0])
    name = slug(name or "") or usual_name
    notes = Notes()
    draft = Draft(name, "", [DraftCase(STARTER_ID, input=STARTER_INPUT)], Model(provider, entry))
    origin = Text("", posixpath.join(place, draft.file_name), 1)
    watch_whole_repository(draft, place, origin, notes)
    new = lay_out([draft], place, name, _COMMENT)
    return WriteReport(tuple(new), (), tuple(notes.found), destination.create(new))


def _write_tests_suite(destination: Destination, folder: Path, name: str | None, command: str) -> WriteReport:
    """Writes a suite into `folder` for the tests that `command` runs."""
    place = "/".join(folder.resolve().relative_to(destination.root).parts)
    path, tree = posixpath.join(place, f"{slug(name or '') or 'evals'}.prompttest.yaml"), destination.tree()
    named = [word.partition("::")[0].removeprefix("./") for word in command.split()[1:]]
    files = [word for word in named if word.strip("./") and not word.startswith(("/", "-", ".."))]
    files += _USUAL_TEST_FILES
    found: dict[str, set[str]] = {}
    for pattern in files:
        tests = Application("tests", command, tests=TeamTests((pattern_from_root(path, pattern),)))
        matched = set(filter(tests.is_test_file, tree.paths)).difference(*found.values())
        if matched:
            found[pattern] = matched
    if not found:
        raise input_error("no file here looks like a test", "name the tests' folder in the command")
    text = _TESTS_SUITE.format(command=json.dumps(command), files=json.dumps(list(found)))
    return WriteReport((path,), (), (), destination.create({path: text}))


def start(
    folder: Path,
    prompt: str | None = None,
    name: str | None = None,
    provider: str | None = None,
    model: str | None = None,
    *,
    import_file: ImportFile,
    tests: str | None = None,
    log: Log | None = None,
) -> Start:
    """Writes a suite for `prompt`, a path from `folder`, and the workflow.

    Without `prompt`, the likeliest one is taken unless a suite exists. One from a `log` has no checks.
    """
    if log and not prompt:
        raise input_error(
            "which prompt do these requests have?", "name it: prompttest init PROMPT --from LOG"
        )
    destination, outcome = Destination(folder), WriteReport()
    is_application = provider in APPLICATIONS
    others, unreadable = list[str](), list[Problem]()
    if not (prompt or is_application or tests):
        others, unreadable = sort_out_unreadable(destination.tree(), find_prompts(destination.tree()))
    if tests:
        if prompt or provider or model:
            raise input_error("your tests choose their own prompt and model", "give only --tests")
        outcome = _write_tests_suite(destination, folder, name, tests)
    elif provider and is_application:
        if prompt:
            raise input_error(
                "an application builds its own prompt", "name only the application, with --model"
            )
        outcome = _write_application_suite(destination, folder, name, provider, model)
    elif prompt:
        written, key = split_reference(prompt)
        destination, path = Destination.holding(folder / written)
        outcome = _write_suite(
            destination, f"{path}:{key}" if key else path, name, provider, model, import_file, log
        )
    elif not find_suites(destination.tree()):
        if not others:
            remedy = "name it, as in prompttest init prompts/reply.md or prompttest init app.py:SYSTEM_PROMPT"
            raise InputError(
                [*unreadable, Problem("no file here looks like a prompt that can be read", remedy)]
            )
        outcome = _write_suite(destination, others.pop(0), name, provider, model, import_file)
    suites = _suites(destination)
    tested = {each.reference for suite in suites for each in suite.configuration.prompt.as_listed}
    others = [each for each in others if each not in tested and not is_promptfoo_config(each)]
    started = Start(
        destination.root, outcome, others, unreadable, _other_texts(destination, suites, outcome.written)
    )
    if destination.has(WORKFLOW) or destination.has(WORKFLOW.replace(".yml", ".yaml")):
        return started
    models = [each for suite in suites for each in (suite.configuration.model, suite.judge) if each]
    names = [name for each in models for name in _variables(each)]
    secrets = tuple(dict.fromkeys(names or ["OPENAI_API_KEY"]))
    runs_application = any(isinstance(each, Application) and not each.is_endpoint for each in models)
    destination.create({WORKFLOW: _workflow_text(destination.root, secrets, runs_application)})
    outcome = replace(outcome, written=(*outcome.written, WORKFLOW))
    return replace(started, outcome=outcome, secrets=secrets, runs_application=runs_application)


def _other_texts(
    destination: Destination, suites: list[Suite], written: tuple[str, ...]
) -> list[tuple[Suite, list[NamedText]]]:
    files, found = Files(destination.tree()), []
    tested = [suite.configuration.prompt for suite in suites]
    for suite in suites:
        if suite.path not in written or suite.configuration.application:
            continue
        if texts := other_texts(files, suite.configuration.prompt, tested):
            found.append((suite, texts))
    return found
