"""What the dialects offer, through the real command: sign-in, a model's keys, reasoning and prices."""

import json

import pytest

from prompttest.core.answer import Tokens
from prompttest.models.cache import Cache
from prompttest.models.cost import price
from tests.support.project import JUDGE, OLD_PROMPT, SUITE, Project, cases, suite_text
from tests.support.providers import answers, ask_once, cache_entries
from tests.support.providers_fake import AWS_ENV, MODELS, FakeProviders, Turn
from tests.support.server import Reply


@pytest.fixture
def fake():
    with FakeProviders() as server:
        yield server


@pytest.fixture
def project(tmp_path, fake):
    return Project(tmp_path, fake.env)


@pytest.mark.parametrize("api", MODELS)
def test_a_regression_is_found_through_every_api(project, fake, api):
    fake.script = lambda conversation: "wrong" if "NEW" in conversation.system else "ok"
    model = MODELS[api] if api == "gemini" else {**MODELS[api], "api": api}
    project.change_prompt(cases("a"), model=model)
    assert project.run().outcomes == {"a": "regressed"}
    assert {each.api for each in fake.conversations} == {api}


def test_a_roles_calls_are_signed_and_its_secrets_hidden(project, fake):
    fake.script = lambda conversation: Reply(403, {"message": f"Expired: {AWS_ENV['AWS_SESSION_TOKEN']}"})
    ran = ask_once(project, MODELS["converse"])
    assert fake.conversations[0].received.headers["authorization"].startswith("AWS4-HMAC-SHA256 ")
    assert "check AWS_ACCESS_KEY_ID" in json.dumps(ran.result)
    assert AWS_ENV["AWS_SESSION_TOKEN"] not in ran.output + json.dumps(ran.result)


def test_the_cache_keeps_a_turn_and_the_ids_of_its_calls(project, fake):
    fake.script = lambda conversation: Turn("ok", [("track", {})])
    ask_once(project, MODELS["messages"])
    (path,) = cache_entries(project)
    message = Cache(path.parents[1]).get(path.stem).answer.as_message()
    assert message["tool_calls"][0]["id"] == "fake_0" and "signature" in message["raw_turn"]


def test_a_models_headers_go_to_it_alone_and_the_judge_sees_no_ids(project, fake):
    passing = '<think>{"verdict": "FAIL"}?</think>{"reason": "Fine.", "verdict": "PASS"}'
    fake.script = lambda seen: Turn("<think>", [("track", {})]) if seen.api == "messages" else passing
    model = {**MODELS["messages"], "headers": {"X-Team": 7}}
    project.commit({})
    suite = suite_text(cases("a"), model=model, judge=JUDGE, every_case=[{"judge": "Calls a tool."}])
    project.write({"prompt.md": "Use <think>.", SUITE: suite})
    assert all(answer["passed"] for answer in answers(project.run()))
    teams = {each.api: each.received.headers.get("x-team") for each in fake.conversations}
    assert teams == {"messages": "7", "chat": None}
    assert not any('"id"' in each.input for each in fake.conversations)


def test_an_edit_of_a_models_headers_is_tested(project, fake):
    fake.script = lambda seen: "wrong" if "anthropic-beta" in seen.received.headers else "ok"
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a"), model=MODELS["messages"])})
    project.write(
        {SUITE: suite_text(cases("a"), model={**MODELS["messages"], "headers": {"anthropic-beta": "a"}})}
    )
    assert project.run().outcomes == {"a": "regressed"}


def test_a_key_in_a_suites_headers_is_refused_with_its_line(project):
    ran = ask_once(project, {**MODELS["messages"], "headers": {"x-api-key": "a"}})
    assert ran.code == 2 and f'{SUITE}:6: headers cannot set "x-api-key"' in ran.output


def test_an_alias_runs_once_it_is_allowed(project):
    model = {"provider": "openai", "name": "gpt-5.5"}
    assert "allow_alias: true" in ask_once(project, model).output
    assert answers(ask_once(project, {**model, "allow_alias": True}))[0]["passed"]


@pytest.mark.parametrize("form", ["<think>{}</think>\n\n", "{}\n</think>\n\n", "<reasoning>{}</reasoning>"])
def test_reasoning_neither_hides_a_regression_nor_makes_one(project, fake, form):
    def script(seen):
        if "NEW" not in seen.system:
            return "ok"
        return form.format("Maybe ok?") + "wrong" if seen.input == "worse" else form.format("wrong?") + "ok"

    fake.script = script
    project.change_prompt(cases("worse", "same"), every_case=[{"contains": "ok"}, {"not_contains": "wrong?"}])
    assert project.run().outcomes == {"worse": "regressed", "same": "unchanged_pass"}
    assert any("Maybe ok?" in path.read_text() for path in cache_entries(project))


def test_reasoning_that_the_prompt_asks_for_reaches_the_checks(project, fake):
    fake.script = lambda seen: ("<think>notes</think>" if "<think>" in seen.system else "") + "{}"
    project.change_prompt(cases("a"), every_case=["valid_json"])
    project.write({"prompt.md": "First reason inside <think> tags.\n"})
    assert project.run().outcomes == {"a": "regressed"}


@pytest.mark.parametrize(
    ("provider", "name"), [("gemini", "models/gemini-3.8-flash"), ("vertex", "gemini-3.8-flash")]
)
def test_other_names_for_a_model_have_its_price(provider, name):
    assert (
        price(provider, name, Tokens(1000, 100)) == price("gemini", "gemini-3.8-flash", Tokens(1000, 100)) > 0
    )
