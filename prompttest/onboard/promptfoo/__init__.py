"""Drafts for a promptfoo config: one suite for each prompt, on the first provider."""

import json
from dataclasses import replace

from prompttest.core.nodes import Fields
from prompttest.onboard.model_choice import choose_judge
from prompttest.onboard.new_suite import Draft, Notes
from prompttest.onboard.promptfoo.cases import read_cases
from prompttest.onboard.promptfoo.prompts import read_prompts
from prompttest.onboard.promptfoo.providers import read_grader, read_target
from prompttest.onboard.promptfoo.source import Source
from prompttest.onboard.promptfoo.unread import without_unread
from prompttest.repo.files import Files
from prompttest.suite.cases.columns import with_roots

_CARRIED = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "$schema")
_KNOWN = (
    *("tags", "env", "metadata", "outputPath", "sharing", "extensions", "redteam", "derivedMetrics"),
    *("nunjucksFilters", "evaluateOptions", "commandLineOptions", "writeLatestResults", "tracing"),
)


def draft_config(files: Files, config: Fields, name: str, notes: Notes) -> list[Draft]:
    source = Source(files, config, notes)
    target = read_target(source)
    prompts = read_prompts(source, name)
    cases = read_cases(source, target, frozenset().union(*(prompt.variables for prompt in prompts)))
    judged = [case for case in cases if '{"judge": ' in json.dumps(case.draft.checks)]
    judge = None
    if judged:
        grader = read_grader(source, [case.grader for case in judged if case.grader])
        judge = choose_judge(target.model, grader, judged[0].grader or target.node, notes)
    source.note_unread(config, "the config", (*_CARRIED, *source.referred_to), _KNOWN)
    drafts = []
    for prompt in prompts:
        own = [case.draft for case in cases if case.runs_on(prompt.labels)]
        own = without_unread(own, with_roots(prompt.variables), notes)
        drafts.append(replace(prompt.draft, model=target.model, judge=judge, cases=own))
    return drafts
