"""Reads the models and prompts that `compare` sets beside a suite's own."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import Fields, Text, as_fields
from prompttest.models.providers.parameters import OPENAI_MAX_TOKENS, Api, json_output, parameter_name
from prompttest.models.types import Model
from prompttest.prompts.formats.wire import parameter_api
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.suite.application import Application
from prompttest.suite.loader import load_suite
from prompttest.suite.model_reader import read_model
from prompttest.suite.types import Suite
from prompttest.suite.validation import find_mistakes

# These mean the same at every provider. They are in the spelling of Chat Completions.
_PORTABLE = ("temperature", "top_p", "max_tokens", "stop")
# These pass as they are between servers that speak Chat Completions.
_CHAT_ONLY = ("response_format", "tools", "tool_choice", "frequency_penalty", "presence_penalty", "seed")
_OPTION = "--model"


@dataclass(frozen=True)
class Rival:
    # The suite with this model or prompt in the place of its own.
    suite: Suite
    # The suite's parameters that this model is not sent.
    params_left_out: list[str] = field(default_factory=list)


def read_rivals(suite: Suite, written: Sequence[str], files: Files) -> list[Rival]:
    """Reads each `PROVIDER/NAME`, a model as a suite writes it, or only other `params`. Raises InputError."""
    own = suite.configuration.model
    rivals: dict[str, Rival] = {}
    problems = Problems()
    for text in written:
        with problems.collect():
            rival = _read_rival(suite, text, files)
            rivals[rival.suite.configuration.model.id] = rival
    if problems.found:
        raise InputError(
            replace(each, path=_OPTION) if each.path == _origin(suite) else each for each in problems.found
        )
    rivals.pop(own.id, None)
    if not rivals:
        raise input_error(f"{own} is the suite's own model", "name another with --model")
    return list(rivals.values())


def read_prompt_rivals(suite: Suite, references: Sequence[str], tree: Tree) -> list[Rival]:
    """Reads the suite again with each prompt, named by its path from the root. Raises InputError."""
    own = suite.configuration
    if not own.prompt.parts:
        remedy = "change the application, and use prompttest run"
        raise input_error(
            "the suite names no prompt to replace", remedy, suite.path, suite.lines.get("model")
        )
    rivals = {}
    for reference in references:
        from_suite = posixpath.relpath(f"/{reference}", f"/{posixpath.dirname(suite.path)}")
        prompt = Text(from_suite, suite.path, suite.lines["prompt"])
        other = load_suite(tree, suite.path, suite.name, prompt=prompt).validated()
        # A derived id rests on the variables that the prompt places.
        cases = tuple(replace(case, id=same.id) for case, same in zip(other.cases, suite.cases, strict=True))
        if other.configuration.id == own.id:
            raise input_error(
                f"{reference} is the same as the suite's own prompt", "name another with --prompt"
            )
        rivals[other.configuration.id] = Rival(replace(other, cases=cases))
    return list(rivals.values())


def _read_rival(suite: Suite, text: str, files: Files) -> Rival:
    own = suite.configuration.model
    written = _as_fields(text, suite)
    left_out: list[str] = []
    if set(written) == {"params"}:
        written.update(provider=Text(own.provider), name=Text(own.name))
        model = replace(own, params=_read_model(written, files).params)
    elif isinstance(own, Application):
        raise input_error(
            "the suite tests an application, which chooses its model itself",
            "if it reads the model from params, use --model '{params: {model: NAME}}'; "
            "or change the model in the application, and use prompttest run",
            suite.path,
            suite.lines.get("model"),
        )
    else:
        model = _read_model(written, files)
        if isinstance(model, Application):
            raise input_error(f"{model} is an application, not a model", "give it a suite of its own")
        if "params" not in written:
            model, left_out = _with_settings_of(own, model)
    if isinstance(model, Model):
        # Nothing is accepted here, so a name that moves does no harm.
        model = replace(model, allow_alias=True)
    configuration = replace(suite.configuration, model=model)
    with_model = replace(suite, configuration=configuration)
    # Without the judge: that it is one of the models is said in the report, and is no mistake here.
    mistakes = find_mistakes(replace(with_model, judge=None))
    if mistakes:
        raise InputError(mistakes)
    return Rival(with_model, left_out)


def _read_model(written: Fields, files: Files) -> Model | Application:
    suite_keys = Fields(_OPTION, 0)
    suite_keys["model"] = written
    model = read_model(suite_keys, prompt=None, files=files)
    assert model
    return model


def _origin(suite: Suite) -> str:
    """The option is read as if it were a file beside the suite, so that `file://` paths run from there."""
    return posixpath.join(posixpath.dirname(suite.path), _OPTION)


def _as_fields(text: str, suite: Suite) -> Fields:
    if text.lstrip().startswith("{"):
        return as_fields(documents.parse_yaml(text, _origin(suite)), "a model")
    provider, _, name = text.partition("/")
    if not provider.strip() or not name.strip() or "," in text:
        remedy = "write one provider and name after each --model, as in --model openai/gpt-6-luna"
        raise input_error(f'"{text}" is not a model', remedy)
    node = Fields(_OPTION, 0)
    node.update(provider=Text(provider), name=Text(name))
    return node


def _with_settings_of(own: Model, other: Model) -> tuple[Model, list[str]]:
    """Gives the other model what it can take of the suite's settings, and names the parameters left out."""
    is_same_route = other.provider == own.provider and other.api in (None, own.api)
    if is_same_route and parameter_api(own.provider, own.name) is parameter_api(other.provider, other.name):
        return replace(other, params=own.params, api=own.api, headers=other.headers or own.headers), []

    api = _api_of(other)
    given = _flattened(own.params)
    params: dict[str, Any] = {}
    left_out = []
    for name, value in given.items():
        chat_name = parameter_name(name, Api.CHAT)
        json_params = _json_params(name, given, api)
        if chat_name == "stop" and isinstance(value, str):
            params[_spelled(chat_name, other)] = [value]
        elif chat_name in _PORTABLE:
            params[_spelled(chat_name, other)] = value
        elif name in _CHAT_ONLY and _api_of(own) is api is Api.CHAT:
            params[name] = value
        elif json_params:
            params |= json_params
        elif name == "tools":
            remedy = "move them from params to the suite's tools, which every provider takes"
            raise input_error(f"{other} cannot be sent the tools under params", remedy)
        else:
            left_out.append(name)
    return replace(other, params=params), left_out


def _api_of(model: Model) -> Api:
    if model.api:
        return Api(model.api)
    if model.provider == "bedrock":
        return Api.CONVERSE
    return parameter_api(model.provider, model.name)


def _spelled(chat_name: str, model: Model) -> str:
    api = _api_of(model)
    if chat_name == "max_tokens" and api is Api.CHAT and model.provider in ("openai", "azure"):
        return OPENAI_MAX_TOKENS
    # Bedrock chooses its API by the model and the credentials, and respells these names for Converse itself.
    if api is Api.CONVERSE:
        return chat_name
    return parameter_name(chat_name, api)


def _flattened(params: Mapping[str, Any]) -> dict[str, Any]:
    """Gemini and Converse also take their parameters inside a mapping."""
    flat: dict[str, Any] = {}
    for name, value in params.items():
        if name in ("generationConfig", "generation_config", "inferenceConfig") and isinstance(value, dict):
            flat |= value
        else:
            flat[name] = value
    return flat


def _json_params(name: str, params: Mapping[str, Any], api: Api) -> dict[str, Any]:
    """If this parameter asks for JSON, gives those that do so in another API."""
    if api is Api.CONVERSE:
        return {}
    match name, params[name]:
        case (
            ("response_format", {"json_schema": {"schema": dict(schema)}})
            | ("text" | "output_config", {"format": {"schema": dict(schema)}})
            | ("responseJsonSchema", dict(schema))
        ):
            return json_output(api, schema)
        case ("response_format", {"type": "json_object"}) | ("responseMimeType", "application/json"):
            return json_output(api, params.get("responseJsonSchema"))
    return {}
