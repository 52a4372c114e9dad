"""The adapter through which a suite runs a provider or a prompt that is code."""

import json
from dataclasses import replace

from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import APPLICATIONS, Model
from prompttest.onboard.drafts import Draft, Untranslatable, unused
from prompttest.promptfoo.adapters import identifier, read_part
from prompttest.promptfoo.prompts import ImportedPrompt
from prompttest.promptfoo.source import ImportedProvider, Source, UserScript

_ENDINGS = {"python": ".py", "javascript": ".mjs"}
_ENTRIES = {
    "python": "def answer(request):\n    prompt = {prompt}\n    return {answer}",
    "javascript": "export async function answer(request) {{\n"
    "  const prompt = {prompt};\n  return {answer};\n}}",
}
# Their APIs or ways of signing in are more than a small adapter can do.
_NEED_AN_SDK = ("gemini", "google", "vertex", "bedrock", "azure", "endpoint")
_REMEDY = "write a function that builds the prompt and gets the answer, and name it under model"


def with_application(
    source: Source, draft: Draft, provider: ImportedProvider, prompt: ImportedPrompt
) -> Draft:
    """Gives the draft its adapter, if it needs one. Where none can be written, it has no model."""
    if provider.model and provider.model.provider in APPLICATIONS and not prompt.function:
        if prompt.is_chat:
            params = json.loads(json.dumps(provider.model.params).replace('"{input}"', '"{messages}"'))
            draft.model = replace(provider.model, params=params)
        return draft
    if not provider.is_carried or not (provider.script or prompt.function):
        return draft
    draft.model = None
    with source.notes.or_leave_out(provider.node, "the provider"):
        adapter = _Adapter(source, _language(provider, prompt))
        code = adapter.write(provider, prompt)
        name = unused(identifier(draft.name), source.adapters, "_")
        scripts = [each for each in (provider.script, prompt.function) if each and each.kind != "echo"]
        # The entry file's ending decides whether node is set up for TypeScript.
        ending = ".mts" if any(script.is_typescript for script in scripts) else _ENDINGS[adapter.language]
        file = f"{name}_adapter{ending}"
        draft.new_files[source.beside_suite(file)] = code
        params = provider.model.params if provider.model else provider.config
        draft.model = Model(adapter.language, f"{file}:answer", params)
    return draft


def _language(provider: ImportedProvider, prompt: ImportedPrompt) -> str:
    kinds = {script.kind for script in (provider.script, prompt.function) if script} - {"echo"}
    if "javascript" not in kinds:
        return "python"
    if len(kinds) > 1:
        raise Untranslatable("it is not in the language of the prompt's function", _REMEDY)
    return "javascript"


class _Adapter:
    def __init__(self, source: Source, language: str) -> None:
        self._source, self.language = source, language
        self._parts = ["start"]

    def write(self, provider: ImportedProvider, prompt: ImportedPrompt) -> str:
        entry = _ENTRIES[self.language].format(prompt=self._prompt(prompt), answer=self._answer(provider))
        parts = [read_part(name + _ENDINGS[self.language]) for name in dict.fromkeys(self._parts)]
        gap = "\n\n\n" if self.language == "python" else "\n\n"
        return gap.join([parts[0], entry, *parts[1:]]) + "\n"

    def _prompt(self, prompt: ImportedPrompt) -> str:
        """Writes the expression that gives the prompt as promptfoo hands it over: one text."""
        if prompt.function:
            file = self._source.from_suite(prompt.function.path)
            return self._call("build_prompt", file, prompt.function.function or "default", needs="load")
        is_python = self.language == "python"
        if not prompt.draft.prompt:
            return '""'
        if prompt.is_chat:
            return 'json.dumps(request["messages"])' if is_python else "JSON.stringify(request.messages)"
        return 'request["messages"][-1]["content"]' if is_python else "request.messages.at(-1).content"

    def _answer(self, provider: ImportedProvider) -> str:
        script = provider.script
        if not script:
            return self._model_call(provider)
        reply = self._reply(script)
        self._parts.append("as_answer")
        name = "as_answer" if self.language == "python" else "asAnswer"
        return f"{name}({reply}, prompt, {json.dumps(sorted(self._source.context_keys))})"

    def _reply(self, script: UserScript) -> str:
        """Writes the expression that gives what a provider returns to promptfoo."""
        if script.kind == "echo":
            return '{"output": prompt}'
        self._parts.append("environment")
        if script.kind == "command":
            return f'{{"output": {self._call("call_command", script.path)}}}'
        default = "call_api" if script.kind == "python" else "default"
        file = self._source.from_suite(script.path)
        return self._call("call_provider", file, script.function or default, needs="load")

    def _model_call(self, provider: ImportedProvider) -> str:
        model = provider.model
        assert model
        if model.provider in _NEED_AN_SDK or model.api or model.headers or provider.tools:
            raise Untranslatable("an adapter cannot send it the prompt that a function builds", _REMEDY)
        known = PROVIDERS.get(model.provider)
        address = known.address({}) if known else None
        part = "call_anthropic" if model.provider == "anthropic" else "call_chat_model"
        return self._call(part, model.name, variable_prefix(model.provider), address or "", needs="messages")

    def _call(self, part: str, *texts: str, needs: str | None = None) -> str:
        """Writes a call of the function that this part defines."""
        self._parts += filter(None, [part, needs])
        arguments = [json.dumps(text, ensure_ascii=False) for text in texts]
        arguments += ["request"] if part == "build_prompt" else ["prompt", "request"]
        name = part
        if self.language == "javascript":
            first, *others = part.split("_")
            name = f"await {first}{''.join(map(str.title, others))}"
        return f"{name}({', '.join(arguments)})"
