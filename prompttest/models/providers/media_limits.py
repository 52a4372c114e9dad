"""Which files each provider takes. Where its documents disagree, the larger limit stands."""

from collections.abc import Sequence
from dataclasses import dataclass

from prompttest.core.media import GIF, JPEG, PDF, PNG, WEBP, Media
from prompttest.core.messages import Message
from prompttest.models.providers import bedrock, converse
from prompttest.models.providers.parameters import Api
from prompttest.models.providers.vertex import api_for
from prompttest.models.types import Model

MB = 2**20
# In one message.
CONVERSE_MAX_IMAGES = 20
CONVERSE_MAX_DOCUMENTS = 5
_NAMES = {PNG: "PNG", JPEG: "JPEG", GIF: "GIF", WEBP: "WebP", PDF: "PDF"}


@dataclass(frozen=True)
class _Limits:
    """Sizes are those of the files themselves. As base64 they are a third larger."""

    image_mb: float
    pdf_mb: float
    request_mb: float
    mime_types: tuple[str, ...] = tuple(_NAMES)


_OPENAI = _Limits(image_mb=50, pdf_mb=50, request_mb=384)
_ANTHROPIC = _Limits(image_mb=7.5, pdf_mb=96, request_mb=96)
_CLAUDE_ON_BEDROCK = _Limits(image_mb=3.75, pdf_mb=96, request_mb=96)
_GEMINI = _Limits(image_mb=75, pdf_mb=50, request_mb=75, mime_types=(PNG, JPEG, WEBP, PDF))
_LOCAL = _Limits(image_mb=50, pdf_mb=0, request_mb=384, mime_types=(PNG, JPEG, GIF, WEBP))
_LIMITS = {
    "anthropic": _ANTHROPIC,
    "bedrock": _Limits(image_mb=3.75, pdf_mb=4.5, request_mb=96),
    "gemini": _GEMINI,
    "google": _GEMINI,
    "ollama": _LOCAL,
    "llamacpp": _LOCAL,
    "vllm": _LOCAL,
}


def find_media_mistake(model: Model, messages: Sequence[Message]) -> tuple[str, str] | None:
    """Returns the mistake and its remedy, if the provider cannot take these messages' files."""
    limits = _limits(model)
    total_bytes = 0
    for message in messages:
        if "media" in message and (mistake := _count_mistake(model, message["media"])):
            return mistake
        for media in message.get("media", []):
            if message["role"] != "user":
                return f"{media['name']} is not in a user's message", "attach it to one"
            if model.provider == "bedrock" and media["mime_type"] == PDF and not message["content"].strip():
                return f"bedrock takes {media['name']} only beside some text", "give the case an input"
            if mistake := _file_mistake(media, limits, model.provider):
                return mistake
            total_bytes += media["size_bytes"]
    if total_bytes > limits.request_mb * MB:
        return f"the files are over {limits.request_mb:g} MB together", "attach fewer, or smaller ones"
    return None


def _limits(model: Model) -> _Limits:
    if model.provider == "vertex":
        return _ANTHROPIC if api_for(model.name) is Api.MESSAGES else _GEMINI
    if model.provider == "bedrock" and "anthropic." in model.name:
        return _CLAUDE_ON_BEDROCK
    return _LIMITS.get(model.provider, _OPENAI)


def _count_mistake(model: Model, files: Sequence[Media]) -> tuple[str, str] | None:
    """A role's credentials send any model through Converse too, but a suite does not show those."""
    if model.api:
        is_converse = model.api == Api.CONVERSE
    else:
        is_converse = model.provider == "bedrock" and bedrock.dialect_for(model) is converse.DIALECT
    if not is_converse:
        return None
    documents = sum(media["mime_type"] == PDF for media in files)
    if documents > CONVERSE_MAX_DOCUMENTS:
        return f"Converse takes at most {CONVERSE_MAX_DOCUMENTS} PDFs in a message", "attach fewer"
    if len(files) - documents > CONVERSE_MAX_IMAGES:
        return f"Converse takes at most {CONVERSE_MAX_IMAGES} images in a message", "attach fewer"
    return None


def _file_mistake(media: Media, limits: _Limits, provider: str) -> tuple[str, str] | None:
    if media["mime_type"] not in limits.mime_types:
        taken = ", ".join(_NAMES[mime_type] for mime_type in limits.mime_types)
        return f"{media['name']} is a kind of file that {provider} does not take", f"use one of: {taken}"
    max_mb = limits.pdf_mb if media["mime_type"] == PDF else limits.image_mb
    if media["size_bytes"] > max_mb * MB:
        return f"{media['name']} is over {max_mb:g} MB, the most that {provider} takes", "make it smaller"
    return None
