"""Imports a promptfoo config: one suite for each prompt, and for each application."""

import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from prompttest.core.nodes import Fields, Text
from prompttest.models.types import Model
from prompttest.onboard.drafts import (
    Draft,
    DraftCase,
    Notes,
    Untranslatable,
    Written,
    choose_judge,
    prompt_of,
    slug,
    unused,
    usual_model,
)
from prompttest.promptfoo.adapters.application import with_application
from prompttest.promptfoo.adapters.checks import CheckAdapters
from prompttest.promptfoo.assertions.reader import COST_BUDGET
from prompttest.promptfoo.cases import ImportedTest, default_files, read_tests
from prompttest.promptfoo.prompts import ImportedPrompt, copied_prompt, read_prompts, split_by_prompt
from prompttest.promptfoo.providers import choose_providers, read_grader, read_providers, with_references
from prompttest.promptfoo.source import ImportedProvider, MediaValue, Source, is_named
from prompttest.repo.files import Files
from prompttest.suite.cases.columns import with_roots
from prompttest.suite.cases.unread import reserved_name

_READ = ("prompts", "providers", "targets", "tests", "defaultTest", "scenarios")
# They say how promptfoo runs and reports, not what is tested.
_ABOUT_THE_RUN = (
    *("description", "$schema", "tags", "metadata", "outputPath", "sharing", "derivedMetrics"),
    *("evaluateOptions", "commandLineOptions", "writeLatestResults", "tracing"),
)
_UNSUPPORTED = ("env", "extensions", "redteam", "nunjucksFilters")

_AFFIXES = ("prefix", "suffix")


def is_config(fields: Fields) -> bool:
    return "prompts" in fields or "providers" in fields or "targets" in fields


def draft_config(files: Files, config: Fields, name: str, notes: Notes) -> list[Draft]:
    source = Source(files, config, notes)
    providers = read_providers(source)
    prompts = read_prompts(source, name)
    adapters = CheckAdapters(source, name)
    columns = frozenset().union(*(prompt.variables for prompt in prompts))
    tests_by_provider: dict[ImportedProvider, list[ImportedTest]] = {}
    drafts: list[Draft] = []
    for prompt in prompts:
        allowed = [provider for provider in providers if is_named(provider.prompts, prompt.labels)]
        chosen = choose_providers(source, allowed, prompt.function is not None)
        for number, (provider, compared) in enumerate(chosen.items()):
            if provider not in tests_by_provider:
                tests_by_provider[provider] = read_tests(source, provider, adapters, columns)
            tests = [test for test in tests_by_provider[provider] if is_named(test.prompts, prompt.labels)]
            for draft in _drafts(source, prompt, provider, tests):
                if number:
                    draft.name += f"-{slug(provider.labels[-1] or provider.labels[0])}"
                draft.name = unused(draft.name, {other.name for other in drafts})
                draft.compared = compared
                draft = with_application(source, draft, provider, prompt)
                if draft.model:
                    draft.model = with_references(source, draft.model, provider.param_files)
                drafts.append(draft)
    for draft in drafts:
        draft.new_files |= adapters.files()
    source.note_unread(config, "the config", (*_READ, *_ABOUT_THE_RUN, *source.referred_to), _UNSUPPORTED)
    return drafts


def _drafts(
    source: Source, listed: ImportedPrompt, provider: ImportedProvider, all_tests: list[ImportedTest]
) -> Iterator[Draft]:
    for own_prompt, own_tests in split_by_prompt(source, listed, all_tests):
        prompt, tests = _with_affixes(source, own_prompt, own_tests)
        reads_all = provider.is_application or prompt.function is not None
        tests = _with_attachments(source, prompt, tests, reads_all)
        cases = [test.as_case(source) for test in tests]
        limits_cost = any(test.limits_cost for test in tests)
        yield replace(
            prompt.draft,
            model=provider.model,
            judge=_judge(source, provider, tests),
            tools=provider.tools,
            budget={"cost": COST_BUDGET} if limits_cost else {},
            scores=_shared_scores(tests, source.notes),
            variables=default_files(source, tests),
            cases=_without_unread(cases, prompt.variables, reads_all, source.notes),
            new_files=dict(prompt.draft.new_files),
        )


def _shared_scores(tests: list[ImportedTest], notes: Notes) -> dict[str, Written]:
    """A score is of all cases, so a rubric that only some tests have stays a check alone."""
    scores: dict[str, Written] = {}
    taken: set[str] = set()
    for title, score in tests[0].scores if tests else ():
        if all((title, score) in test.scores for test in tests):
            name = unused(slug(title or "", "_") or "rubric", taken, "_")
            scores[name] = score
            message = f"the graded rubric is also the score {name}, so the judge is asked twice"
            notes.add(tests[0].node, message, "remove its check, unless you want a pass mark too")
    return scores


def _judge(source: Source, provider: ImportedProvider, tests: list[ImportedTest]) -> Model | None:
    judged = [test for test in tests if '{"judge": ' in json.dumps(test.checks)]
    if not judged:
        return None
    grader = read_grader(source, [test.grader for test in judged if test.grader])
    if provider.model and not provider.is_application:
        tested = provider.model
    else:
        tested = replace(usual_model(), name="")
    return choose_judge(tested, grader, judged[0].grader or provider.node, source.notes)


def _with_affixes(
    source: Source, prompt: ImportedPrompt, tests: list[ImportedTest]
) -> tuple[ImportedPrompt, list[ImportedTest]]:
    """Makes each test's `prefix` and `suffix` variables of a small prompt that wraps the real one."""
    having = [test for test in tests if any(test.affixes.values())]
    if not having:
        return prompt, tests
    # A wrapper is Nunjucks, which would leave `{name}` as it stands.
    if prompt.is_chat or not prompt.draft.prompt or prompt.draft.template in ("format", "default"):
        for test in having:
            reason = "only a prompt that is one Nunjucks text can be wrapped"
            source.notes.leave_out(test.node, "the prefix or suffix", reason, "write it into the prompt")
        return prompt, tests
    text = "{{ prompt_prefix }}" + _body(source, prompt) + "{{ prompt_suffix }}"
    original = Text(text, having[0].node.path, having[0].node.line)
    draft = replace(
        copied_prompt(source, f"{prompt.draft.name}-wrapped", ".txt", original),
        name=prompt.draft.name,
        template="nunjucks",
    )
    message = f"the prefix and suffix are now variables of {draft.prompt}, which wraps the prompt"
    source.notes.add(original, message, "commit that file too")
    filled = []
    for test in tests:
        added = {f"prompt_{key}": test.affixes.get(key, "") for key in _AFFIXES}
        filled.append(replace(test, variables=test.variables | added))
    return replace(prompt, draft=draft, variables=prompt_of(draft, source.files).variables), filled


def _body(source: Source, prompt: ImportedPrompt) -> str:
    """Includes the prompt's file, so that its edits are still tested. Any other prompt is copied."""
    draft = prompt.draft
    read = prompt_of(draft, source.files)
    part = read.parts[0]
    is_whole_file = not draft.new_files and part.text.strip() == source.files.text(read.path).strip()
    if not is_whole_file:
        source.note_copy(Text("the prompt", part.path, part.line))
        return part.text.removesuffix("\n") if draft.new_files else part.text
    # An include is looked for beside the wrapper, and then in each folder above it.
    name = source.from_suite(read.path)
    if name.startswith(posixpath.pardir):
        name = read.path
    return f"{{% include {json.dumps(name, ensure_ascii=False)} %}}"


def _with_attachments(
    source: Source, prompt: ImportedPrompt, tests: list[ImportedTest], is_application: bool
) -> list[ImportedTest]:
    """Gives each test the files that its prompt sends. A test whose file cannot be sent is left out."""
    kept = []
    for test in tests:
        with source.notes.or_leave_out(test.node, "the test"):
            kept.append(_attached(source, prompt, test, is_application))
    return kept


def _attached(
    source: Source, prompt: ImportedPrompt, test: ImportedTest, is_application: bool
) -> ImportedTest:
    media = {name: value for name, value in test.variables.items() if isinstance(value, MediaValue)}
    if media and is_application:
        reason = "your code would get no content for its image or PDF"
        raise Untranslatable(reason, "give the variable the file's path, and read it in your code")
    for name in prompt.image_variables:
        if name not in media:
            raise Untranslatable(
                f'"{name}" names no image file', "commit the image, and name it with file://"
            )
    # A variable may stand in the prompt by way of another.
    sent = " ".join(str(test.variables.get(name)) for name in (*prompt.variables, *prompt.image_variables))
    paths = []
    for name, value in media.items():
        if value not in sent:
            message = f'the prompt does not send "{name}", so checks and the judge no longer get its content'
            source.notes.add(test.node, message, "if they need it, name the file under attach")
            continue
        paths.append(source.from_suite(value.path))
        former = "the text that it found in the PDF" if value.path.lower().endswith(".pdf") else "a data URL"
        message = f'the file of "{name}" is now attached; promptfoo gave the prompt and checks {former}'
        source.notes.add(test.node, message, "see whether your application sends it so")
    return replace(test, attach=tuple(paths))


def _without_unread(
    cases: list[DraftCase], names: frozenset[str], reads_all: bool, notes: Notes
) -> list[DraftCase]:
    """Copies the cases without the unread variables that `check` would take for a mistake.

    `names` are the prompt's variables. An application `reads_all`, except for `expected`.
    """
    placed = set(with_roots(names))
    if reads_all:
        placed |= {name for case in cases for name in case.variables if name != "expected"}
    requests = [json.dumps([case.variables.get(name) for name in placed]) for case in cases]
    uses = Counter(requests)
    copies = []
    for case, request in zip(cases, requests, strict=True):
        variables = dict(case.variables)
        checks = json.dumps(case.checks, ensure_ascii=False)
        for name in case.variables:
            if name not in placed and _is_refused(name, checks, is_duplicate=uses[request] > 1):
                del variables[name]
                message = f'the variable "{name}" is dropped, as neither the prompt nor a check reads it'
                notes.add(case.origin, message, "add it under vars again together with what reads it")
        copies.append(replace(case, variables=variables))
    return copies


def _is_refused(name: str, checks: str, is_duplicate: bool) -> bool:
    """`checks` is the case's checks as JSON."""
    if any(sign in checks for sign in (f"{{{name}}}", '{"python": ', '{"javascript": ')):
        return False
    is_judged = '{"judge": ' in checks
    if reserved := reserved_name(name):
        return not (is_judged and "judge" in reserved.read_by)
    return is_duplicate and not is_judged
