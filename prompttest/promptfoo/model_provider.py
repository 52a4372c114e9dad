"""A promptfoo provider that names a model. Its address and key never enter a suite."""

import re
from dataclasses import replace
from typing import Any

from prompttest.core.nodes import Fields, Node, Text, as_fields, as_list
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import Model
from prompttest.onboard.model_choice import pinned
from prompttest.onboard.new_suite import Untranslatable
from prompttest.promptfoo.http_provider import read_headers
from prompttest.promptfoo.param_files import read_param
from prompttest.promptfoo.source import CODE, Source, is_file
from prompttest.promptfoo.target import Provider
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import word

_APIS = ("chat", "messages", "responses", "completion", "converse")
_NOT_MODELS = (
    *("http", "https", "ws", "wss", "file", "golang", "ruby", "browser", "webhook", "websocket"),
    *("mcp", "a2a", "promptfoo", "opencode", "openclaw", "n8n", "slack", "bedrock-agent"),
)
# Agents and other products of a model's maker, which are more than a call to a model.
_NOT_CHAT = re.compile(
    r"assistant|embeddings?|image|video|realtime|moderation|transcription|live|kb|chatkit"
    r"|(.*-)?agents?(-sdk)?|claude-code|codex(-sdk|-app-server|-desktop)?"
)
# Any other key configures promptfoo's client, and a provider would refuse it.
_SENT = re.compile(
    r"temperature|top_?[pk]|max_?(completion_?|output_?)?tokens|stop(_?sequences)?|seed"
    r"|(frequency|presence)_?penalty|response_format|tool_choice|functions|function_call"
    r"|parallel_tool_calls|reasoning(_effort)?|thinking|verbosity|logit_bias|service_tier|output_config"
    r"|generationConfig|safetySettings|toolConfig",
    re.IGNORECASE,
)
_ADDRESSES = ("apiBaseUrl", "apiHost", "baseUrl")
_API_KEYS = ("apiKey", "apiKeyEnvar")
_WITHOUT_EFFECT = ("apiKeyRequired", "showThinking", "maxRetries", "timeout", "cost", "stream", "apiVersion")
# Settings of the HTTP provider, which promptfoo does not read for a model.
_HTTP_ONLY = ("url", "method", "body", "transformResponse", "responseParser")
_OLLAMA_NAMES = {"num_predict": "max_tokens"}


def read_model(source: Source, provider: Provider, config: Fields, is_grader: bool = False) -> Provider:
    reference, notes = provider.node, source.notes
    vendor, api, name = _split(str(reference))
    if str(reference).startswith("vertex:"):
        notes.add(reference, "Vertex AI is replaced by the model's own API", "set that provider's key")
        vendor = wire.provider_of(name) or vendor
    if vendor == "openai":
        vendor = _server_behind(source, config)
    references: list[Text] = []
    params = _parameters(source, vendor, config, references)
    if "tools" in config:
        with notes.or_leave_out(config["tools"], "tools"):
            provider = _with_tools(source, provider, config["tools"], params, references)
    provider = replace(provider, param_files=tuple(references))
    model = Model(vendor, name, params)
    model = replace(model, headers=read_headers(source, config, _variable_for("apiKey", vendor)))
    if api == "responses":
        model = replace(model, params=wire.for_responses(params), api=api)
    if is_grader:
        return replace(provider, model=model)
    if str(reference).startswith("openai:") and "temperature" not in params:
        remedy = "if your application sets one, add it under params"
        notes.add(reference, "promptfoo's default temperature of 0 is not sent", remedy)
    return replace(provider, model=pinned(model, reference, notes))


def _split(reference: str) -> tuple[str, str | None, str]:
    """Reads `vendor[:api]:model`."""
    written, _, name = reference.partition(":")
    api, _, rest = name.partition(":")
    vendor = wire.provider_named(written)
    if not vendor or not name or written in _NOT_MODELS or _NOT_CHAT.fullmatch(api) or CODE.search(reference):
        remedy = "name a model in the suite, or start your application with provider: command"
        raise Untranslatable("it is no chat model", remedy)
    if "{{" in name:
        raise Untranslatable("its name comes from the environment", "name the model in the suite")
    if api in _APIS and rest:
        return vendor, api, rest
    return vendor, None, name


def _server_behind(source: Source, config: Fields) -> str:
    """Names the provider of an `openai:` model, which may be any compatible server."""
    address = next((word(config[key]) for key in _ADDRESSES if key in config), None)
    if not address:
        return "openai"
    for name, known in PROVIDERS.items():
        if known.address({}) == address.rstrip("/"):
            return name
    key = re.search(r"\b([A-Z][A-Z0-9_]*)_API_KEY\b", " ".join(str(config.get(key)) for key in _API_KEYS))
    if key and key[1].lower() not in PROVIDERS and wire.provider_named(key[1]):
        return key[1].lower()
    number = source.servers.setdefault(address, len(source.servers) + 1)
    return "custom" if number == 1 else f"custom-{number}"


def _parameters(source: Source, vendor: str, config: Fields, references: list[Text]) -> dict[str, Any]:
    notes, params = source.notes, dict[str, Any]()
    settings = dict(config)
    if vendor == "ollama" and isinstance(settings.get("options"), Fields):
        settings |= as_fields(settings.pop("options"), "options")
    for key, value in settings.items():
        name = _OLLAMA_NAMES.get(key, str(key))
        if key in (*_ADDRESSES, *_API_KEYS):
            message = f"{key} is taken from the environment, as no file may set it"
            notes.add(key, message, f"set {_variable_for(key, vendor)}")
        elif key == "passthrough":
            with notes.or_leave_out(key, key):
                as_fields(source.load(value), key)
                params |= read_param(source, value, references)
        elif _SENT.fullmatch(name):
            with notes.or_leave_out(key, key):
                params[name] = read_param(source, value, references)
        elif key in _HTTP_ONLY:
            message = f'"{key}" is not used; promptfoo ignored it too, and called the model'
            notes.add(
                key, message, "to test your own server, set the provider's id to https, and import again"
            )
        elif key not in ("tools", "headers", *_WITHOUT_EFFECT):
            remedy = "if the model's API takes it, add it under params"
            notes.leave_out(key, f'"{key}" in the provider', "it is no known parameter", remedy)
    allowed = {name: value for name, value in params.items() if not wire.is_reserved(name, value)}
    return wire.parameters(vendor, allowed)


def _variable_for(key: str, vendor: str) -> str:
    prefix = variable_prefix(vendor)
    if key in _ADDRESSES:
        return f"{prefix}_BASE_URL"
    if vendor in PROVIDERS and PROVIDERS[vendor].key_variables:
        return PROVIDERS[vendor].key_variables[0]
    return f"{prefix}_API_KEY"


def _with_tools(
    source: Source, provider: Provider, node: Node, params: dict[str, Any], references: list[Text]
) -> Provider:
    """Gives the provider its tools. Those that only its own API knows, such as a web search, are params."""
    tools = [source.copy_of(tool) for tool in as_list(source.load(node))]
    names = [_function_name(tool) for tool in tools]
    if not all(names):
        params["tools"] = read_param(source, node, references)
        return replace(provider, tool_names=tuple(filter(None, names)))
    if isinstance(node, Text) and is_file(node):
        return replace(provider, tools=source.from_suite(source.paths(node)[0]), tool_names=tuple(names))
    return replace(provider, tools=tools, tool_names=tuple(names))


def _function_name(tool: Any) -> str:
    match tool:
        case {"function": {"name": str(name)}}:
            return name
        case {"name": str(name)} if tool.get("type") in (None, "function", "custom"):
            return name
    return ""
