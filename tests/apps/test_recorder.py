"""The recorder: whose call is whose, what is paid for, where keys go, and what is never scored."""

import json
import shutil
import time

import pytest
from prompttest.apps.recorder.addresses import Upstream, find_upstreams

from tests.apps.applications import BARE, JAVASCRIPT, PYTHON, commit_app, edit, python_app
from tests.support.model import KEY, FakeModel, completion, error
from tests.support.project import JUDGE, Project, cases
from tests.support.providers import answers, cache_entries, runs_kept
from tests.support.providers_fake import FakeProviders

pytestmark = pytest.mark.usefixtures("no_waiting")
SWALLOWING = python_app("try: return ask(q)", "except Exception: return 'ok, please try later'")
WORKER = """
import queue, threading
jobs, workers = queue.Queue(), set()
def work():
    for q, out in iter(jobs.get, None): out.put(ask(q))
def start():
    if not workers: workers.add(threading.Thread(target=work, daemon=True).start())
"""
THROUGH_WORKER = ("start(); out = queue.Queue(); jobs.put((q, out))", "return out.get()")
NODE = """
export async function answer({ messages }) {
  const body = JSON.stringify({ model: "gpt-6-luna", messages });
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
  return (await reply.json()).choices[0].message.content;
}
"""


def tokens_name_the_case(asked):
    reply = completion(f"ok {asked.input}")
    reply.body["usage"]["prompt_tokens"] = int(asked.input)
    time.sleep(0.02)
    return reply


def assert_each_call_is_under_its_run(project, fake, files, count, **keys):
    fake.script = tokens_name_the_case
    commit_app(project, files, [str(n) for n in range(1, count + 1)], **keys)
    ran = project.run("--all")
    seen = [(answer["text"], answer["input_tokens"]) for answer in answers(ran)]
    assert (seen, len(fake.calls)) == ([(f"ok {n}", n) for n in range(1, count + 1)], count)


@pytest.mark.parametrize(
    "lines",
    [
        ["return pool.submit(ask, q).result()"],
        [
            "out = []; t = threading.Thread(target=lambda: out.append(ask(q)))",
            "t.start(); t.join()",
            "return out[0]",
        ],
        ["return asyncio.to_thread(ask, q)"],
    ],
    ids=["pool", "thread", "asyncio"],
)
def test_64_runs_share_one_process(project, model, lines):
    top = "import asyncio, threading, concurrent.futures as f\npool = f.ThreadPoolExecutor(16)\n"
    top += f"open({str(project.scratch / 'loads')!r}, 'a').write('x')"
    assert_each_call_is_under_its_run(project, model, {"app.py": python_app(*lines, top=top)}, 64)
    assert (project.scratch / "loads").read_text() == "x"


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_64_runs_in_node(project, model):
    assert_each_call_is_under_its_run(
        project, model, {"app.mjs": NODE}, 64, model=JAVASCRIPT, depends_on=["app.mjs"]
    )


CALLBACK_QUEUE = """
const waiting = [];
let busy = 0;
function next() {
  if (busy === 2 || !waiting.length) return;
  busy++;
  const [request, done] = waiting.shift();
  ask(request).then((text) => { busy--; setTimeout(() => done(text), 200); next(); });
}
export const answer = (request) => new Promise((done) => { waiting.push([request, done]); next(); });
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_a_queue_that_makes_calls_in_another_runs_name(project, model):
    model.script = tokens_name_the_case
    source = NODE.replace("export async function answer", "async function ask") + CALLBACK_QUEUE
    commit_app(project, {"app.mjs": source}, "12345", model=JAVASCRIPT, depends_on=["app.mjs"])
    assert [answer["input_tokens"] for answer in answers(project.run("--all"))] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "source",
    [
        python_app(*THROUGH_WORKER, top=WORKER + "start()"),
        python_app(*THROUGH_WORKER, top=WORKER),
        python_app(
            "history[:] = [q]", "time.sleep(0.05)", "return ask(history[0])", top="import time\nhistory = []"
        ),
        python_app(
            "db.execute('select 1')", "return ask(q)", top="import sqlite3\ndb = sqlite3.connect(':memory:')"
        ),
    ],
    ids=["a worker from the import", "a worker from the first run", "state", "tied to its thread"],
)
def test_runs_that_cannot_share_a_process_get_their_own(project, model, source):
    assert_each_call_is_under_its_run(project, model, {"app.py": source}, 3)


def test_a_refactoring_is_paid_for_once_and_each_run_and_retry_has_its_own_answer(project, model):
    verdict = '{"verdict": "pass", "reason": "fine"}'
    model.script = lambda asked: verdict if asked.model == JUDGE["name"] else f"ok{asked.number}"
    keys = {"pass_rule": {**BARE, "runs": 3}, "judge": JUDGE, "every_case": [{"judge": "It is fine."}]}
    commit_app(project, {"app.py": python_app("return ask(q) + ' ' + ask(q)")}, **keys)
    edit(project, "app.py", "def answer", "# Tidier.\ndef answer")
    ran = project.run()
    texts = [[answer["text"] for answer in answers(ran, side)] for side in ("baseline", "candidate")]
    assert texts[0] == texts[1] and len(set(" ".join(texts[0]).split())) == 6
    assert (ran.verdict, ran.suite["prompt_diff"], len(model.calls)) == ("pass", "", 6 + 3)

    edit(project, "app.py", "Tidier", "Tidier still")
    assert (project.run().verdict, len(model.calls)) == ("pass", 9)


@pytest.mark.parametrize(
    "reply", [error(500), error(401), error(400), ""], ids=["outage", "key", "rejected", "empty"]
)
def test_a_fallback_text_is_not_an_answer(project, model, reply):
    model.script = lambda asked: reply
    commit_app(project, {"app.py": SWALLOWING})
    edit(project, "app.py", "Help.", "Assist.")
    assert (project.run().code, cache_entries(project)) == (3, [])


def test_a_request_refused_for_its_length_fails_the_run(project, model):
    model.script = lambda asked: error(400, "prompt is too long") if "Assist" in asked.system else "ok"
    commit_app(project, {"app.py": SWALLOWING})
    edit(project, "app.py", "Help.", "Assist.")
    assert project.run().outcomes == {"a": "regressed"}


def test_an_application_that_stops_waiting_is_run_again(project, model):
    model.script = lambda asked: time.sleep(0.6) or "ok"
    commit_app(project, {"app.py": SWALLOWING.replace("ask(q)", "ask(q, timeout=0.3)")})
    assert ([answer["text"] for answer in answers(project.run("--all"))], len(model.calls)) == (["ok"], 1)


def test_max_calls_bounds_an_application_in_a_loop(project, model):
    commit_app(project, {"app.py": python_app("while True:", "    try: ask(q)", "    except OSError: pass")})
    ran = project.run("--all", "--max-calls", 7)
    assert (ran.code, len(model.calls), "max-calls" in ran.findings[0]) == (3, 7, True)


@pytest.mark.parametrize("override", [False, True])
def test_the_address_and_the_key_in_a_dotenv_file_are_used(project, model, override):
    if not override:
        del project.env["OPENAI_BASE_URL"], project.env["OPENAI_API_KEY"]
    with FakeModel() as other:
        loading = f"import dotenv\ndotenv.load_dotenv(override={override})\n"
        commit_app(project, {"app.py": loading + python_app("return ask(q)")})
        project.write({".env": f"export OPENAI_BASE_URL='{other.url}/v1'\nOPENAI_API_KEY=other-0123456789\n"})
        edit(project, "app.py", "Help.", "Assist.")
        ran = project.run()
    assert [asked.headers["authorization"] for asked in other.calls] == ["Bearer other-0123456789"] * 2
    assert (ran.verdict, model.calls, "+Assist." in ran.suite["prompt_diff"]) == ("pass", [], True)


def test_a_version_that_lost_its_key_does_not_live_on_the_others_answers(project, model):
    model.script = lambda asked: "ok" if KEY in asked.headers["authorization"] else error(401)
    commit_app(project, {"app.py": SWALLOWING})
    project.run("--all")
    edit(project, "app.py", 'os.environ["OPENAI_API_KEY"]', '""')
    assert project.run().code == 3


@pytest.mark.parametrize("record", [True, False])
def test_calls_that_do_not_pass_the_recorder_still_count(project, model, record):
    address = repr(f"{model.url}/v1") if record else 'os.environ["OPENAI_BASE_URL"]'
    source = python_app("return ask(q)").replace('os.environ["OPENAI_BASE_URL"]', address)
    commit_app(project, {"app.py": source}, model={**PYTHON, "record": record})
    ran = project.run("--all")
    assert (ran.verdict, answers(ran)[0]["input_tokens"], "saw no call" in ran.output) == (
        "pass",
        None,
        record,
    )


def test_the_recorder_serves_only_the_addresses_that_it_gave_out(project, model):
    lines = ["global URL; parts = URL.split('/'); parts[3] = 'wrong'; URL = '/'.join(parts)"]
    commit_app(project, {"app.py": python_app(*lines, "return ask(q)")})
    ran = project.run("--all")
    assert (runs_kept(ran), model.calls, "404" in ran.findings[0]) == (0, [], True)


def test_the_diff_is_not_drowned_by_retrieval_and_has_no_held_out_text_or_key(project, model):
    source = python_app("return ask(q, f'Key {KEY}\\nBe brief.\\nFound {len(q)} in index one\\nAsked: {q}')")
    hidden = {"id": "h", "input": "a held-out question", "held_out": True}
    commit_app(project, {"app.py": source}, cases=[*cases("four", "fives", "sixsix"), hidden])
    edit(project, "app.py", "Be brief.", "Be kind.")
    edit(project, "app.py", "index one", "index two")
    edit(project, "app.py", 'name="gpt-6-luna"', 'name="gpt-6.2-sol"')
    ran = project.run()
    assert ran.suite["prompt_diff"].split("\n")[1:] == [
        *("-[model] gpt-6-luna", "+[model] gpt-6.2-sol", " [system]", " Key [key]"),
        *("-Be brief.", "+Be kind.", " Asked: {input}", " [user]"),
    ]
    assert (ran.verdict, "in 3 cases" in ran.output) == ("pass", True)


STREAMS = {
    "chat": ("OPENAI_BASE_URL", "/chat/completions", {"messages": [{"role": "user", "content": "a"}]}),
    "responses": ("OPENAI_BASE_URL", "/responses", {"input": [{"role": "user", "content": "a"}]}),
    "gemini": (
        "GEMINI_BASE_URL",
        "/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
        {"contents": [{"role": "user", "parts": [{"text": "a"}]}]},
    ),
}


@pytest.mark.parametrize("api", STREAMS)
def test_a_stream_is_the_same_from_the_cache(tmp_path, api):
    variable, path, body = STREAMS[api]
    body = {**body, "model": "m", "stream": True}
    source = python_app(f"return post({path!r}, {body!r})").replace("OPENAI_BASE_URL", variable)
    with FakeProviders() as fake:
        project = Project(tmp_path, fake.env)
        commit_app(project, {"app.py": source})
        live, cached = (answers(project.run("--all"))[0] for _ in range(2))
    assert "data: {" in live["text"] and live["input_tokens"]
    assert (cached["text"], cached["cached"], len(fake.conversations)) == (live["text"], True, 1)


@pytest.mark.parametrize("status", [200, 503])
def test_other_routes_pass_through(project, model, status):
    chat = model.respond
    model.respond = lambda got: error(status, json.dumps(got.body)) if "embed" in got.path else chat(got)
    lines = ("try: found = post('/embeddings', {'input': q})", "except OSError: found = ''")
    commit_app(project, {"app.py": python_app(*lines, "return ask(q) + found")})
    ran = project.run("--all")
    if status == 200:
        assert (ran.verdict, "input" in answers(ran)[0]["text"]) == ("pass", True)
    else:
        assert (ran.code, "/v1/embeddings: HTTP 503" in ran.findings[0]) == (3, True)


def test_a_loop_on_another_route_ends_with_the_timeout(project, model):
    model.respond = lambda received: time.sleep(0.1) or error(200)
    commit_app(project, {"app.py": python_app("while True: post('/embeddings', {})")})
    assert "did not return" in project.run("--all", "--timeout-seconds", 0.3).findings[0]


A, B = {"OPENAI_BASE_URL": "http://a.invalid/v1"}, {"OPENAI_BASE_URL": "http://b.invalid/v1"}


@pytest.mark.parametrize(
    ("env", "own", "others", "words", "address"),
    [
        ({}, [], [], set(), "https://api.openai.com/v1"),
        ({"OPENAI_BASE_URL": ""}, [], [], set(), "https://api.openai.com/v1"),
        (A, [B], [], set(), "http://a.invalid/v1"),
        ({}, [B], [], {"OPENAI_BASE_URL"}, "http://b.invalid/v1"),
        ({}, [A], [B], set(), None),
        ({}, [], [B], set(), None),
        ({}, [{"OPENAI_BASE_URL": "${GATEWAY}/v1"}], [], set(), None),
        ({"OPENAI_API_BASE": "http://a.invalid/v1"}, [], [], set(), None),
        ({}, [], [], {"OPENAI_BASE_URL"}, None),
    ],
)
def test_an_address_that_is_in_doubt_is_left_alone(env, own, others, words, address):
    upstream = find_upstreams(env, own, others, words).get("OPENAI_BASE_URL")
    assert (upstream and upstream.address) == address


@pytest.mark.parametrize("key", ["", "ollama", "sk-or-v1-0123456789", "gsk_0123456789", "sk-proj-0123456789"])
def test_only_the_vendors_own_keys_may_go_to_its_default_address(key):
    assert find_upstreams({}, [], [], set())["OPENAI_BASE_URL"].may_receive(key) == ("proj" in key)
    assert Upstream("OPENAI_BASE_URL", "http://a.invalid/v1").may_receive(key)
