"""A test's `prefix` and `suffix` become variables of a small prompt that wraps the real one."""

import json
import posixpath
from dataclasses import replace

from prompttest.core.nodes import Text
from prompttest.onboard.completion import prompt_of
from prompttest.promptfoo.cases import ImportedTest
from prompttest.promptfoo.prompts import ImportedPrompt, copied_prompt
from prompttest.promptfoo.source import Source

_KEYS = ("prefix", "suffix")


def with_affixes(
    source: Source, prompt: ImportedPrompt, tests: list[ImportedTest]
) -> tuple[ImportedPrompt, list[ImportedTest]]:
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
        added = {f"prompt_{key}": test.affixes.get(key, "") for key in _KEYS}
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
