"""Blame and coverage through the recorder."""

import json
import sys

import pytest
import yaml

from prompttest.apps.recorder.forwarding import rewritten
from prompttest.apps.recorder.proxy import Incoming
from prompttest.models.calls import MissingAnswerError
from tests.apps.applications import ASK, PYTHON, command, commit_app, edit, needs_node, python_app
from tests.support.model import completion
from tests.support.project import JUDGE, MODEL, SUITE, cases, suite_text

pytest_plugins = ["tests.support.github_site"]

RULE = {"runs": 2, "follow_up": 0}
IDS = ("refund", "delivery")
PROMPTS = """LIMIT = 50
RULES = (
    "You help customers. "
    "Be brief.\\n"
    "Always name the order "
    "that is meant.\\n"
    "Use the customer's language.\\n"
)
"""
APP = python_app(
    'system = RULES + f"""',
    "return ask(q, system)",
    top="from prompts import LIMIT, RULES",
).replace('f"""', 'f"""The topic is {q}, so be kind.\nUse at most {LIMIT} words.\nSign as Pans."""')
# Each has its file, the old and the new text, the words that the model needs, and a text on its line.
EDITS = {
    "joined literals": ("prompts.py", "that is meant", "if you like", "order that is meant", "if you like"),
    "removal": ("prompts.py", '    "Be brief.\\n"\n', "", "Be brief.", "Always name"),
    "f-string": ("app.py", "so be kind", "so be firm", "is refund, so be kind", "be firm"),
    "value": ("prompts.py", "LIMIT = 50", "LIMIT = 5", "most 50 words", "LIMIT ="),
    "addition": ("app.py", "Sign as Pans.", "Sign as Pans.\nMake a joke.", None, "a joke"),
}


def needs(words):
    def script(asked):
        is_fine = words in asked.system if words else "joke" not in asked.system
        return "ok" if is_fine or asked.input != "refund" else "wrong"

    return script


def place(project, path, text):
    lines = (project.root / path).read_text().split("\n")
    return path, next(number for number, line in enumerate(lines, 1) if text in line)


def causes(ran):
    return [(cause["path"], cause["line"]) for cause in ran.suite["causes"]]


def commit_and_edit(project, **keys):
    commit_app(project, {"prompts.py": PROMPTS, "app.py": APP}, IDS, **{"pass_rule": RULE, **keys})
    for path, old, new, *_ in EDITS.values():
        edit(project, path, old, new)


@pytest.mark.parametrize("harmful", EDITS)
def test_the_harmful_one_of_five_edits_in_two_files_is_named(project, model, harmful):
    path, _, _, words, on_line = EDITS[harmful]
    model.script = needs(words)
    commit_and_edit(project)
    ran = project.run()
    assert causes(ran) == [place(project, path, on_line)], ran.output
    assert ran.suite["causes"][0]["cases"] == ["refund"]
    assert ran.suite["divergence"] is None


def test_the_comment_and_the_annotation_name_the_line(site):
    site.model.script = needs("Be brief.")
    suite = suite_text(cases(*IDS), prompt=None, model=PYTHON, pass_rule=RULE)
    site.push({SUITE: suite, "prompts.py": PROMPTS, "app.py": APP})
    pull = site.open({"prompts.py": PROMPTS.replace("brief", "long"), "app.py": APP.replace("kind", "firm")})
    (annotation,) = pull.run(inputs={"allow-code": "true"}).commands
    assert annotation.startswith("::error file=prompts.py,line=4,")
    assert "`prompts.py:4`" in pull.comment


@pytest.mark.parametrize("as_application", [False, True])
def test_the_fall_of_a_score_is_blamed(project, model, as_application):
    def script(asked):
        if asked.model != JUDGE["name"]:
            return "good" if "Be brief" in asked.system else "poor"
        is_good = json.loads(asked.input)["answer"] == "good"
        return json.dumps({"reason": "So.", "score": 3 + is_good + asked.repeat % 2})

    model.script = script
    scores = {"helpful": {"judge": "How helpful is it?", "scale": [1, 5]}}
    keys = {} if as_application else {"prompt": "prompts.py:RULES", "model": MODEL}
    commit_and_edit(project, pass_rule=None, every_case=None, judge=JUDGE, scores=scores, **keys)
    ran = project.run()
    assert [cause["removed"] for cause in ran.suite["causes"]] == ["Be brief."], ran.output
    assert "lowered the score helpful" in ran.output


def test_an_unrelated_push_pays_for_no_blame_again(project, model):
    model.script = needs("Be brief.")
    commit_and_edit(project)
    first, paid = project.run(), len(model.calls)
    project.write({"notes.md": "Be brief.\n"})
    assert project.run().suite["causes"] == first.suite["causes"] != []
    assert len(model.calls) == paid


def test_a_held_out_case_is_blamed_without_its_text(project, model):
    model.script = lambda asked: "wrong" if "is my secret, so be firm" in asked.system else "ok"
    commit_and_edit(project, cases=[*cases(*IDS), {"id": "h", "input": "my secret", "held_out": True}])
    ran = project.run("--held-out")
    assert causes(ran) == [place(project, "app.py", "be firm")], ran.output
    assert "secret" not in ran.output + json.dumps(ran.result)


NODE_PROMPTS = """export const rules = (topic) => `You help customers.
Questions about ${topic} get a number.
Be brief.`;
"""
NODE_APP = """import { readFileSync } from "node:fs";
import { rules } from "./prompts.mjs";
const q = JSON.parse(readFileSync(0, "utf8")).messages.at(-1).content;
const system = [rules(q), 'Don\\'t guess. ' +
  'Sign as Pans.', `It is ${Date.now()} now, so hurry.`].join("\\n");
const messages = [{ role: "system", content: system }, { role: "user", content: q }];
const body = JSON.stringify({ model: "gpt-6-luna", messages });
const sent = { method: "POST", headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` }, body };
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, sent);
console.log((await reply.json()).choices[0].message.content);
"""


@needs_node
def test_a_node_command_is_blamed_in_its_template_literal(project, model):
    model.script = needs("refund get a number")
    files = {"prompts.mjs": NODE_PROMPTS, "app.mjs": NODE_APP}
    commit_app(project, files, IDS, pass_rule=RULE, **command("node app.mjs"))
    edit(project, "prompts.mjs", "get a number", "get a reply")
    edit(project, "prompts.mjs", "You help", "You assist")
    edit(project, "app.mjs", "t guess", "t ever guess")
    edit(project, "app.mjs", "so hurry", "so relax")
    ran = project.run()
    assert causes(ran) == [("prompts.mjs", 2)], ran.output
    assert ran.suite["causes"][0]["added"] == "Questions about {input} get a reply."


TESTS = """import pytest
from app import answer
@pytest.mark.parametrize("topic", ["refund", "delivery"])
def test_answer(topic):
    assert answer({"messages": [{"content": topic}]}) == "ok"
"""


def commit_tests(project, files):
    tests = {"command": f"{sys.executable} -m pytest evals -q", "files": ["evals/"]}
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    suite = yaml.safe_dump({"tests": tests, "pass_rule": RULE})
    project.commit({SUITE: suite, "evals/test_app.py": TESTS, **files})


def test_a_pytest_suite_is_blamed(project, model):
    model.script = needs("is refund, so be kind")
    commit_tests(project, {"prompts.py": PROMPTS, "app.py": APP})
    for path, old, new, *_ in list(EDITS.values())[:4]:
        edit(project, path, old, new)
    ran = project.run()
    assert causes(ran) == [place(project, "app.py", "be firm")], ran.output


RETRIEVAL = python_app(
    "chunks = [DOCS[start : start + SIZE] for start in range(0, len(DOCS), SIZE)]",
    "passage = next(chunk for chunk in chunks if q in chunk)",
    'return ask(q, f"Answer from this passage.\\n{passage}")',
    top='SIZE = 60\nDOCS = "A refund is paid to your card. It takes fourteen days to pay.'
    'Each delivery is free of charge. It comes within a week."',
)


@pytest.mark.parametrize(("also_edited", "options"), [(False, []), (False, ["--no-blame"]), (True, [])])
def test_worse_chunking_shows_the_passages_and_blames_no_text(project, model, also_edited, options):
    model.script = needs("fourteen days")
    commit_app(project, {"app.py": RETRIEVAL}, IDS, pass_rule=RULE)
    edit(project, "app.py", "SIZE = 60", "SIZE = 38")
    if also_edited:
        edit(project, "app.py", "Answer from this", "Answer only from this")
    ran = project.run(*options)
    assert (causes(ran), ran.suite["divergence"]["case"]) == ([], "refund"), ran.output
    changed = [line for line in ran.suite["divergence"]["diff"].split("\n") if line[0] != " "]
    assert changed == ["- It takes fourteen days to pay", "+ It take"]
    assert "- It takes fourteen days" in ran.output


AGENT = f"""{ASK}
ID = {{"type": "string", "description": "The order's number. It has six digits."}}
TOOL = {{"name": "status", "description": "Looks an order up.", "parameters": {{"properties": {{"id": ID}}}}}}
def step(messages):
    tools = [{{"type": "function", "function": TOOL}}]
    body = {{"model": "gpt-6-luna", "messages": messages, "tools": tools}}
    return json.loads(post("/chat/completions", body))["choices"][0]["message"]
def answer(request):
    messages = [{{"role": "system", "content": "You track orders."}}, *request["messages"]]
    turn = step(messages)
    result = {{"role": "tool", "tool_call_id": "c1", "content": "shipped"}}
    return step([*messages, turn, result])["content"].lower()
"""


def track(asked):
    if asked.body["messages"][-1]["role"] == "user":
        call = {"id": "c1", "type": "function", "function": {"name": "status", "arguments": "{}"}}
        return completion(None, finish_reason="tool_calls", tool_calls=[call])
    return "OK" if asked.input == "shipped" and "six digits" in json.dumps(asked.body) else "sorry"


@pytest.mark.parametrize(
    ("old", "new", "kind", "diff"),
    [
        ('"shipped"', '"KeyError"', "tool_result", "  Result of status({}):\n- shipped\n+ KeyError"),
        (".lower()", ".title()", "answer", "- ok\n+ Ok"),
    ],
)
def test_a_tools_result_or_later_code_is_shown_beside_a_harmless_edit(project, model, old, new, kind, diff):
    model.script = track
    commit_app(project, {"app.py": AGENT}, IDS[:1], pass_rule=RULE, every_case=[{"regex": "ok"}])
    edit(project, "app.py", old, new)
    edit(project, "app.py", "You track orders.", "You track orders. Be kind.")
    ran = project.run()
    assert causes(ran) == []
    assert ran.suite["divergence"] == {"case": "refund", "kind": kind, "diff": diff}, ran.output


def test_a_parameters_description_is_blamed(project, model):
    model.script = track
    commit_app(project, {"app.py": AGENT}, IDS[:1], pass_rule=RULE)
    edit(project, "app.py", " It has six digits.", "")
    edit(project, "app.py", "Looks an order up.", "Looks one order up.")
    assert causes(project.run()) == [place(project, "app.py", "The order's number")]


def instructions(ran):
    return [(each["path"], each["line"], each["text"], each["covered"]) for each in ran.suite["instructions"]]


def test_coverage_of_an_application_names_each_instruction_where_it_stands(project, model):
    model.script = needs("name the order")
    commit_app(project, {"prompts.py": PROMPTS, "app.py": APP, "README.md": "Be brief.\n"}, IDS)
    ran = project.run(command="coverage")
    _, line = place(project, "app.py", "The topic")
    assert instructions(ran) == [
        ("app.py", line, "The topic is {input}, so be kind.", False),
        ("app.py", line + 1, "Use at most 50 words.", False),
        ("app.py", line + 2, "Sign as Pans.", False),
        ("prompts.py", 3, "You help customers.", False),
        ("prompts.py", 4, "Be brief.", False),
        ("prompts.py", 5, "Always name the order that is meant.", True),
        ("prompts.py", 7, "Use the customer's language.", False),
    ], ran.output


def test_coverage_of_a_pytest_suite_drops_an_emptied_message(project, model):
    model.script = needs("Name the order")
    commit_tests(project, {"app.py": python_app('return ask(q, "Name the order.")')})
    ran = project.run(command="coverage")
    assert instructions(ran) == [(*place(project, "app.py", "Name the"), "Name the order.", True)], ran.output
    assert all(message["content"] for call in model.calls for message in call.body["messages"])


@pytest.mark.parametrize(
    ("line", "target", "message"),
    [
        ("return 'ok'", {}, "the recorder saw no call"),
        ("return ask(q, 'xyzzy'[::-1])", {}, "finds no instruction"),
        ("return 'ok'", {"model": {"provider": "endpoint", "name": "bot"}}, "it calls its model unseen"),
    ],
)
def test_coverage_without_instructions_is_an_error(project, model, line, target, message):
    commit_app(project, {"app.py": python_app(line)}, IDS, depends_on=["app.py"], **target)
    ran = project.run(command="coverage")
    assert (ran.code, message in ran.output) == (2, True), ran.output


def incoming(body, key="key"):
    return Incoming(None, "POST", "/", {"authorization": key}, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ({"instructions": "Be brief.", "input": "Be brief. Hi"}, {"input": " Hi"}),
        ({"system": [{"text": "Be brief."}, {"text": "Help."}]}, {"system": [{"text": "Help."}]}),
        (
            {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "stop": "Be brief."},
            {"stop": "Be brief."},
        ),
    ],
)
def test_a_rewrite_changes_only_texts_and_leaves_none_empty(body, left):
    rewrite = ((r"Be brief\.", ""),)
    assert json.loads(rewritten(incoming(body), rewrite).body) == left
    with pytest.raises(MissingAnswerError, match="signed for AWS"):
        rewritten(incoming(body, "AWS4-HMAC-SHA256 Credential=a"), rewrite)
