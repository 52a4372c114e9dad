"""Model names that are known to move. A result says nothing about a model that can change under it."""

import re

from prompttest.models.types import Model

_SNAPSHOTS = {
    "gpt-3.5-turbo": "0125",
    "gpt-4": "0613",
    "gpt-4-turbo": "2024-04-09",
    "gpt-4o": "2024-08-06",
    "gpt-4o-mini": "2024-07-18",
    **dict.fromkeys(("gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano"), "2025-04-14"),
    **dict.fromkeys(("gpt-5", "gpt-5-mini", "gpt-5-nano"), "2025-08-07"),
    "gpt-5-pro": "2025-10-06",
    "gpt-5.1": "2025-11-13",
    **dict.fromkeys(("gpt-5.2", "gpt-5.2-pro"), "2025-12-11"),
    "gpt-5.4": "2026-03-05",
    **dict.fromkeys(("gpt-5.4-mini", "gpt-5.4-nano"), "2026-03-17"),
    **dict.fromkeys(("gpt-5.5", "gpt-5.5-pro"), "2026-04-23"),
    "o1": "2024-12-17",
    "o1-mini": "2024-09-12",
    "o1-pro": "2025-03-19",
    **dict.fromkeys(("o3", "o4-mini"), "2025-04-16"),
    "o3-mini": "2025-01-31",
    "o3-pro": "2025-06-10",
    "claude-haiku-4-5": "20251001",
    "claude-sonnet-4-5": "20250929",
    "claude-opus-4-5": "20251101",
    "claude-opus-4-1": "20250805",
}
_EXAMPLES = {"gemini": "gemini-3.8-flash", "claude": "claude-sonnet-5-6", "gpt": "gpt-6-luna"}


def pinned_name(model: Model) -> str:
    """The snapshot that the name stands for today, or the name itself."""
    name = model.name.rpartition("/")[2] if model.provider == "openrouter" else model.name
    if model.provider in ("openai", "anthropic", "openrouter") and name in _SNAPSHOTS:
        return f"{model.name}-{_SNAPSHOTS[name]}"
    return model.name


def how_to_pin(model: Model) -> str | None:
    """The remedy, if the name is a moving alias."""
    if (pinned := pinned_name(model)) != model.name:
        return f"use the pinned form, {pinned}"
    if not model.is_application and re.search(r"[-:@]latest$|^openrouter/auto$", model.name):
        example = next((name for family, name in _EXAMPLES.items() if family in model.name), None)
        return "name one release" + (f", such as {example}" if example else ", with its date, size or tag")
    return None
