"""Model names that are known to move. A result says nothing about a model that can change under it."""

import re
from dataclasses import dataclass

from prompttest.models.types import Model


@dataclass(frozen=True)
class _DatedRelease:
    """The release that an alias stands for."""

    suffix: str
    is_retired: bool = False
    # The day that its provider has announced.
    shutdown: str | None = None


_OPENAI_ALIASES = {
    "gpt-3.5-turbo": _DatedRelease("0125", is_retired=True),
    "gpt-4": _DatedRelease("0613", is_retired=True),
    "gpt-4-turbo": _DatedRelease("2024-04-09", is_retired=True),
    "gpt-4o": _DatedRelease("2024-08-06", shutdown="2027-01-14"),
    "gpt-4o-mini": _DatedRelease("2024-07-18", shutdown="2027-01-14"),
    "gpt-4.1": _DatedRelease("2025-04-14", shutdown="2027-01-14"),
    "gpt-4.1-mini": _DatedRelease("2025-04-14", shutdown="2027-01-14"),
    "gpt-4.1-nano": _DatedRelease("2025-04-14", is_retired=True),
    "gpt-5": _DatedRelease("2025-08-07", is_retired=True),
    "gpt-5-mini": _DatedRelease("2025-08-07", is_retired=True),
    "gpt-5-nano": _DatedRelease("2025-08-07", is_retired=True),
    "gpt-5-pro": _DatedRelease("2025-10-06", is_retired=True),
    "gpt-5.1": _DatedRelease("2025-11-13", shutdown="2027-04-01"),
    "gpt-5.2": _DatedRelease("2025-12-11"),
    "gpt-5.2-pro": _DatedRelease("2025-12-11"),
    "gpt-5.4": _DatedRelease("2026-03-05"),
    "gpt-5.4-pro": _DatedRelease("2026-03-05"),
    "gpt-5.4-mini": _DatedRelease("2026-03-17"),
    "gpt-5.4-nano": _DatedRelease("2026-03-17", shutdown="2027-04-01"),
    "gpt-5.5": _DatedRelease("2026-04-23"),
    "gpt-5.5-pro": _DatedRelease("2026-04-23"),
    "o1": _DatedRelease("2024-12-17", is_retired=True),
    "o1-mini": _DatedRelease("2024-09-12", is_retired=True),
    "o1-pro": _DatedRelease("2025-03-19", is_retired=True),
    "o3": _DatedRelease("2025-04-16", is_retired=True),
    "o3-mini": _DatedRelease("2025-01-31", is_retired=True),
    "o3-pro": _DatedRelease("2025-06-10", is_retired=True),
    "o4-mini": _DatedRelease("2025-04-16", is_retired=True),
    "o3-deep-research": _DatedRelease("2025-06-26"),
    "o4-mini-deep-research": _DatedRelease("2025-06-26"),
    "computer-use-preview": _DatedRelease("2025-03-11"),
}
_ANTHROPIC_ALIASES = {
    "claude-haiku-4-5": _DatedRelease("20251001"),
    "claude-sonnet-4-5": _DatedRelease("20250929", is_retired=True),
    "claude-opus-4-5": _DatedRelease("20251101", shutdown="2027-01-22"),
    "claude-opus-4-1": _DatedRelease("20250805", is_retired=True),
}
# OpenRouter writes the dates of OpenAI's models without hyphens from this month on.
_OPENROUTER_SHORT_DATES = "2025-11"
_OTHER_ALIAS = re.compile(r"[-:@]latest$|^openrouter/auto$|^deepseek-(chat|reasoner)$")
# Ollama reads these as `:latest`. Other names pass, because a model of your own may have no other tag.
_OLLAMA_WITHOUT_TAG = re.compile(r"(llama|qwen|gemma|mi[sx]tral|phi\d|deepseek|gpt-oss|granite)[\w.-]*")
# At these a name is the vendor's own. Elsewhere it is a deployment, a route or a tag.
_VENDORS = ("openai", "anthropic", "gemini", "google")
# These spell a release in their own way, so a reply names it in another.
_CLOUDS = ("bedrock", "vertex")
_VENDORS_MODEL = re.compile(r"gpt-\d|o\d|claude-|gemini-")
# By provider and family: a current model, in that provider's spelling.
_EXAMPLES = {
    "openai": {"": "gpt-6-luna"},
    "anthropic": {"": "claude-sonnet-5-6"},
    "gemini": {"gemini": "gemini-3.8-flash"},
    "google": {"gemini": "gemini-3.8-flash"},
    "vertex": {"gemini": "gemini-3.8-flash", "claude": "claude-sonnet-5-6"},
    "openrouter": {"openai/": "openai/gpt-6-luna"},
}


def pinned_name(model: Model) -> str:
    """Returns the snapshot that the name stands for, or else the name itself. See also `retirement`."""
    snapshot = _snapshot(model)
    if not snapshot:
        return model.name
    if model.provider == "openrouter" and snapshot.suffix >= _OPENROUTER_SHORT_DATES:
        return f"{model.name}-{snapshot.suffix.replace('-', '')}"
    if model.provider == "vertex":
        return f"{model.name}@{snapshot.suffix}"
    return f"{model.name}-{snapshot.suffix}"


def is_alias(model: Model) -> bool:
    """Whether the name is known to move from one release to the next."""
    if model.provider == "ollama" and _OLLAMA_WITHOUT_TAG.fullmatch(model.name):
        return True
    return bool(_snapshot(model) or _OTHER_ALIAS.search(model.name))


def can_move(model: Model, served_model: str, is_at_vendor: bool) -> bool:
    """Whether a name that was once served by this model may be another's today."""
    if is_alias(model):
        return True
    if model.provider in _CLOUDS:
        return False
    if model.provider not in _VENDORS or served_model != model.name:
        return True
    # A gateway that answers with the vendor's name for a release only passes the call on.
    return not (is_at_vendor or _VENDORS_MODEL.match(model.name))


def retirement(model: Model) -> str | None:
    """Says so if the model behind an alias is retired, or soon will be."""
    snapshot = _snapshot(model)
    if snapshot and snapshot.is_retired:
        return "this one is retired"
    if snapshot and snapshot.shutdown:
        return f"this one is {pinned_name(model)}, whose shutdown date is {snapshot.shutdown}"
    return None


def how_to_pin(model: Model) -> str | None:
    """Returns the remedy, if the name is an alias that the suite does not allow."""
    if model.allow_alias or not is_alias(model):
        return None
    return f"{_advice(model)}; to test the moving name itself, add allow_alias: true to the model"


def _advice(model: Model) -> str:
    if ending := retirement(model):
        return f"name a current model, such as {_example(model)} ({ending})"
    if _snapshot(model):
        return f"use the pinned form, {pinned_name(model)}"
    if model.provider == "azure":
        return "name a deployment that stays on one model version"
    if example := _example(model):
        return f"name one release, such as {example}"
    return "name one release, with its date, size or tag"


def _snapshot(model: Model) -> _DatedRelease | None:
    if model.provider == "openai":
        return _OPENAI_ALIASES.get(model.name)
    if model.provider in ("anthropic", "vertex"):
        return _ANTHROPIC_ALIASES.get(model.name)
    if model.provider == "openrouter" and model.name.startswith("openai/"):
        return _OPENAI_ALIASES.get(model.name.removeprefix("openai/"))
    return None


def _example(model: Model) -> str | None:
    for family, example in _EXAMPLES.get(model.provider, {}).items():
        if family in model.name:
            return example
    return None
