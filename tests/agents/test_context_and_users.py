"""Retrieved context, the results of tools, and simulated users. The suites are the manual's own."""

import json
import random

import pytest

from tests.support.model import completion
from tests.support.suites import examples

ASK = """import json, os, urllib.request
def ask(messages):
    body = json.dumps({"model": "gpt-6-luna", "messages": messages}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    call = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(call))["choices"][0]["message"]
"""
RETRIEVAL = """
def answer(request):
    passage = "Returns are free within 30 days."[:CHUNK]
    text = ask([{"role": "system", "content": "Use this:\\n" + passage}, *request["messages"]])["content"]
    return RESULT
"""
HELPER = "gpt-6.2-sol"


def retrieval(chunk, result="text"):
    return {"app.py": ASK + RETRIEVAL.replace("CHUNK", str(chunk)).replace("RESULT", result)}


def judge_support(asked):
    if asked.model != HELPER:
        return "You have 30 days."
    shown = json.loads(asked.input)
    del shown["answer"]
    return json.dumps({"reason": "As given.", "verdict": "PASS" if "30 days" in str(shown) else "FAIL"})


def test_worse_chunking_is_red_in_an_unchanged_application(project, model):
    model.script = judge_support
    project.commit({**examples("retrieval.md"), **retrieval(40)})
    project.write(retrieval(16))
    ran = project.run()
    assert ran.outcomes == {"returns": "regressed"}
    assert "Returns are free within 30 days." in ran.output
    project.write(retrieval(39))
    assert project.run().verdict == "pass"


def test_context_reaches_the_judge_checks_in_code_and_the_reports(project, model):
    model.script = judge_support
    suite = examples("retrieval.md")["help.prompttest.yaml"].replace(
        ", given: request}",
        "}\n  - {python: checks.py:has_days}\n  - {javascript: \"context.context[0].includes('days')\"}",
    )
    checks = "def has_days(answer, variables, context):\n    return 'days' in context[0]\n"
    result = '{"text": text, "context": [passage]}'
    project.commit({"help.prompttest.yaml": suite, "checks.py": checks, **retrieval(40, result)})
    project.write(retrieval(16, result))
    ran = project.run("--markdown", project.scratch / "comment.md")
    before, after = (ran.cases["returns"][side]["answers"][0] for side in ("baseline", "candidate"))
    assert (before["failures"], len(after["failures"])) == ({}, 3)
    assert after["context"] == "Returns are free"
    assert "Context before" in (project.scratch / "comment.md").read_text()


def test_given_request_without_a_recorded_call_is_undecided(project):
    project.write({**examples("retrieval.md"), "app.py": "def answer(request):\n    return 'Soon.'\n"})
    ran = project.run()
    assert ran.verdict == "undecided"
    assert "given: request needs a recorded call" in ran.findings[0]


AGENT = """
def answer(request):
    turn = ask(request["messages"])
    try:
        result = json.dumps(LOOK_UP)
    except KeyError as error:
        result = f"Error: {error!r}"
    reply = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": result}
    return ask([*request["messages"], turn, reply])["content"]
"""


@pytest.mark.parametrize(
    "check",
    [
        "calls_tool: {name: look_up_order, returns: {status: shipped}}",
        "calls_tools: [{name: look_up_order, returns: Köln}]",
    ],
)
def test_a_tool_that_starts_to_raise_is_red_and_its_result_is_shown(project, model, check):
    call = {"id": "c1", "type": "function", "function": {"name": "look_up_order", "arguments": "{}"}}
    model.script = lambda asked: completion(None, tool_calls=[call]) if not asked.system else "On its way."
    suite = examples("agents.md")["orders.prompttest.yaml"]
    suite = suite.replace("calls_tool: {name: look_up_order, returns: {status: shipped}}", check)
    working = ASK + AGENT.replace("LOOK_UP", '{"status": "shipped", "to": "Köln"}')
    project.commit({"orders.prompttest.yaml": suite, "agent.py": working})
    project.write({"agent.py": ASK + AGENT.replace("LOOK_UP", '{}["orders"]')})
    ran = project.run()
    assert ran.outcomes == {"late-order": "regressed"}
    assert "but it returns Error: KeyError('orders')" in ran.output


CAREFUL = "Take bookings. Ask before you book.\n"


def booking(asked, goes_astray=False):
    """The bot asks for the day, then for a yes if it is told to, and books. The user answers."""
    if asked.model == HELPER:
        said = json.loads(asked.input)["conversation"][-1]["content"]
        if goes_astray or "Booked" in said:
            return "[DONE]"
        return "Friday, and I confirm." if "day" in said else "Yes."
    if asked.input == "I would like a table.":
        return "For which day?"
    return "Please confirm." if "Ask before" in asked.system and asked.input != "Yes." else "Booked."


def commit_booking(project, old="", new="", files=None):
    suite = examples("agents.md")["booking.prompttest.yaml"].replace(old, new)
    project.commit({"booking.prompttest.yaml": suite, "booking.md": CAREFUL, **(files or {})})


@pytest.mark.parametrize("is_application", [False, True])
def test_a_bot_that_stops_asking_for_confirmation_is_red(project, model, is_application):
    model.script = booking
    app = {"app.py": ASK + "def answer(request):\n    return ask(request['messages'])['content']\n"}
    as_application = ("openai, name: gpt-6-luna", "python, name: app.py:answer") if is_application else ()
    commit_booking(project, *as_application, files=app)
    project.write({"booking.md": "Take bookings.\n"})
    ran = project.run()
    assert ran.outcomes == {"table-for-two": "regressed"}
    assert "user: Friday, and I confirm." in ran.output
    usage = ran.result["usage"]
    assert usage["judge"]["calls"] == 0
    # The first turn is shared, since the versions' conversations are equal until then.
    assert 0 < usage["simulator"]["calls"] < usage["model"]["calls"]


def test_a_simulator_that_goes_astray_turns_no_harmless_change_red(project, model):
    def script(asked):
        is_first_turn = asked.model == HELPER and len(json.loads(asked.input)["conversation"]) == 2
        return booking(asked, is_first_turn and random.Random(f"{asked.input}{asked.repeat}").random() < 0.1)

    def with_other_words(asked):
        # So that the versions share no turn, and each meets the simulator's slips on its own.
        is_bot = asked.model != HELPER
        return f"{script(asked)} ({asked.system.split()[0]})" if is_bot else script(asked)

    model.script = with_other_words
    commit_booking(project)
    for trial in range(12):
        project.write({"booking.md": f"Edit-{trial} {CAREFUL}"})
        assert project.run().verdict == "pass"


def test_reaching_max_turns_is_reported_as_such(project, model):
    model.script = lambda asked: "Which day?" if "Dither" in asked.system else booking(asked)
    commit_booking(project, "max_turns: 8", "max_turns: 3")
    project.write({"booking.md": "Dither.\n"})
    ran = project.run()
    assert ran.outcomes == {"table-for-two": "regressed"}
    assert "reached max_turns (3)" in ran.output


def test_a_limit_on_length_holds_for_each_reply(project, model):
    model.script = booking
    commit_booking(project, "{contains: confirm}", "{max_words: 3}")
    assert project.cli("try").code == 0
    commit_booking(project, "{contains: confirm}", "{max_words: 2}")
    assert "reply 1 has 3 words" in project.cli("try").output


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("gpt-6.2-sol", "gpt-4.1-2025-04-14", "Simulator changed"), ("max_turns: 8", "max_turns: 9", "raised")],
)
def test_another_simulator_or_more_turns_need_acceptance(project, old, new, said):
    commit_booking(project)
    project.write(
        {"booking.prompttest.yaml": examples("agents.md")["booking.prompttest.yaml"].replace(old, new)}
    )
    assert said in project.cli("plan").output


def test_simulate_without_a_model_for_it_is_a_mistake(project):
    commit_booking(project, "simulator:", "# simulator:")
    ran = project.cli("check")
    assert ran.code == 2
    assert "simulate needs a model to play the user" in ran.output
