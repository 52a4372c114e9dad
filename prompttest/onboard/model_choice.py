"""Models for a new suite: pinned, and with a judge that is not the model under test."""

from dataclasses import replace

from prompttest.models.pinning import is_alias, pinned_name, retirement
from prompttest.models.providers import PROVIDERS, variable_prefix
from prompttest.models.types import Model
from prompttest.onboard.new_suite import Notes

# A cheap model to start with, and a stronger one to judge it.
USUAL = {
    "openai": ("gpt-6-luna", "gpt-6.2-sol"),
    "anthropic": ("claude-haiku-5-5", "claude-sonnet-5-6"),
    "gemini": ("gemini-3.5-flash-lite", "gemini-3.8-flash"),
}


def usual_model(provider: str | None = None) -> Model:
    known = provider if provider in USUAL else "openai"
    return Model(known, USUAL[known][0])


def pinned(model: Model, node: object, notes: Notes) -> Model:
    if model.provider not in PROVIDERS:
        prefix = variable_prefix(model.provider)
        remedy = f"set {prefix}_BASE_URL to an OpenAI-compatible server, and {prefix}_API_KEY if it needs one"
        notes.add(node, f'the provider "{model.provider}" has no built-in address', remedy)
    if (name := pinned_name(model)) != model.name:
        remedy = "pin it in your application too"
        if ending := retirement(model):
            remedy = f"move the suite and your application to a current model: {ending}"
        notes.add(node, f"{model.name} is an alias that can move, so the suite names {name}", remedy)
    elif is_alias(model):
        notes.add(node, f"{name} is an alias that can move", "name one release, and remove allow_alias")
        return replace(model, allow_alias=True)
    return replace(model, name=name)


def choose_judge(model: Model, wanted: Model | None, node: object, notes: Notes) -> Model:
    """From the same provider where it can be, so that one key serves both."""
    if wanted and pinned_name(wanted) != pinned_name(model):
        return pinned(wanted, node, notes)
    provider = usual_model(model.provider).provider
    judge = Model(provider, next(name for name in reversed(USUAL[provider]) if name != model.name))
    reason = "a model may not judge its own answers" if wanted else "no judge was named"
    notes.add(node, f"{reason}, so the judge is {judge}", "change judge in the suite if you prefer another")
    return judge
