"""Reads a suite's `model` and `judge`."""

import re
from dataclasses import replace
from typing import Any

from prompttest.core import documents
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    as_choice,
    as_fields,
    as_flag,
    as_text,
    error_at,
    errors_at,
    is_blank,
    require,
    typed,
)
from prompttest.models.providers import API_CHOICES
from prompttest.models.providers.headers import find_header_mistake
from prompttest.models.types import APPLICATIONS, Model
from prompttest.prompts.formats import wire
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files, relative_to
from prompttest.suite.application import Application

KEYS = ("model", "judge", "simulator")
MODEL_KEYS = ("provider", "name", "params", "api", "headers", "allow_alias", "record")
# Only a relative path with an ending, so that a stop sequence or an example address stays text.
PARAM_FILE = re.compile(r"file://([^/\n][^\n]*\.\w+)")
PARAM_DOCUMENTS = (".json", ".yaml", ".yml")


def read_model(fields: Fields, prompt: Prompt | None, files: Files) -> Model | Application | None:
    """Gives the suite's model, or else the one in the prompt's file.

    `prompt` is None where it could not be read. It might have named a model, so none is then asked for.
    """
    if "model" not in fields and prompt is None:
        return None
    in_prompt_file = prompt.model if prompt else None
    if "model" not in fields and in_prompt_file and in_prompt_file.provider and in_prompt_file.name:
        return in_prompt_file
    node = require(fields, "model", "the suite", "{provider: openai, name: gpt-6-luna}")
    model = _read(node, "model", files)
    if isinstance(model, Application) or not prompt or not in_prompt_file:
        return model
    # A suite that only pins the name, or has to fill a gap, keeps testing the file's parameters.
    gaps = {name for gap in prompt.gaps if gap.key == "params" for name in gap.names}
    fills_a_gap = not gaps.isdisjoint(model.params)
    if (own_params(fields) is None or fills_a_gap) and takes_same_params(model, in_prompt_file):
        params = in_prompt_file.params
        if not in_prompt_file.provider and not in_prompt_file.api:
            params = wire.parameters(model.provider, params)
        return replace(model, params=params | model.params, api=model.api or in_prompt_file.api)
    return model


def own_params(fields: Fields) -> frozenset[str] | None:
    """Names the parameters that the suite itself gives its model. None where it has no `params`."""
    model = fields.get("model")
    if not isinstance(model, Fields) or "params" not in model:
        return None
    return frozenset(map(str, model["params"] if isinstance(model["params"], Fields) else ()))


def read_helper(fields: Fields, key: str, files: Files) -> Model | None:
    """Reads the `judge` or the `simulator`."""
    if key not in fields:
        return None
    helper = _read(fields[key], key, files)
    if isinstance(helper, Application):
        raise error_at(fields[key], f"the {key} must be a model", "use a python check for code of your own")
    return helper


def takes_same_params(model: Model, other: Model) -> bool:
    if model.api not in (None, other.api or "chat"):
        return False
    return wire.parameter_api(model.provider, model.name) == wire.parameter_api(other.provider)


def _read(node: Node, what: str, files: Files) -> Model | Application:
    fields = as_fields(node, what, MODEL_KEYS)
    provider = as_text(require(fields, "provider", what, "openai"), "the provider").strip().lower()
    if not re.fullmatch(r"[a-z][a-z0-9_.-]{0,40}", provider):
        raise error_at(node, f'"{provider}" is no provider\'s name', "its address belongs in NAME_BASE_URL")
    name = as_text(require(fields, "name", what, "gpt-6-luna"), "the model's name")
    params = Fields(node.path, node.line)
    if not is_blank(fields.get("params")):
        params = as_fields(fields["params"], "params")
    for key in params:
        if provider not in APPLICATIONS and wire.is_reserved(key, params[key]):
            raise error_at(key, f'params cannot set "{key}"', "remove it; the gate sets it itself")
    api = as_choice(fields["api"], "api", API_CHOICES) if "api" in fields else None
    allow_alias = as_flag(fields.get("allow_alias"), "allow_alias")
    headers = _headers(fields.get("headers"))
    has_record = not is_blank(fields.get("record"))
    if provider in APPLICATIONS:
        record = not has_record or as_flag(fields["record"], "record")
        # An application is handed a reference to a file as it stands, and reads the file itself.
        return Application(provider, name.strip(), typed(params), headers, record)
    if has_record:
        raise error_at(fields["record"], "record is for a model that is your own application", "remove it")
    return Model(provider, name.strip(), _with_files(params, files), api, headers, allow_alias)


def _with_files(node: Node, files: Files) -> Any:
    """Gives the value, with the content of each file that it names."""
    if isinstance(node, Fields):
        return {str(key): _with_files(value, files) for key, value in node.items()}
    if isinstance(node, Items):
        return [_with_files(item, files) for item in node]
    reference = PARAM_FILE.fullmatch(node.strip())
    if not reference:
        return typed(node)
    with errors_at(node):
        path = relative_to(node.path, reference[1])
        text = files.text(path)
        if not text.strip():
            raise error_at(node, f"{path} is empty", "write the parameter's value there")
        if path.lower().endswith(PARAM_DOCUMENTS):
            return typed(documents.parse(text, path))
        return text.strip()


def _headers(node: Node | None) -> dict[str, str]:
    if node is None or is_blank(node):
        return {}
    headers = {}
    for name, value in as_fields(node, "headers").items():
        headers[str(name)] = as_text(value, "a header's value").strip()
        if mistake := find_header_mistake(name, headers[name]):
            raise error_at(name, *mistake)
    return headers
