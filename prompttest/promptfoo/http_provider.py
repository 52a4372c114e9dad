"""promptfoo's HTTP provider becomes an endpoint, whose addresses come from the environment."""

import json
import re
from dataclasses import replace
from typing import Any

from prompttest.core import documents, placeholders
from prompttest.core.nodes import Fields, Text, as_text
from prompttest.models.providers import variable_prefix
from prompttest.models.providers.headers import find_header_mistake
from prompttest.models.types import Model
from prompttest.onboard.drafts import Untranslatable, slug, unused
from prompttest.promptfoo.prompts import as_valid_json
from prompttest.promptfoo.source import (
    PLAIN_PLACEHOLDER,
    ImportedProvider,
    Source,
    has_logic,
    without_secrets,
)
from prompttest.promptfoo.transforms import as_jmespath
from prompttest.prompts.formats.prompt_file import word
from prompttest.suite.application import check_endpoint_params

_KEYS = ("url", "method", "headers", "body", "transformResponse", "responseParser", "maxRetries", "timeout")
_CHANGE_THE_REQUEST = ("request", "transformRequest", "queryParams", "multipart")
_UNSUPPORTED = ("auth", "signatureAuth", "tls", "sessionParser", "session", "validateStatus")
# A body gives these names another meaning, or is not handed them.
_RESERVED_NAMES = ("input", "system", "messages", "expected")
_WHOLE_REPLY = "to_string(@)"
_REMEDY = "write a function that makes the request, and test it with provider: python or javascript"


def read_endpoint(source: Source, provider: ImportedProvider, config: Fields) -> ImportedProvider:
    for key in _CHANGE_THE_REQUEST:
        if key in config:
            raise Untranslatable(f"an endpoint has nothing like {key}", _REMEDY)
    if (word(config.get("method")) or "POST").upper() != "POST" or "body" not in config:
        raise Untranslatable("an endpoint is sent a POST with a body", _REMEDY)
    if re.search(r"\{\{(?!\s*env\b)", word(config.get("url")) or str(provider.node)):
        raise Untranslatable("its address differs from case to case", _REMEDY)
    source.note_unread(config, "the provider", _KEYS, _UNSUPPORTED)

    variables: dict[str, str] = {}
    answer, transforms = _answer(config)
    params = {"body": _with_placeholders(_body(source, config), "body", variables), "answer": answer}
    check_endpoint_params(params)
    name = re.sub(r"[^a-z0-9-]", "", slug(provider.labels[-1])).strip("-")
    model = Model("endpoint", unused(name or "app", source.endpoints), params)
    prefix = variable_prefix(model.name)
    source.notes.add(
        provider.node,
        "the address is taken from the environment, with one deployment for each version",
        f"set {prefix}_BASELINE_URL and {prefix}_CANDIDATE_URL",
    )
    model = replace(model, headers=read_headers(source, config, f"{prefix}_API_KEY"))
    return replace(provider, model=model, transforms=transforms, body_variables=variables)


def _body(source: Source, config: Fields) -> Any:
    node = source.load(config["body"])
    if isinstance(node, Text):
        node = documents.parse_json(as_valid_json(node), node.path, node.line)
    return without_secrets(node, source.notes)


def _with_placeholders(value: Any, key: str, variables: dict[str, str]) -> Any:
    """Rewrites a body's tags as placeholders. A text that needs more becomes a variable of each case."""
    if isinstance(value, dict):
        return {name: _with_placeholders(each, name, variables) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_placeholders(each, key, variables) for each in value]
    if not isinstance(value, str):
        return value
    if re.search(r"\{\{\s*env\b", value):
        raise Untranslatable("its body reads the environment", _REMEDY)
    names = PLAIN_PLACEHOLDER.findall(value)
    has_own_braces = placeholders.names_in(PLAIN_PLACEHOLDER.sub("", value))
    if not has_logic(value) and not has_own_braces and not set(names) & set(_RESERVED_NAMES):
        variables |= {name: f"{{{{ {name} | default('') }}}}" for name in names if name != "prompt"}
        return PLAIN_PLACEHOLDER.sub(lambda tag: "{input}" if tag[1] == "prompt" else f"{{{tag[1]}}}", value)
    if re.search(r"\{[{%][^}]*\bprompt\b", value):
        raise Untranslatable("its body changes the prompt with a template", _REMEDY)
    name = unused("body_" + re.sub(r"\W", "_", key, flags=re.ASCII), set(variables), "_")
    variables[name] = value
    return f"{{{name}}}"


def _answer(config: Fields) -> tuple[str, tuple[str, ...]]:
    """Gives the answer's JMESPath. Where none means the same, the checks take the whole reply apart."""
    node = config.get("transformResponse", config.get("responseParser"))
    if node is None:
        return _WHOLE_REPLY, ()
    code = as_text(node, "transformResponse").strip().rstrip(";")
    whole = {"JSON.stringify(json)": _WHOLE_REPLY, "json": _WHOLE_REPLY, "text": _WHOLE_REPLY}
    paths = [
        whole.get(part) or as_jmespath(part, "json") or _empty_text(part)
        for part in re.split(r"\s*(?:\|\||\?\?)\s*", code)
    ]
    if all(paths):
        return " || ".join(map(str, paths)), ()
    if code.startswith("file://"):
        raise Untranslatable("a file reads its reply", _REMEDY)
    if not re.match(r"(async\s+)?(\(.*?\)\s*=>|function\s*\()", code):
        code = f"(json, text) => ({code}\n)"
    return _WHOLE_REPLY, (
        "let json = null;\ntry { json = JSON.parse(output); } catch {}\n"
        f"const reply = ({code}\n)(json, output, {{}});\nreturn reply?.output ?? reply;",
    )


def _empty_text(code: str) -> str | None:
    return f"`{json.dumps('')}`" if code in ("''", '""') else None


def read_headers(source: Source, config: Fields, key_variable: str) -> dict[str, str]:
    """Gives the headers that a suite may hold, and notes the others."""
    headers = {}
    for name, node in source.section(config, "headers").items():
        value = word(node) or ""
        if name.lower() == "content-type" and "json" in value:
            continue
        if name.lower() == "content-type":
            raise Untranslatable("an endpoint is sent JSON", _REMEDY)
        if name.lower() == "authorization" and value.startswith("Bearer "):
            source.notes.add(name, "the bearer token is taken from the environment", f"set {key_variable}")
        elif (
            "{{" in value
            or find_header_mistake(name, value)
            or re.search("(?i)key|token|auth|cookie|secret", name)
        ):
            source.notes.leave_out(
                name, f"the header {name}", "a suite may not hold it", "give it with --header"
            )
        else:
            headers[str(name)] = value
    return headers
