"""Tokens, money and the limit on calls."""

import random
import re

import pytest

from prompttest.core.answer import Tokens
from prompttest.models.cost import list_price, price
from prompttest.models.types import Model
from tests.support.model import completion
from tests.support.project import JUDGE, cases
from tests.support.providers import Recorder, anthropic_reply, ask_once, chat_reply, numbered

JUDGED = {"judge": JUDGE, "every_case": [{"judge": "Polite."}]}


def judged(answer):
    return lambda asked: "PASS" if asked.model == JUDGE["name"] else answer(asked)


def test_the_model_and_the_judge_are_counted_apart(project, model):
    model.script = judged(lambda asked: f"answer {asked.number}")
    project.change_prompt(cases("a"), **JUDGED)
    ran = project.run()
    for part, name in (("model", "gpt-6-luna"), ("judge", JUDGE["name"])):
        cost = pytest.approx(10 * price("openai", name, Tokens(100, 20)))
        expected = {"calls": 10, "cached": 0, "input_tokens": 1000, "output_tokens": 200, "cost_usd": cost}
        assert ran.result["usage"][part] == expected
    assert 0 < ran.result["usage"]["model"]["cost_usd"] < ran.result["usage"]["judge"]["cost_usd"]
    assert "Model: 10 calls" in ran.output
    assert "Judge: 10 calls" in ran.output


def test_every_run_is_judged_also_where_answers_are_equal(project, model):
    model.script = judged(lambda asked: "ok")
    project.change_prompt(cases("a", "b"), **JUDGED)
    usage = project.run().result["usage"]
    assert (usage["model"]["calls"], usage["judge"]["calls"], len(model.calls)) == (20, 20, 40)


def test_one_slip_of_the_judge_is_no_regression(project, model):
    def script(asked):
        if asked.model != JUDGE["name"]:
            return "Gladly." if "NEW" in asked.system else "Of course."
        return "FAIL" if "Gladly." in asked.input and asked.repeat == 0 else "PASS"

    model.script = script
    project.change_prompt(cases("a"), **JUDGED)
    ran = project.run()
    assert (ran.verdict, ran.cases["a"]["candidate"]["passed"]) == ("pass", 4)


def test_an_unusable_answer_is_not_judged(project, model):
    model.script = judged(lambda asked: completion("half an ans", finish_reason="length"))
    project.change_prompt(cases("a"), **JUDGED)
    assert (project.run().result["usage"]["judge"]["calls"], len(model.calls)) == (0, 10)


def test_answers_from_the_cache_cost_nothing(project, model):
    project.change_prompt(cases("a"))
    project.run()
    spend = project.run().result["usage"]["model"]
    assert spend == {"calls": 0, "cached": 10, "input_tokens": 0, "output_tokens": 0, "cost_usd": 0}


@pytest.mark.parametrize(
    ("provider", "name", "reply", "cost"),
    [
        ("openai", "a-model-of-tomorrow", {}, None),
        ("openai", "gpt-6-luna", {"usage": None}, None),
        ("vllm", "gpt-6-luna", {}, None),
        ("openrouter", "any/model", {"usage": {"cost": 0.25}}, 0.25),
        ("openrouter", "any/model", {"usage": {"cost": float("nan")}}, None),
        ("azure", "a-deployment", {}, None),
    ],
)
def test_a_price_is_known_or_said_to_be_unknown(project, provider, name, reply, cost):
    with Recorder() as server:
        server.script = lambda received: {**chat_reply(), **reply}
        project.env |= {f"{provider.upper()}_BASE_URL": server.url, f"{provider.upper()}_API_KEY": "none"}
        ran = ask_once(project, {"provider": provider, "name": name})
    assert ran.result["usage"]["model"]["cost_usd"] == cost
    assert ("unknown" in ran.output) == (cost is None)


def test_an_azure_deployment_is_priced_by_the_model_that_served_it(project, model):
    model.script = lambda asked: completion("ok", "gpt-4.1-2025-04-14")
    project.env |= {"AZURE_BASE_URL": f"{model.url}/v1", "AZURE_API_KEY": "none"}
    assert ask_once(project, {"provider": "azure", "name": "prod"}).result["usage"]["model"]["cost_usd"] > 0


def test_the_providers_prompt_cache_is_priced_at_its_own_rates(project):
    with Recorder() as server:
        server.script = lambda received: anthropic_reply("ok")
        project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "none"}
        ran = ask_once(project, {"provider": "anthropic", "name": "claude-sonnet-5-6"})
    cost = ran.result["usage"]["model"]["cost_usd"]
    assert cost == pytest.approx(price("anthropic", "claude-sonnet-5-6", Tokens(100, 20, 60, 30)))
    assert cost < price("anthropic", "claude-sonnet-5-6", Tokens(100, 20))


@pytest.mark.parametrize(
    ("provider", "name", "params", "share"),
    [
        ("openai", "gpt-6-luna", {"service_tier": "flex"}, 0.5),
        ("openai", "gpt-6-luna", {"service_tier": "auto"}, 1),
        ("gemini", "gemini-3.8-flash", {"serviceTier": "FLEX"}, 0.5),
        ("groq", "openai/gpt-oss-120b", {"service_tier": "flex"}, 1),
    ],
)
def test_a_flex_tier_has_its_own_price(provider, name, params, share):
    tokens = Tokens(100, 20, 60)
    assert list_price(Model(provider, name, params), tokens) == share * price(provider, name, tokens) > 0


def test_a_run_and_its_plan_count_the_flex_price(project):
    def costs(tier):
        project.change_prompt(numbered(2), model={**JUDGE, "params": {"service_tier": tier}})
        planned = re.search(r"\$(\d+\.\d+)", project.cli("plan").output)[1]
        return float(planned), project.run().result["usage"]["model"]["cost_usd"]

    assert costs("flex") == pytest.approx([cost / 2 for cost in costs("default")], rel=0.05)


def test_max_calls_refuses_a_larger_plan_before_the_first_call(project, model):
    model.script = judged(lambda asked: "ok")
    project.change_prompt(numbered(2), **JUDGED)
    ran = project.run("--max-calls", 39)
    assert (ran.code, model.calls) == (2, [])
    assert "needs 40 calls" in ran.output
    assert project.run("--max-calls", 40).verdict == "pass"


def test_max_calls_is_twenty_thousand_unless_set(project, model):
    project.change_prompt(numbered(101), pass_rule={"runs": 100})
    ran = project.run()
    assert (ran.code, model.calls, "the limit is 20,000" in ran.output) == (2, [], True)


def test_every_listed_model_is_priced_as_the_library_prices_the_whole_call():
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    rng, compared = random.Random(5), 0
    providers = {"openai": "openai", "anthropic": "anthropic", "google": "gemini", "aws": "bedrock"}
    for listed in (each for each in get_snapshot().providers if each.id in providers):
        for name in (model.id for model in listed.models):
            # Long inputs reach the higher rates.
            sent, received = rng.choice([300, 150_000, 400_000]), rng.choice([0, 70, 250_000])
            tokens = Tokens(sent, received, rng.choice([0, 100]), rng.choice([0, 50]))
            cost = price(providers[listed.id], name, tokens)
            if cost is None:
                continue
            usage = genai_prices.Usage(
                input_tokens=sent,
                output_tokens=received,
                cache_read_tokens=tokens.cache_read,
                cache_write_tokens=tokens.cache_write,
            )
            assert cost == float(genai_prices.calc_price(usage, name, provider_id=listed.id).total_price), (
                name
            )
            compared += 1
    assert compared > 100
