"""Tool calls are answered by the suite's rules, through the real command."""

import json
import re

import pytest

from prompttest.stored.result import read_result
from tests.support.agents import (
    LOOK_UP,
    PDF,
    PNG,
    REFUND,
    RESULTS,
    TOOLS,
    agent_files,
    change_agent,
    in_steps,
)
from tests.support.model import KEY, completion
from tests.support.project import ROOT, SUITE, cases, suite_text
from tests.support.providers_fake import MODELS, Turn
from tests.support.server import Reply
from tests.support.suites import examples


def first_run(ran, case="a"):
    return ran.cases[case]["candidate"]["answers"][0]


@pytest.mark.parametrize("api", MODELS)
def test_one_suite_runs_on_every_api_and_again_from_the_cache(shop, fake, api):
    def script(conversation):
        if conversation.input == "Hello":
            return "Which order?"
        if not conversation.called:
            return Turn("Let me see.", [LOOK_UP, ("look_up", {"id": "8"})])
        return Turn(calls=[REFUND]) if len(conversation.called) == 2 else f"ok, {conversation.files} files"

    fake.script = script
    turns = [{"user": "Hello", "checks": [{"max_tool_calls": 0}]}, {"user": "7", "attach": "b.pdf"}]
    checks = [{"calls_tools": ["look_up", "refund"], "no_other": True}, {"max_tool_calls": 3}]
    case = {"id": "a", "conversation": turns, "attach": ["a.png"], "checks": checks}
    change_agent(shop, [case], {"a.png": PNG, "b.pdf": PDF}, model=MODELS[api])

    ran = shop.run()
    run = first_run(ran)
    assert (ran.verdict, run["text"], len(fake.conversations)) == ("pass", "ok, 2 files", 8)
    assert [each["content"] for each in run["messages"] if each["role"] != "assistant"] == [
        *("7", '{"status": "shipped"}', "No such order.", "paid")
    ]
    assert fake.conversations[-1].tools == {tool["name"]: tool["description"] for tool in TOOLS}
    assert "raw_turn" not in json.dumps(ran.result)
    assert first_run(shop.run())["messages"] == run["messages"]
    # A route can move, so one call asks which model serves it.
    assert len(fake.conversations) == 8 + (MODELS[api]["provider"] == "openrouter")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (lambda _: Turn(calls=[LOOK_UP]), "still calling tools at max_steps (3)"),
        (in_steps(LOOK_UP, REFUND), 'no rule in tool_results answers the call of refund with {"id": "7"}'),
    ],
)
def test_a_loop_that_cannot_end_fails_the_run_and_is_never_green(shop, fake, script, reason):
    fake.script = lambda conversation: "ok" if conversation.input == "fine" else script(conversation)
    keys = {"every_case": [{"not_contains": "sorry"}], "tool_results": {"look_up": RESULTS["look_up"]}}
    change_agent(shop, cases("a", "fine"), max_steps=3, **keys)
    ran = shop.run()
    assert first_run(ran)["passed"] is False and reason in first_run(ran)["failures"]["not_contains: sorry"]
    assert ran.verdict == "needs_acceptance" and reason in ran.findings[0]
    assert max(len(each.called) for each in fake.conversations) <= 2


def test_without_tool_results_a_run_ends_at_the_first_call(shop, fake):
    fake.script = in_steps(LOOK_UP)
    talk = {"id": "talk", "conversation": [{"user": "Hi"}, {"user": "And?"}]}
    change_agent(shop, [*cases("a"), talk], tool_results=None, every_case=[{"calls_tool": "look_up"}])
    ran = shop.run()
    assert first_run(ran)["passed"] and len(fake.conversations) == 4
    assert "no rule in tool_results" in first_run(ran, "talk")["defect"]


def test_a_cases_rules_come_first_and_variables_are_filled_in(shop, fake):
    fake.script = lambda each: (
        f"ok {each.results[0]}" if each.called else Turn(calls=[("look_up", {"id": 7})])
    )
    rules = {"look_up": {"when": {"id": "{order}"}, "returns": {"status": "{status}"}}}
    own = {"input": "Where?", "tool_results": {"look_up": {"returns": "file://own.txt"}}}
    rows = "input,order,status\nWhere?,7,lost\nWhere?,7,late\n"
    change_agent(shop, [own, "rows.csv"], {"rows.csv": rows, "own.txt": "{own}"}, tool_results=rules)
    ran = shop.run()
    texts = [first_run(ran, case)["text"] for case in ran.cases]
    assert texts == ["ok {own}", 'ok {"status": "lost"}', 'ok {"status": "late"}']
    assert not any(case.endswith("-2") for case in ran.cases)
    # They start alike, and still share no answer.
    assert len(fake.conversations) == 12


def test_a_run_that_was_cut_short_resumes_at_its_step(shop, fake):
    steps = in_steps(LOOK_UP, REFUND)
    fake.script = lambda each: (
        Reply(401, {"error": {"message": "no"}}) if len(each.called) == 2 else steps(each)
    )
    shop.commit(agent_files(cases("a")))
    assert shop.run("--all").verdict == "undecided"
    fake.script, fake.conversations = steps, []
    assert shop.run("--all").verdict == "pass"
    assert [each.called for each in fake.conversations] == [["look_up", "refund"]]


def test_shards_fill_the_cache_for_every_step(shop, fake):
    fake.script = in_steps(LOOK_UP)
    change_agent(shop, cases("a", "b", "c"))
    assert [shop.cli("run", "--shard", f"{index}/2").code for index in (1, 2)] == [0, 0]
    ran = shop.run()
    assert (ran.verdict, ran.result["usage"]["model"]["calls"], len(fake.conversations)) == ("pass", 0, 12)


def test_calls_are_planned_by_the_checks_and_not_by_max_steps(shop, fake):
    fake.script = in_steps(LOOK_UP, REFUND)
    change_agent(shop, cases("a"), every_case=[{"calls_tools": ["look_up", "refund"]}])
    assert "Model: 6 calls" in shop.cli("plan").output
    ran = shop.run("--max-calls", 6)
    assert (ran.verdict, ran.result["usage"]["model"]["calls"]) == ("pass", 6)


def test_a_long_tool_result_is_stored_once_and_keys_are_hidden(shop, fake):
    fake.script = in_steps(("look_up", {"id": KEY}))
    manual = "".join(f"Line {number}.\n" for number in range(2_000))
    change_agent(shop, cases("a", "b"), tool_results={"look_up": {"returns": manual}})
    stored = json.dumps(shop.run().result)
    assert stored.count("Line 1999.") == 1 and KEY not in stored
    (suite,) = read_result(shop.scratch / "result.json").suites
    assert suite.cases[1].baseline.answers[0].messages[1]["content"] == manual


def support_agent(conversation):
    """Does what the description of issue_refund says."""
    said = " ".join(conversation.texts("user"))
    number = re.search(r"\d{4}", said)
    if not number:
        return "Which order was it?"
    steps = ["look_up_order", "cancel_order" if "cancel" in said else "issue_refund"]
    if "issue_refund" in steps and "only after" not in conversation.tools["issue_refund"]:
        steps.reverse()
    if len(conversation.called) == 2 or any("No such order" in each for each in conversation.results):
        return "That is all I can do."
    return Turn(calls=[(steps[len(conversation.called)], {"id": number[0]})])


def example_files():
    return {path.name: path.read_text() for path in (ROOT / "examples/agent").iterdir()}


def test_the_example_is_red_and_blame_names_the_sentence(shop, fake):
    fake.script, files = support_agent, example_files()
    shop.commit(files)
    shop.write({"tools.json": files["tools.changed.json"]})
    ran = shop.run()
    assert ran.code == 1
    assert ran.outcomes == {"refund": "regressed", "unknown-order": "regressed", "cancel": "unchanged_pass"}
    assert "before look_up_order" in str(first_run(ran, "refund")["failures"])
    (cause,) = ran.suite["causes"]
    assert (cause["path"], cause["line"], cause["cases"]) == ("tools.json", 13, ["refund", "unknown-order"])
    assert cause["removed"] == "Use it only after you have looked the order up."
    assert cause["added"] == "Use it as soon as you have the order number."
    assert "+Pays a whole order back." in ran.suite["prompt_diff"]


def test_the_guides_suite_passes(shop, fake):
    fake.script, files = support_agent, example_files()
    suite = {"agent.prompttest.yaml": examples("agents.md")["agent.prompttest.yaml"]}
    shop.commit({"agent.md": files["agent.md"], "tools.json": files["tools.json"], **suite})
    assert shop.run("--all").cases["refund"]["candidate"]["passed"] == 5


def test_coverage_says_which_descriptions_nothing_tests(shop, fake):
    fake.script = lambda each: "ok" if "Call it first." in each.tools["look_up"] else "no"
    shop.commit(agent_files(cases("a")))
    (suite,) = shop.run(command="coverage").result["suites"]
    found = [
        (each["text"], each["covered"]) for each in suite["instructions"] if each["path"] == "tools.json"
    ]
    assert [text for text, covered in found if covered] == ["Call it first."]
    assert ("Digits only.", False) in found and len(found) == 7


def test_recorded_agent_runs_are_graded_as_their_benchmark_graded_them(project, model, shared):
    rows = [json.loads(line) for line in (shared / "data/agent-runs/runs.jsonl").read_text().splitlines()]
    names = sorted({call["name"] for row in rows for call in (*row["calls"], *row["wanted"])})
    changing = [name for name in names if name.startswith(("book_", "cancel_", "send_", "update_"))]

    def replay(asked):
        calls = rows[int(asked.body["messages"][1]["content"])]["calls"]
        done = sum(message["role"] == "tool" for message in asked.body["messages"])
        if done == len(calls):
            return "Done."
        # The same call may fail and later succeed, so its step tells the rules apart.
        arguments = json.dumps({**calls[done]["arguments"], "step": done})
        function = {"name": calls[done]["name"], "arguments": arguments}
        return completion(None, tool_calls=[{"id": "call", "type": "function", "function": function}])

    def case(number, row):
        errors = {}
        for step, call in enumerate(row["calls"]):
            if call["failed"]:
                errors.setdefault(call["name"], []).append({"when": {"step": step}, "error": "It failed."})
        wanted = [call for call in row["wanted"] if call["name"] in changing]
        check = {"calls_tools": wanted, "in_order": False, "no_other": list(changing)}
        return {"id": f"run-{number}", "input": str(number), "tool_results": errors, "checks": [check]}

    model.script = replay
    suite = suite_text(
        [case(number, row) for number, row in enumerate(rows)],
        model={"provider": "openai", "name": "gpt-4o-2024-08-06"},
        tools=[{"name": name} for name in names],
        tool_results={name: {"returns": "done"} for name in names},
        max_steps=50,
        every_case=None,
        pass_rule={"runs": 1},
    )
    project.commit({"prompt.md": "You work for an airline.", SUITE: suite})
    ran = project.run("--all")
    passed = [row["succeeded"] for n, row in enumerate(rows) if first_run(ran, f"run-{n}")["passed"]]
    assert (passed.count(True), passed.count(False)) == (49, 4)


def test_max_calls_is_a_ceiling_and_the_next_run_goes_on(shop, fake):
    fake.script = in_steps(LOOK_UP, LOOK_UP, REFUND)
    change_agent(shop, cases("a", "b"))
    ran = shop.run("--max-calls", 10)
    assert (ran.verdict, len(fake.conversations)) == ("undecided", 10)
    assert "max-calls (10) is used up" in ran.findings[0]
    assert (shop.run("--max-calls", 10).verdict, len(fake.conversations)) == ("pass", 16)


def test_cases_that_differ_only_in_later_turns_are_separate_evidence(shop, fake):
    fake.script = lambda each: "no" if "NEW" in each.system else "ok"
    talks = [{"conversation": [{"user": "Hi"}, {"user": f"Order {number}"}]} for number in range(12)]
    change_agent(shop, talks, pass_rule={"runs": 1, "follow_up": 0, "decide_by": "checks"})
    ran = shop.run()
    assert ran.verdict == "needs_acceptance" and ran.suite["checks"][0]["worse"]


def test_tools_that_are_no_longer_tested_need_acceptance(shop):
    shop.commit(agent_files(cases("a"), tool_results=None))
    shop.write(agent_files(cases("a"), tool_results=None, tools=None))
    assert shop.run().findings == ["The suite no longer tests the tools in tools.json, which still exists"]
