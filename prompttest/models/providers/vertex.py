"""Google's Vertex AI, which serves each publisher's models in that publisher's format."""

from dataclasses import replace
from urllib.parse import quote

from prompttest.models.providers import anthropic, chat, gemini
from prompttest.models.providers.dialect import Dialect, Json, bearer
from prompttest.models.providers.environment import Environment, address_part
from prompttest.models.providers.parameters import Api
from prompttest.models.types import Model, Request

TOKEN_VARIABLE = "VERTEX_ACCESS_TOKEN"
# Vertex's name for `anthropic.VERSION`.
_ANTHROPIC_VERSION = "vertex-2023-10-16"
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


def default_address(env: Environment) -> str | None:
    project = address_part(env, "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
    if not project:
        return None
    location = address_part(env, "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
    host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
    return f"https://{host}/v1/projects/{project}/locations/{location}"


def api_for(name: str) -> Api:
    """Chooses the API by the model's name. One such as `meta/llama-4` goes to Chat Completions."""
    if name.startswith("claude"):
        return Api.MESSAGES
    if name.startswith("endpoints/") or "/" not in name:
        return Api.GEMINI
    return Api.CHAT


def dialect_for(model: Model) -> Dialect:
    return DIALECTS[api_for(model.name)]


def _write_gemini(request: Request) -> tuple[str, Json]:
    path = quote(request.model.name, safe="/@")
    # A tuned model is named by its endpoint.
    if not path.startswith("endpoints/"):
        path = f"publishers/google/models/{path}"
    return f"/{path}:generateContent", gemini.write_body(request)


def _write_claude(request: Request) -> tuple[str, Json]:
    _, body = anthropic.write(request)
    name = quote(body.pop("model"), safe="@")
    return f"/publishers/anthropic/models/{name}:rawPredict", {
        "anthropic_version": _ANTHROPIC_VERSION,
        **body,
    }


def _write_chat(request: Request) -> tuple[str, Json]:
    path, body = chat.write(request)
    return f"/endpoints/openapi{path}", body


DIALECTS = {
    Api.GEMINI: replace(gemini.DIALECT, write=_write_gemini, headers=bearer),
    Api.MESSAGES: replace(anthropic.DIALECT, write=_write_claude),
    Api.CHAT: replace(chat.DIALECT, write=_write_chat),
}
