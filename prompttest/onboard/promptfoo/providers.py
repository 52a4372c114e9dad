"""A promptfoo provider becomes a model. Its address and key never enter a suite."""

import re
from dataclasses import dataclass, replace
from typing import Any

from prompttest.core.nodes import Fields, Node, Text, as_fields, as_list, as_text, require, typed
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import Model
from prompttest.onboard.model_choice import pinned, usual_model
from prompttest.onboard.new_suite import Untranslatable
from prompttest.onboard.promptfoo.source import CODE, FILE, Source
from prompttest.suite.formats import wire
from prompttest.suite.formats.prompt_file import word

_APIS = ("chat", "messages", "responses", "completion", "converse")
_NOT_MODELS = (
    "http",
    "https",
    "ws",
    "wss",
    "file",
    "exec",
    "python",
    "golang",
    "ruby",
    "echo",
    "browser",
    "webhook",
)
_NOT_CHAT = ("assistant", "embedding", "embeddings", "image", "realtime", "moderation", "agents", "live")
# Any other key configures promptfoo's client, and a provider would refuse it.
_SENT = re.compile(
    r"temperature|top_?[pk]|max_?(completion_?|output_?)?tokens|stop(_?sequences)?|seed|(frequency|presence)_?penalty"
    r"|response_format|tools|tool_choice|functions|function_call|parallel_tool_calls|reasoning(_effort)?|thinking"
    r"|verbosity|logit_bias|service_tier|output_config|generationConfig|safetySettings|toolConfig",
    re.IGNORECASE,
)
_ADDRESSES = ("apiBaseUrl", "apiHost")


@dataclass(frozen=True)
class Target:
    model: Model
    node: Node
    labels: tuple[str, ...] = ()
    # Then every assertion saw something other than the answer.
    transforms: bool = False

    @property
    def parses_answers(self) -> bool:
        """Under a JSON Schema, promptfoo hands JavaScript an object instead of text."""
        text = self.model.params.get("text")
        wanted = self.model.params.get("response_format") or (isinstance(text, dict) and text.get("format"))
        return isinstance(wanted, dict) and wanted.get("type") == "json_schema"


def _as_object(source: Source, node: Node) -> Fields:
    node = source.load(node)
    if isinstance(node, list) and node:
        for other in node[1:]:
            source.notes.add(other, "the provider is left out: a suite tests one model", "copy the suite")
        node = node[0]
    fields = Fields(node.path, node.line)
    if isinstance(node, Text):
        fields["id"] = node
        return fields
    given = as_fields(node, "a provider")
    if "id" not in given and len(given) == 1 and isinstance(inner := next(iter(given.values())), Fields):
        fields.update({**inner, "id": Text(next(iter(given)), node.path, node.line)})
        return fields
    return given


def _split(reference: str) -> tuple[str, str | None, str]:
    vendor, _, name = reference.partition(":")
    api, _, rest = name.partition(":")
    provider = wire.provider_named(vendor)
    if not provider or not name or vendor in _NOT_MODELS or api in _NOT_CHAT or CODE.search(reference):
        raise Untranslatable(
            "it is no chat model", "for your own application, use provider: python or endpoint"
        )
    if "{{" in name:
        raise Untranslatable("its name comes from the environment", "name the model in the suite")
    return (provider, api, rest) if api in _APIS and rest else (provider, None, name)


def _read_provider(source: Source, node: Node) -> Target:
    fields, notes = _as_object(source, node), source.notes
    reference = as_text(require(fields, "id", "the provider", "openai:gpt-6-luna"), "the provider's id")
    provider, api, name = _split(reference)
    source.note_unread(
        fields, "the provider", ("id", "label", "config", "transform"), ("delay", "env", "prompts")
    )
    if reference.startswith("vertex:"):
        notes.add(reference, "Vertex AI is replaced by the model's own API", "set that provider's key")
        provider = wire.provider_of(name) or provider
    config, params = source.section(fields, "config"), dict[str, Any]()
    if provider == "openai" and any(key in config for key in _ADDRESSES):
        provider = "custom"
    for key, value in config.items():
        if key in (*_ADDRESSES, "apiKey", "apiKeyEnvar"):
            prefix = variable_prefix(Model(provider, ""))
            keys = PROVIDERS[provider].key_variables if provider in PROVIDERS else ()
            variable = f"{prefix}_BASE_URL" if key in _ADDRESSES else next(iter(keys), f"{prefix}_API_KEY")
            notes.add(key, f"{key} is left out: no file may set it", f"set {variable} in the environment")
        elif key == "passthrough" or _SENT.fullmatch(key):
            with notes.or_leave_out(key, key):
                loaded = source.load(value)
                params |= typed(as_fields(loaded, key)) if key == "passthrough" else {str(key): typed(loaded)}
        else:
            notes.add(
                key,
                f'"{key}" in the provider is left out',
                "if the model's API takes it, add it under params",
            )
    params = wire.parameters(provider, {k: v for k, v in params.items() if not wire.is_reserved(k, v)})
    is_responses = api == "responses"
    model = Model(
        provider, name, wire.for_responses(params) if is_responses else params, api if is_responses else None
    )
    return Target(model, reference, (str(reference), word(fields.get("label")) or ""), "transform" in fields)


def read_target(source: Source) -> Target:
    """The first provider that is a model."""
    config, notes, target = source.config, source.notes, None
    for node in source.entries(config, "providers" if "providers" in config else "targets"):
        label = word(node.get("id") if isinstance(node, Fields) else node) or ""
        with notes.or_leave_out(node, f"the provider {label.removeprefix(FILE)}".strip()):
            if target:
                raise Untranslatable(
                    "a suite tests one model", "to test it too, copy the suite and change its model"
                )
            target = _read_provider(source, node)
    if not target:
        notes.add(
            config, f"no provider was carried over, so the suite has {usual_model()}", "correct it there"
        )
        return Target(usual_model(), config)
    if target.model.provider in ("openai", "custom") and "temperature" not in target.model.params:
        remedy = "if your application sets one, add it under params"
        notes.add(target.node, "promptfoo's default temperature of 0 is not sent", remedy)
    return replace(target, model=pinned(target.model, target.node, notes))


def read_grader(source: Source, nodes: list[Node]) -> Model | None:
    for other in nodes:
        if other != nodes[0]:
            source.notes.add(other, "the grader is left out: a suite has one judge", "split the suite")
    for node in as_list(nodes[0]) if nodes else ():
        with source.notes.or_leave_out(node, "the grader"):
            return _read_provider(
                source, node["text"] if isinstance(node, Fields) and "text" in node else node
            ).model
    return None
