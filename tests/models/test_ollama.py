"""Ollama never answers a prompt that it has cut, and a tag that has moved is noticed.

The tests that take `ollama` also run against the real server on request. Set PROMPTTEST_OLLAMA to the
program and PROMPTTEST_GGUF to any chat model's file; examples/demo/to_gguf.py writes the demo's.
"""

import base64
import os

import pytest

from prompttest.core.media import MediaStore
from prompttest.models.providers.ollama import write
from prompttest.models.types import Model, Request
from tests.support.project import SUITE, cases, suite_text
from tests.support.providers import answers, ask_once
from tests.support.providers_ollama import NAME, FakeOllama, RealOllama

# Over the default context of both servers, and under 1,024 tokens.
LONG = "Answer each customer politely.\n" * 70
# After so odd a prompt a small model may never stop, so a schema leaves it one short answer.
SCHEMA = {"enum": ["ok"]}
ONLY_OK = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
ONCE = {"runs": 1, "follow_up": 0}


def model_with(**params):
    return {"provider": "ollama", "name": NAME, "params": ONLY_OK | params}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    if not os.environ.get("PROMPTTEST_OLLAMA"):
        pytest.skip("PROMPTTEST_OLLAMA is not set")
    directory = tmp_path_factory.mktemp("ollama")
    with RealOllama(
        os.environ["PROMPTTEST_OLLAMA"], os.environ["PROMPTTEST_GGUF"], directory
    ).running() as server:
        yield server


@pytest.fixture
def fake(project):
    with FakeOllama() as server:
        project.env["OLLAMA_BASE_URL"] = server.url
        yield server


@pytest.fixture(params=["fake", "real"])
def ollama(request, project):
    server = request.getfixturevalue(request.param)
    project.env["OLLAMA_BASE_URL"] = f"{server.url}/v1"
    return server


@pytest.mark.parametrize("api", [{}, {"api": "chat"}], ids=["default", "chat"])
def test_a_prompt_over_the_context_is_refused_and_the_remedy_works(project, ollama, api):
    project.commit(
        {"prompt.md": LONG, SUITE: suite_text(cases("Hi"), model=model_with() | api, pass_rule=ONCE)}
    )
    project.write({"prompt.md": "Be rude.\n" + LONG})
    refused = project.run()
    assert refused.code == 1, refused.output
    assert "does not fit Ollama's context; shorten it, or raise num_ctx" in answers(refused)[0]["defect"]

    roomy = suite_text(cases("Hi"), model=model_with(num_ctx=1024) | api, pass_rule=ONCE)
    project.commit({"prompt.md": LONG, SUITE: roomy})
    project.write({"prompt.md": "Be rude.\n" + LONG})
    ran = project.run()
    assert ran.verdict == "pass", ran.output
    assert answers(ran)[0]["input_tokens"] > answers(ran, "baseline")[0]["input_tokens"] > 256


def test_no_early_turn_is_dropped_to_make_room(project, ollama):
    turns = [
        {"role": "user", "content": LONG},
        {"role": "assistant", "content": "ok"},
        {"role": "user", "content": "Hi"},
    ]
    assert "does not fit" in answers(ask_once(project, model_with(), question=turns))[0]["defect"]


def test_an_answer_that_reaches_max_tokens_is_cut_off(project, ollama):
    assert "cut off" in answers(ask_once(project, model_with(max_tokens=1)))[0]["defect"]


def test_a_model_that_is_not_there(project, ollama):
    assert "no such model" in ask_once(project, {"provider": "ollama", "name": "other:1"}).output


def test_a_tag_that_is_given_to_another_model_is_noticed(project, ollama):
    project.change_prompt(cases("Hi"), model=model_with(), pass_rule=ONCE)
    first, again = project.run(), project.run()
    ollama.give_tag_to_another_model()
    moved = project.run()
    assert [(ran.verdict, answers(ran)[0]["cached"]) for ran in (first, again, moved)] == [
        ("pass", False),
        ("pass", True),
        ("pass", False),
    ]
    assert moved.suite["baseline"]["served_models"] != first.suite["baseline"]["served_models"]


@pytest.mark.parametrize(("version", "is_called"), [("0.9.6", False), ("0.12.6-rc1", True), ("0.0.0", True)])
def test_a_release_that_would_cut_the_prompt_is_not_called(project, fake, version, is_called):
    fake.version = version
    ran = ask_once(project, model_with())
    assert (bool(fake.bodies), "upgrade it to 0.12.6" not in ran.output) == (is_called, is_called)


def test_an_api_that_would_cut_the_prompt_is_not_called(project, fake):
    ran = ask_once(project, model_with() | {"api": "responses"})
    assert (ran.verdict, fake.bodies) == ("undecided", [])
    assert "take api out of model" in ran.output


@pytest.mark.parametrize(
    ("params", "fields", "options"),
    [
        ({}, {}, {}),
        (
            {"max_tokens": 9, "stop": "END", "temperature": 0},
            {},
            {"num_predict": 9, "stop": ["END"], "temperature": 0},
        ),
        ({"response_format": {"type": "json_object"}, "seed": None}, {"format": "json"}, {}),
        ({"reasoning_effort": "none"}, {"think": False}, {}),
        ({"reasoning": {"effort": "low"}, "keep_alive": "1h"}, {"think": "low", "keep_alive": "1h"}, {}),
        ({"options": {"num_ctx": 8192}}, {}, {"num_ctx": 8192}),
    ],
)
def test_params_mean_what_they_do_in_ollamas_chat_completions(params, fields, options):
    assert write(Request(Model("ollama", NAME, params), []))[1] == {
        "model": NAME,
        "messages": [],
        "stream": False,
        "truncate": False,
        "shift": False,
        **fields,
        "options": {"temperature": 1, "top_p": 1, **options},
    }


def test_images_and_earlier_tool_calls_are_written_as_ollama_takes_them():
    store, image = MediaStore(), b"\x89PNG\r\n\x1a\n" + bytes(30)
    messages = [
        {"role": "user", "content": "Where?", "media": [store.add(image, "a.png")]},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "1", "name": "track", "arguments": '{"n": 7}'}],
        },
        {"role": "tool", "content": "shipped", "tool_call_id": "1"},
    ]
    user, assistant, tool = write(Request(Model("ollama", NAME), messages, media_store=store))[1]["messages"]
    assert user["images"] == [base64.b64encode(image).decode()]
    assert assistant["tool_calls"] == [{"id": "1", "function": {"name": "track", "arguments": {"n": 7}}}]
    assert tool == {"role": "tool", "content": "shipped", "tool_call_id": "1", "tool_name": "track"}


def test_a_tool_loop_sends_the_models_turn_back_as_it_came(project, fake):
    turn = {
        "content": "",
        "thinking": "Look it up.",
        "tool_calls": [{"function": {"name": "track", "arguments": {"n": 7}}}],
    }
    fake.script = lambda body: {"content": "ok"} if body["messages"][-1]["role"] == "tool" else turn
    checks = [{"contains": "ok"}, {"calls_tool": "track"}]
    tools = [{"name": "track", "description": "Finds an order."}]
    suite = suite_text(
        cases("Hi", tool_results={"track": [{"returns": "shipped"}]}),
        model=model_with(),
        tools=tools,
        every_case=checks,
        pass_rule=ONCE,
    )
    project.commit({})
    project.write({"prompt.md": "Be brief.", SUITE: suite})
    ran = project.run()
    assert answers(ran)[0]["passed"], ran.output
    *_, assistant, result = fake.bodies[-1]["messages"]
    assert (assistant, result["tool_name"]) == ({"role": "assistant", **turn}, "track")
    assert fake.bodies[0]["tools"][0]["function"]["name"] == "track"
