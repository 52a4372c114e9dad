"""One set of rules for all four kinds of application, and what is particular to an endpoint."""

import json
import sys
import threading
import time
from collections import Counter

import pytest

from tests.apps.applications import JAVASCRIPT, PYTHON, commit_app, edit, needs_node, python_app, reasons
from tests.support.project import SUITE, cases
from tests.support.providers import Recorder, answers, cache_entries, numbered, runs_kept
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_waiting")
ENDPOINT = {"provider": "endpoint", "name": "help-desk"}
KINDS = {
    "python": PYTHON,
    "javascript": JAVASCRIPT,
    "command": {"provider": "command", "name": f"{sys.executable} app.py"},
    "endpoint": ENDPOINT,
}
# Each asks its model, and then does as the model says.
APPS = {
    "app.py": python_app(
        "print('asked about', q, file=sys.stderr)",
        "said = ask(' '.join(each['content'] for each in request['messages']), open('rules').read())",
        "if said == 'crash': raise ValueError('no index for ' + KEY)",
        "if said == 'hang': time.sleep(600)",
        "return '' if said == 'nothing' else said",
        top="import sys, time",
    )
    + "if __name__ == '__main__': print(answer(json.loads(input())))",
    "app.mjs": """import { readFileSync } from "node:fs";
const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env;
export async function answer(request) {
  console.log("asked about", request.messages.at(-1).content);
  const question = request.messages.map((each) => each.content).join(" ");
  const system = { role: "system", content: readFileSync("rules", "utf8") };
  const messages = [system, { role: "user", content: question }];
  const body = JSON.stringify({ model: "gpt-6-luna", messages });
  const headers = { authorization: `Bearer ${key}` };
  const reply = await fetch(`${url}/chat/completions`, { method: "POST", headers, body });
  const said = (await reply.json()).choices[0].message.content;
  if (said === "crash") throw new Error(`no index for ${key}`);
  while (said === "hang");
  return said === "nothing" ? "" : said;
}""",
}


@pytest.fixture
def server(project):
    with Recorder() as server:
        server.script = lambda received: {"text": "ok"}
        for side in ("baseline", "candidate"):
            project.env[f"HELP_DESK_{side.upper()}_URL"] = f"{server.url}/{side}"
        yield server


@pytest.fixture(params=["python", pytest.param("javascript", marks=needs_node), "command", "endpoint"])
def change(request, project, model, server):
    """Changes the rules from "baseline" to "candidate". `script(rules, question)` stands for the model.

    Gives a count of the questions that each version asked.
    """
    asked, is_over = Counter(), threading.Event()

    def change(script, **keys):
        def counted(rules, question):
            asked[rules] += 1
            return script(rules, question)

        def serve(received):
            said = counted(received.path[1:], " ".join(each["content"] for each in received.body["messages"]))
            if said == "crash":
                return Reply(500, {"detail": f"no index for {project.env['OPENAI_API_KEY']}"})
            if said == "hang":
                is_over.wait()
            return {"text": "" if said == "nothing" else said}

        model.script, server.script = lambda call: counted(call.system, call.input), serve
        commit_app(
            project, {**APPS, "rules": "baseline"}, model=KINDS[request.param], depends_on=["rules"], **keys
        )
        project.write({"rules": "candidate"})
        return asked

    yield change
    is_over.set()


def test_a_failure_is_the_sample_and_is_compared_like_any_check(project, change):
    ids = ["crash", "hang", "nothing", "ok"]
    asked = change(lambda rules, question: question if rules == "candidate" else "ok", ids=ids)
    ran = project.run("--timeout-seconds", 2, "--no-blame")
    assert ran.outcomes == {**dict.fromkeys(ids, "regressed"), "ok": "unchanged_pass"}
    assert (ran.code, asked) == (1, {"baseline": 4, "candidate": 4})
    crash, hang, nothing = (
        ran.cases[id]["candidate"]["answers"][0]["failures"]["contains: ok"] for id in ids[:3]
    )
    assert ("no index for [key]" in crash, "within 2 seconds" in hang, nothing) == (
        True,
        True,
        "the answer is empty",
    )


def test_crashes_on_both_versions_may_be_an_outage(project, change):
    change(lambda rules, question: question, ids=["crash", "ok"])
    assert project.run().verdict == "undecided"


def test_an_application_that_always_hangs_is_not_called_for_every_case(project, change):
    asked = change(lambda rules, question: "hang", cases=numbered(50))
    project.commit({})
    ran = project.run("--all", "--timeout-seconds", 0.3, "--concurrency", 5)
    assert (ran.code, "has ended within 0.3 seconds" in ran.output, asked["candidate"] < 10) == (
        3,
        True,
        True,
    )


def test_each_turn_gets_what_the_user_saw_and_a_failure_ends_the_run(project, change):
    talks = [{"id": id, "conversation": [{"user": id}, {"user": "more"}]} for id in ("ok", "crash")]
    asked = change(lambda rules, question: question if rules == "candidate" else "ok", cases=talks)
    ran = project.run("--no-blame")
    assert (ran.cases["ok"]["candidate"]["answers"][0]["text"], asked["candidate"]) == ("ok ok more", 3)


def test_a_held_out_run_prints_nothing(project, change):
    change(
        lambda rules, question: "ok" if question == "open" else "crash",
        cases=[*cases("open"), {"id": "h", "input": "SECRET", "held_out": True}],
    )
    ran = project.run("--concurrency", 1)
    assert "SECRET" not in ran.output + json.dumps(ran.result)
    assert "asked about open" in ran.output or "endpoint" in ran.suite["candidate"]["model"]


@pytest.fixture
def deployments(project, server):
    commit_app(project, {"app.py": "old"}, model=ENDPOINT, depends_on=["app.py"])
    project.write({"app.py": "new"})
    return server


def test_each_version_is_asked_at_its_own_address_and_never_cached(project, deployments):
    project.env["HELP_DESK_API_KEY"] = "desk-0123456789"
    plain = Reply(201, b"wrong", {"Content-Type": "text/plain"})
    deployments.script = lambda received: {"text": "ok"} if received.path == "/baseline" else plain
    ran = project.run()
    assert (ran.outcomes, answers(ran)[0]["text"]) == ({"a": "regressed"}, "wrong")
    assert sorted(each.path for each in deployments.received) == ["/baseline", "/candidate"]
    for each in deployments.received:
        assert each.body == {
            "messages": [{"role": "user", "content": "a"}],
            "vars": {"input": "a"},
            "params": {},
        }
        assert each.headers["authorization"] == "Bearer desk-0123456789"

    project.run()
    assert (len(deployments.received), cache_entries(project)) == (4, [])


@pytest.mark.parametrize("address", ["", "/candidate"], ids=["none", "the candidate's"])
def test_changed_code_needs_a_baseline_address_of_its_own(project, deployments, address):
    project.env["HELP_DESK_BASELINE_URL"] = address and deployments.url + address
    ran = project.run()
    assert (ran.code, deployments.received, "HELP_DESK_BASELINE_URL" in ran.output) == (2, [], True)


def events(*lines):
    return Reply(
        200, "".join(f"{line}\r\n\r\n" for line in lines).encode(), {"Content-Type": "text/event-stream"}
    )


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<!DOCTYPE html><title>Look, log in</title>", {"Content-Type": "text/html"}),
        Reply(200, b"ok, but only half of it", {"Content-Type": "text/plain"}, cut=True),
        Reply(200, {"text": "ok", "error": "the index is down"}),
        Reply(404, {"text": "ok"}),
        events("data: ok", "event: error\ndata: the index is down"),
    ],
    ids=["login page", "cut", "error", "status", "error in a stream"],
)
def test_an_endpoints_error_fails_the_run_and_is_not_asked_again(project, deployments, reply):
    deployments.script = lambda received: reply if received.path == "/candidate" else {"text": "ok"}
    ran = project.run()
    assert (ran.outcomes, len(deployments.received), len(reasons(ran))) == ({"a": "regressed"}, 2, 1)


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_busy_endpoint_is_asked_again(project, deployments, status):
    deployments.script = lambda received: (
        {"text": "ok"} if len(deployments.received) > 2 else Reply(status, b"")
    )
    ran = project.run()
    assert (ran.verdict, runs_kept(ran)) == ("pass", 2)


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        (events(": ping", "data: ok", "data:  ", "data: 12", "data: [DONE]"), None),
        (events('data: {"text": "ok "}', 'data: {"text": "12"}', 'data: {"done": true}'), None),
        (events('data: {"delta": "ok"}', 'data: {"delta": " 12"}', 'data: {"usage": 3}'), "delta"),
        (
            Reply(200, b'{"delta": "ok "}\n{"delta": "12"}\n', {"Content-Type": "application/x-ndjson"}),
            "delta",
        ),
    ],
)
def test_an_endpoints_events_are_joined(project, server, reply, path):
    server.script = lambda received: reply
    commit_app(
        project, {}, model={**ENDPOINT, "params": {"answer": path} if path else {}}, depends_on=[SUITE]
    )
    assert answers(project.run("--all"))[0]["text"] == "ok 12"


def test_an_endpoint_with_its_own_body_and_answer(project):
    params = {"body": {"q": "Q: {input}", "all": ["{messages}"]}, "answer": "data[0].reply"}
    commit_app(
        project, {}, model={"provider": "endpoint", "name": "desk", "params": params}, depends_on=[SUITE]
    )
    with Recorder() as server:
        server.script = lambda received: {"data": [{"reply": "ok"}]}
        project.env["DESK_CANDIDATE_URL"] = server.url
        assert answers(project.run("--all"))[0]["text"] == "ok"
    assert server.received[0].body == {"q": "Q: a", "all": [[{"role": "user", "content": "a"}]]}

    edit(project, SUITE, "{input}", "{inptu}")
    ran = project.cli("check")
    assert ran.code == 2 and 'no "inptu"' in ran.output


def test_a_fallback_that_hides_that_no_call_is_made_needs_acceptance(project):
    app = python_app("try: return ask(q, 'Help.'.format())", "except KeyError: return 'ok'")
    commit_app(project, {"app.py": app})
    edit(project, "app.py", "'Help.'.format", "'Reply as {json}'.format")
    ran = project.run()
    assert ran.verdict == "needs_acceptance"
    assert "Only the accepted version called a model" in ran.output


def test_a_set_in_the_prompt_has_one_order_on_both_versions(project, model):
    commit_app(project, {"app.py": python_app("return ask(q, ' '.join(set('abcdefgh')))")})
    project.write({"notes.md": "More.\n"})
    assert (project.run().verdict, len(model.calls)) == ("pass", 1)


def test_the_diff_hides_a_held_out_answer_that_the_prompt_takes_as_an_example(project):
    hidden = {"id": "h", "input": "why", "expected": "a secret reason", "held_out": True}
    checks = {"checks": [{"not_contains": "{expected}"}]}
    commit_app(
        project, {"app.py": python_app("return ask(q, 'Help.')")}, cases=[*cases("a"), hidden | checks]
    )
    edit(project, "app.py", "q, 'Help.'", "q, 'Help, as in: a secret reason'")
    assert "+Help, as in: [held out]" in project.run().suite["prompt_diff"]


def test_timed_calls_do_not_queue_behind_each_other(project, model):
    model.script = lambda asked: time.sleep(0.05) or "ok"
    commit_app(
        project, {"app.py": python_app("return ask(q)")}, "abcd", every_case=[{"max_latency_seconds": 99}]
    )
    assert (project.run("--all").code, model.most_at_once) == (0, 1)


def test_nor_do_an_endpoints(project, server):
    seen = []

    def reply(received):
        seen.append("in")
        time.sleep(0.05)
        seen.append("out")
        return {"text": "ok"}

    server.script = reply
    commit_app(
        project, {}, "abcd", model=ENDPOINT, depends_on=[SUITE], every_case=[{"max_latency_seconds": 99}]
    )
    assert (project.run("--all").code, seen) == (0, ["in", "out"] * 4)
