"""Drafts for a promptfoo config: one suite for each prompt, and for each application."""

import json
from collections.abc import Iterator
from dataclasses import replace

from prompttest.core.nodes import Fields
from prompttest.models.types import Model
from prompttest.onboard.model_choice import choose_judge, usual_model
from prompttest.onboard.new_suite import Draft, Notes, slug, unused
from prompttest.promptfoo.adapters import CheckAdapters, with_application
from prompttest.promptfoo.affixes import with_affixes
from prompttest.promptfoo.assertions import COST_BUDGET
from prompttest.promptfoo.cases import ImportedTest, default_files, read_tests
from prompttest.promptfoo.media import with_attachments
from prompttest.promptfoo.param_files import with_references
from prompttest.promptfoo.prompts import ImportedPrompt, read_prompts, split_by_prompt
from prompttest.promptfoo.providers import choose_providers, read_grader, read_providers
from prompttest.promptfoo.source import Source, is_named
from prompttest.promptfoo.target import Provider
from prompttest.promptfoo.unread import without_unread
from prompttest.repo.files import Files

_READ = ("prompts", "providers", "targets", "tests", "defaultTest", "scenarios")
# They say how promptfoo runs and reports, not what is tested.
_ABOUT_THE_RUN = (
    *("description", "$schema", "tags", "metadata", "outputPath", "sharing", "derivedMetrics"),
    *("evaluateOptions", "commandLineOptions", "writeLatestResults", "tracing"),
)
_UNSUPPORTED = ("env", "extensions", "redteam", "nunjucksFilters")


def is_config(fields: Fields) -> bool:
    return "prompts" in fields or "providers" in fields or "targets" in fields


def draft_config(files: Files, config: Fields, name: str, notes: Notes) -> list[Draft]:
    source = Source(files, config, notes)
    providers = read_providers(source)
    prompts = read_prompts(source, name)
    adapters = CheckAdapters(source, name)
    columns = frozenset().union(*(prompt.variables for prompt in prompts))
    tests_by_provider: dict[Provider, list[ImportedTest]] = {}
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
    source: Source, listed: ImportedPrompt, provider: Provider, all_tests: list[ImportedTest]
) -> Iterator[Draft]:
    for own_prompt, own_tests in split_by_prompt(source, listed, all_tests):
        prompt, tests = with_affixes(source, own_prompt, own_tests)
        reads_all = provider.is_application or prompt.function is not None
        tests = with_attachments(source, prompt, tests, reads_all)
        cases = [test.as_case(source) for test in tests]
        limits_cost = any(test.limits_cost for test in tests)
        yield replace(
            prompt.draft,
            model=provider.model,
            judge=_judge(source, provider, tests),
            tools=provider.tools,
            budget={"cost": COST_BUDGET} if limits_cost else {},
            variables=default_files(source, tests),
            cases=without_unread(cases, prompt.variables, reads_all, source.notes),
            new_files=dict(prompt.draft.new_files),
        )


def _judge(source: Source, provider: Provider, tests: list[ImportedTest]) -> Model | None:
    judged = [test for test in tests if '{"judge": ' in json.dumps(test.checks)]
    if not judged:
        return None
    grader = read_grader(source, [test.grader for test in judged if test.grader])
    if provider.model and not provider.is_application:
        tested = provider.model
    else:
        tested = replace(usual_model(), name="")
    return choose_judge(tested, grader, judged[0].grader or provider.node, source.notes)
