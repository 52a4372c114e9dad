"""Reads promptfoo's providers, and decides which of them get a suite."""

import json
import re
from dataclasses import replace

from prompttest.core.nodes import Fields, Node, Text, as_fields, as_list, as_text, require
from prompttest.models.types import Model
from prompttest.onboard.layout import written_model
from prompttest.onboard.model_choice import usual_model
from prompttest.promptfoo.http_provider import read_endpoint
from prompttest.promptfoo.model_provider import read_model
from prompttest.promptfoo.param_files import with_references
from prompttest.promptfoo.source import CODE, FILE, Source, is_file
from prompttest.promptfoo.target import Provider, Script, without_secrets
from prompttest.prompts.formats.prompt_file import word

_KEYS = ("id", "label", "config", "transform", "prompts", "delay")
_LOCAL_SERVER = re.compile(r"localhost|127\.0\.0\.1")


def read_providers(source: Source) -> list[Provider]:
    """Lists them in order. One that cannot be carried over keeps its place, so that no other takes it."""
    config, notes = source.config, source.notes
    entries = source.entries(config, "providers" if "providers" in config else "targets")
    if not entries:
        notes.add(
            config, f"the config names no provider, so the suite has {usual_model()}", "correct it there"
        )
        return [Provider(config, model=usual_model())]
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
            provider = Provider(node)
            with notes.or_leave_out(node, f"the provider {label}".strip()):
                provider = _read_provider(source, node)
            providers.append(provider)
    return providers or [Provider(config)]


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


def _read_provider(source: Source, node: Node) -> Provider:
    fields = _as_mapping(node)
    reference = as_text(require(fields, "id", "the provider", "openai:gpt-6-luna"), "the provider's id")
    config = source.section(fields, "config")
    provider = Provider(reference, (str(reference), word(fields.get("label")) or ""), fields.get("prompts"))
    if reference == "echo":
        provider = replace(provider, script=Script("echo"))
    elif re.match(r"https?(:|$)", reference):
        provider = read_endpoint(source, provider, config)
    elif CODE.search(reference):
        provider = _read_script(source, provider, reference, config)
    else:
        provider = read_model(source, provider, config)
    source.note_unread(fields, "the provider", _KEYS, ("env",))
    if "transform" in fields:
        transform = as_text(fields["transform"], "transform")
        provider = replace(provider, transforms=(*provider.transforms, transform))
    return provider


def _read_script(source: Source, provider: Provider, reference: Text, config: Fields) -> Provider:
    settings = without_secrets(config, source.notes)
    if reference.startswith("exec:"):
        script, code = Script("command", reference.removeprefix("exec:").strip()), str(reference)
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
    source: Source, providers: list[Provider], has_prompt_function: bool
) -> dict[Provider, list[str]]:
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
    chosen: dict[Provider, list[str]] = {}
    for provider in providers:
        gated = next((each for each in chosen if _is_comparable(each, provider, bool(applications))), None)
        if gated is None:
            chosen[provider] = []
            continue
        argument = _compare_argument(gated, provider)
        if argument and argument not in chosen[gated]:
            chosen[gated].append(argument)
    return chosen


def _is_comparable(gated: Provider, other: Provider, are_applications: bool) -> bool:
    """Whether the suite for `gated` can run on `other` too, with the same checks."""
    if (gated.transforms, gated.tools) != (other.transforms, other.tools):
        return False
    return not are_applications or (gated.script is not None and gated.script == other.script)


def _compare_argument(gated: Provider, other: Provider) -> str | None:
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
        grader = read_model(source, Provider(reference), source.section(fields, "config"), is_grader=True)
        assert grader.model
        return with_references(source, grader.model, grader.param_files)
    return None
