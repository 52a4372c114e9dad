"""Reads promptfoo's providers, and decides which get a suite. No address or key of a model enters one."""

import json
import re
from dataclasses import replace
from typing import Any

from prompttest.core.nodes import Fields, Items, Node, Text, as_fields, as_list, as_text, require, typed
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import APPLICATIONS, Model
from prompttest.onboard.drafts import Untranslatable, pinned, usual_model
from prompttest.onboard.layout import written_model
from prompttest.promptfoo.http_provider import read_endpoint, read_headers
from prompttest.promptfoo.source import (
    CODE,
    FILE,
    ImportedProvider,
    Source,
    UserScript,
    is_file,
    without_secrets,
)
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import word
from prompttest.suite.model_reader import PARAM_FILE

_KEYS = ("id", "label", "config", "transform", "prompts", "delay")
_LOCAL_SERVER = re.compile(r"localhost|127\.0\.0\.1")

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


def read_providers(source: Source) -> list[ImportedProvider]:
    """Lists them in order. One that cannot be carried over keeps its place, so that no other takes it."""
    config, notes = source.config, source.notes
    entries = source.entries(config, "providers" if "providers" in config else "targets")
    if not entries:
        notes.add(
            config, f"the config names no provider, so the suite has {usual_model()}", "correct it there"
        )
        return [ImportedProvider(config, model=usual_model())]
    providers = []
    for entry in entries:
        nodes = [entry]
        with notes.or_leave_out(entry, "the provider"):
            if not (isinstance(entry, Text) and CODE.search(entry)):
                nodes = as_list(source.load(entry))
        for node in nodes:
            label = word(node.get("id") if isinstance(node, Fields) else node) or ""
            # An address may hold a key.
            label = re.sub(r"^(https?|wss?):.*", r"\1", label.removeprefix(FILE))
            provider = ImportedProvider(node)
            with notes.or_leave_out(node, f"the provider {label}".strip()):
                provider = _read_provider(source, node)
            providers.append(provider)
    return providers or [ImportedProvider(config)]


def _as_mapping(node: Node) -> Fields:
    """Gives `id` and `{id: {config: ...}}` the form `{id: ..., config: ...}`."""
    fields = Fields(node.path, node.line)
    if isinstance(node, Text):
        fields["id"] = node
        return fields
    given = as_fields(node, "a provider")
    if "id" not in given and len(given) == 1:
        ((name, inner),) = given.items()
        if isinstance(inner, Fields):
            fields.update({**inner, "id": Text(name, node.path, node.line)})
            return fields
    return given


def _read_provider(source: Source, node: Node) -> ImportedProvider:
    fields = _as_mapping(node)
    reference = as_text(require(fields, "id", "the provider", "openai:gpt-6-luna"), "the provider's id")
    config = source.section(fields, "config")
    provider = ImportedProvider(
        reference, (str(reference), word(fields.get("label")) or ""), fields.get("prompts")
    )
    if reference == "echo":
        provider = replace(provider, script=UserScript("echo"))
    elif re.match(r"https?(:|$)", reference):
        provider = read_endpoint(source, provider, config)
    elif CODE.search(reference):
        provider = _read_script(source, provider, reference, config)
    else:
        provider = _read_model(source, provider, config)
    source.note_unread(fields, "the provider", _KEYS, ("env",))
    if "transform" in fields:
        transform = as_text(fields["transform"], "transform")
        provider = replace(provider, transforms=(*provider.transforms, transform))
    return provider


def _read_script(
    source: Source, provider: ImportedProvider, reference: Text, config: Fields
) -> ImportedProvider:
    settings = without_secrets(config, source.notes)
    if reference.startswith("exec:"):
        script, code = UserScript("command", reference.removeprefix("exec:").strip()), str(reference)
    else:
        script = source.script(reference)
        code = source.files.text(script.path)
    for key, value in config.items():
        # promptfoo reads these for a provider in Python.
        if script.kind == "python" and key in settings and isinstance(value, Text) and is_file(value):
            with source.notes.or_leave_out(key, key):
                settings[key] = source.copy_of(value)
    if _LOCAL_SERVER.search(f"{code} {settings}"):
        source.notes.add(
            reference,
            "the provider may call a server that is already running, which would answer for both versions",
            "if that server is your application, test it as provider: endpoint, with an address for each",
        )
    return replace(provider, script=script, config=settings)


def choose_providers(
    source: Source, providers: list[ImportedProvider], has_prompt_function: bool
) -> dict[ImportedProvider, list[str]]:
    """Gives the providers that get a suite, each with the `--model` arguments that compare it with others.

    `prompttest compare` cannot name another application, so each gets a suite of its own.
    """
    applications = [each for each in providers if each.is_application or has_prompt_function]
    if applications:
        for other in providers:
            if other not in applications:
                reason = "a bare model would not test your application"
                source.notes.leave_out(
                    other.node, f"the provider {other.node}", reason, "copy the suite for it"
                )
        providers = [each for each in applications if each.is_carried] or applications[:1]
    chosen: dict[ImportedProvider, list[str]] = {}
    for provider in providers:
        gated = next((each for each in chosen if _is_comparable(each, provider, bool(applications))), None)
        if gated is None:
            chosen[provider] = []
            continue
        argument = _compare_argument(gated, provider)
        if argument and argument not in chosen[gated]:
            chosen[gated].append(argument)
    return chosen


def _is_comparable(gated: ImportedProvider, other: ImportedProvider, are_applications: bool) -> bool:
    """Whether the suite for `gated` can run on `other` too, with the same checks."""
    if (gated.transforms, gated.tools) != (other.transforms, other.tools):
        return False
    return not are_applications or (gated.script is not None and gated.script == other.script)


def _compare_argument(gated: ImportedProvider, other: ImportedProvider) -> str | None:
    """Names `other` for `prompttest compare`. Gives None where it is the same as `gated`."""
    if (gated.model, gated.config) == (other.model, other.config):
        return None
    if not gated.model or not other.model:
        return json.dumps({"params": other.config})
    if (gated.model.params, gated.model.api) == (other.model.params, other.model.api):
        return str(other.model)
    return json.dumps({**written_model(other.model), "params": other.model.params})


def read_grader(source: Source, nodes: list[Node]) -> Model | None:
    """Gives the first grader, if it is a model. A suite has one judge."""
    if not nodes:
        return None
    for other in nodes:
        if other != nodes[0]:
            source.notes.leave_out(other, "the grader", "a suite has one judge", "split the suite")
    with source.notes.or_leave_out(nodes[0], "the grader"):
        node = nodes[0]
        if isinstance(node, Fields) and "text" in node:
            node = node["text"]
        if not (isinstance(node, Text) and CODE.search(node)):
            node = source.load(node)
        fields = _as_mapping(node)
        reference = as_text(require(fields, "id", "the grader", "openai:gpt-6-luna"), "the grader's id")
        grader = _read_model(
            source, ImportedProvider(reference), source.section(fields, "config"), is_grader=True
        )
        assert grader.model
        return with_references(source, grader.model, grader.param_files)
    return None


def _read_model(
    source: Source, provider: ImportedProvider, config: Fields, is_grader: bool = False
) -> ImportedProvider:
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
                params |= _read_param(source, value, references)
        elif _SENT.fullmatch(name):
            with notes.or_leave_out(key, key):
                params[name] = _read_param(source, value, references)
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
    source: Source, provider: ImportedProvider, node: Node, params: dict[str, Any], references: list[Text]
) -> ImportedProvider:
    """Gives the provider its tools. Those that only its own API knows, such as a web search, are params."""
    tools = [source.copy_of(tool) for tool in as_list(source.load(node))]
    names = [_function_name(tool) for tool in tools]
    if not all(names):
        params["tools"] = _read_param(source, node, references)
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


def _read_param(source: Source, node: Node, references: list[Text]) -> Any:
    """Gives the value with the content of each file that it names, and adds those to `references`."""
    node = source.resolve(node)
    if isinstance(node, Fields):
        return {str(key): _read_param(source, value, references) for key, value in node.items()}
    if isinstance(node, Items):
        return [_read_param(source, item, references) for item in node]
    if not is_file(node) or not PARAM_FILE.fullmatch(node.strip()):
        return typed(node)
    content = source.load(node)
    # promptfoo also follows a schema's file inside a response format's. A loop of files ends here.
    if any(node is other for other in references):
        return typed(content)
    references.append(node)
    return _read_param(source, content, references)


def with_references(source: Source, model: Model, references: tuple[Text, ...]) -> Model:
    """Names each file again whose content is still whole in the params. The others are noted as copies."""
    params = model.params
    for reference in references:
        written = FILE + source.from_suite(source.paths(reference)[0])
        content = typed(source.load(reference))
        changed = {name: _replaced(value, content, written) for name, value in params.items()}
        if model.provider in APPLICATIONS or written not in str(changed):
            source.note_copy(reference)
        else:
            params = changed
    return replace(model, params=params)


def _replaced(value: Any, old: Any, new: str) -> Any:
    if value == old:
        return new
    if isinstance(value, dict):
        return {key: _replaced(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, old, new) for each in value]
    return value
