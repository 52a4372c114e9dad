"""Several turns, written histories and attached files, through the real command."""

import base64
import json

from prompttest.core.media import MediaStore
from prompttest.models.http import Payload
from tests.support.agents import LOOK_UP, PDF, PNG, agent_files, change_agent, in_steps
from tests.support.project import JUDGE, SUITE, cases, suite_text
from tests.support.providers_fake import Turn


def test_a_check_on_an_earlier_reply_regresses_under_its_own_name(shop, fake):
    fake.script = lambda each: "Sorry" if each.input == "Hi" and "NEW" not in each.system else "ok"
    turns = [{"user": "Hi", "checks": [{"contains": "Sorry"}]}, {"user": "Bye"}]
    change_agent(shop, [{"id": "a", "conversation": turns}], pass_rule={"runs": 2}, tool_results=None)
    ran = shop.run()
    assert ran.outcomes == {"a": "regressed"} and "reply 1: contains: Sorry" in ran.findings[0]
    assert ran.cases["a"]["checks"] == ["reply 1: contains: Sorry", "contains: ok"]


def test_a_check_beside_a_turn_sees_only_that_turns_calls(shop, fake):
    fake.script = in_steps(LOOK_UP)
    called = [{"calls_tool": "look_up"}]
    turns = [{"user": "Hi", "checks": called}, {"user": "Bye", "checks": called}]
    shop.commit(agent_files([{"id": "a", "conversation": turns, "checks": called}]))
    (run,) = shop.run("--all").cases["a"]["candidate"]["answers"]
    assert run["failures"] == {"reply 2: calls_tool: look_up": "does not call look_up"}


def test_the_judge_sees_the_run_up_to_its_reply_with_the_files(shop, fake):
    asked = []

    def script(each):
        if "You judge" not in each.system:
            return f"ok {each.input}" if each.called else Turn(calls=[LOOK_UP])
        asked.append((json.loads(each.input), each.files))
        return json.dumps({"reason": "No.", "verdict": "FAIL" if "ok Bye" in each.input else "PASS"})

    fake.script = script
    polite = [{"judge": "It is polite."}]
    turns = [{"user": "Hi", "checks": polite}, {"user": "Bye", "attach": "a.png"}]
    shop.commit(
        {**agent_files([{"id": "a", "conversation": turns, "checks": polite}], judge=JUDGE), "a.png": PNG}
    )
    (run,) = shop.run("--all").cases["a"]["candidate"]["answers"]
    assert list(run["failures"]) == ["judge: It is polite."]
    (first, no_files), (last, files) = sorted(asked, key=lambda each: each[1])
    assert (first["criterion"], first["answer"], no_files, files) == ("It is polite.", "ok Hi", 0, 1)
    assert first["conversation"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "", "tool_calls": [{"name": "look_up", "arguments": '{"id": "7"}'}]},
        {"role": "tool", "content": '{"status": "shipped"}'},
    ]
    assert last["conversation"][-1] == {"role": "user", "content": "Bye", "attached": ["a.png"]}


def test_histories_and_logs_may_hold_calls_and_results(shop, fake):
    fake.script = lambda each: f"ok {each.called} {each.results}"
    ask = {"role": "user", "content": "Where is 7?"}
    call = {
        "id": "functions.look_up:0",
        "type": "function",
        "function": {"name": "look_up", "arguments": "{}"},
    }
    openai = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "name": "look_up", "content": "shipped"},
    ]
    anthropic = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "look_up", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "shipped"}]},
    ]
    older = [
        {"role": "assistant", "content": None, "function_call": call["function"]},
        {"role": "function", "name": "look_up", "content": "shipped"},
    ]
    short = [{"tool_calls": [{"name": "look_up", "arguments": {"id": 7}}]}, {"tool": "shipped"}]
    reply = {"role": "assistant", "content": "It is on its way."}
    log = "\n".join(json.dumps({"messages": [ask, *turns, reply]}) for turns in (openai, anthropic, older))
    written = [{"input": [ask, *turns]} for turns in (openai, anthropic, short)]
    # What the history called, the run did not.
    change_agent(shop, [*written, "log.jsonl"], {"log.jsonl": log}, every_case=[{"max_tool_calls": 0}])
    ran = shop.run()
    texts = [case["candidate"]["answers"][0]["text"] for case in ran.cases.values()]
    assert (ran.verdict, texts) == ("pass", ["ok ['look_up'] ['shipped']"] * 6)


def test_an_application_is_taken_through_the_turns(project):
    app = "def answer(r):\n    return 'ok ' + '/'.join(m['content'] for m in r['messages'])\n"
    turns = [{"user": "A", "checks": [{"equals": "ok A"}]}, {"user": "B"}]
    model = {"provider": "python", "name": "app.py:answer"}
    suite = suite_text([{"id": "a", "conversation": turns}], model=model, prompt=None, pass_rule={"runs": 1})
    project.commit({"app.py": app, SUITE: suite})
    (run,) = project.run("--all").cases["a"]["candidate"]["answers"]
    assert (run["passed"], run["text"]) == (True, "ok A/ok A/B")


def test_files_reach_a_prompt_that_is_the_users_message(shop, fake):
    fake.script = lambda each: f"ok {each.files} {each.input}"
    rows = "input,attach\nTotal?,a.png; b.pdf\nTotal?,b.pdf\n"
    files = {"rows.csv": rows, "a.png": PNG, "b.pdf": PDF, "prompt.md": "Answer: {input}"}
    shop.commit({**agent_files(["rows.csv"]), **files})
    assert texts_of(shop.run("--all")) == ["ok 2 Answer: Total?", "ok 1 Answer: Total?"]
    shop.commit({**agent_files([{"attach": "a.png"}, {"attach": "b.pdf"}]), "prompt.md": "What is it?"})
    assert texts_of(shop.run("--all")) == ["ok 1 What is it?"] * 2


def test_a_file_is_held_once_and_sent_in_chunks():
    stores, content = (MediaStore(), MediaStore()), PNG * 10_000
    urls = [store.as_data_url(store.add(content, "a.png")) for store in stores]
    assert urls[0] is urls[1]
    body = {"parts": [{"url": urls[0], "é": 'a "quote"\n'}, urls[1]], "none": [None, {}, [], 1.5]}
    chunks = list(Payload(body))
    assert b"".join(chunks) == json.dumps(body).encode() and len(Payload(body)) == len(json.dumps(body))
    assert max(map(len, chunks)) < len(content)


def texts_of(ran):
    return [case["candidate"]["answers"][0]["text"] for case in ran.cases.values()]


def test_a_result_holds_each_file_once_and_none_of_a_withheld_case(shop):
    hidden = {"id": "hidden", "input": "x", "attach": "b.pdf", "held_out": True}
    change_agent(shop, [*cases("a", "b", attach="a.png"), hidden], {"a.png": PNG, "b.pdf": PDF})
    ran = shop.run()
    (media,) = ran.cases["a"]["turns"][0]["media"]
    assert ran.suite["media"] == {media["sha256"]: base64.b64encode(PNG).decode()}
    assert "b.pdf" not in json.dumps(ran.result)
