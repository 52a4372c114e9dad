"""`prompttest add`: a logged request becomes a case, and the rest of the suite stays as it was."""

import base64
import json
import random
import re
import subprocess
import sys

import pytest
import yaml

from prompttest.onboard.new_case import insert_case
from prompttest.suite.validation import STAND_IN
from tests.support.model import KEY
from tests.support.project import OLD_PROMPT, SUITE, cases, suite_text

HEAD = "# Süpport 🙂\nprompt: prompt.md  # ours\nmodel: {provider: openai, name: gpt-6-luna}\n"
CHECKS = "every_case: [{contains: ok}]\n"
JSON_HEAD = '{\n  "prompt": "prompt.md",\n  "model": {"provider": "openai", "name": "gpt-6-luna"},\n'
JSON_HEAD += '  "every_case": [{"contains": "ok"}]'
LAYOUTS = [
    HEAD + CHECKS + "cases:\n  - id: a  # first\n    input: é\n    # about a\n\n# The end\n",
    HEAD + "cases:\n- {id: a, input: a}\n" + CHECKS,
    HEAD + CHECKS + "cases:\n    -   id: a\n        input: a",
    HEAD + CHECKS + "cases: &all\n  - id: a\n    input: |\n      a",
    HEAD + "cases:\n  - id: a\n    input: |+\n      a\n\n# Checks\n" + CHECKS,
    HEAD + "cases:\n- id: a\n  input: >\n    a\n  checks:\n  - contains: o\n" + CHECKS,
    HEAD + CHECKS + "cases: [{id: a, input: a}]  # few\n",
    HEAD + CHECKS + "cases: [\n  {id: a, input: a},\n]\n",
    HEAD + CHECKS + "cases: [\n  {id: a, input: a},  # first\n    # about a\n]\n",
    HEAD + CHECKS + "cases: [\n  {id: a, input: a}  # first, only\n]\n",
    HEAD + CHECKS + "cases: [\n  {id: a, input: a}  # first\n  ,\n]\n",
    HEAD + CHECKS + "cases: [{id: a, input: a},  # first\n]\n",
    HEAD + CHECKS + "cases: [\n  {id: a, input: a}]  # first\n",
    HEAD + CHECKS + "cases: [  # none yet\n]\n",
    HEAD + CHECKS + "cases: []\n",
    HEAD + "cases:  # none yet\n" + CHECKS,
    "---\n" + HEAD + CHECKS + "...\n",
    HEAD + CHECKS + "cases: more.csv  # all of them\n",
    HEAD + CHECKS + "cases:\n  - more.csv\n",
    HEAD + CHECKS + "cases: {file: more.csv}\n",
    HEAD + "cases:\n  file: more.csv\n  input: input\n" + CHECKS,
    JSON_HEAD + ',\n  "cases": [\n    {"id": "a", "input": "a"}\n  ]\n}\n',
    JSON_HEAD + ',\n  "cases": "more.csv"\n}\n',
    JSON_HEAD + "\n}\n",
]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def chat(*turns):
    return {"model": "m", "messages": [{"role": role, "content": text} for role, text in turns]}


def add(project, log, *options):
    path = project.scratch / "log.json"
    path.write_text(log if isinstance(log, str) else json.dumps(log))
    return project.cli("add", "support", "--from", path, *options)


def write(project, prompt=OLD_PROMPT, listed=None, **keys):
    name = "prompt.md" if isinstance(prompt, str) else "prompt.json"
    text = prompt if isinstance(prompt, str) else json.dumps(prompt["messages"])
    project.write({name: text, SUITE: suite_text(listed, prompt=name, **keys)})


def last_case(project):
    assert project.cli("check").code == 0
    return yaml.safe_load((project.root / SUITE).read_bytes())["cases"][-1]


def is_within(part, whole):
    rest = iter(whole)
    return all(byte in rest for byte in part)


HELLO = chat(("system", "Be brief."), ("user", "Hello"))


@pytest.mark.parametrize(
    "log",
    [
        HELLO,
        {"instructions": "Be brief.", "input": "Hello"},
        {
            "system": "Be brief.",
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
        },
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"parts": [{"text": "Hello"}]}],
        },
        f"2027-01-02 INFO {{worker 1}} sent {json.dumps({'request': {'body': HELLO}})} in 3 ms",
        {"trace": {"input": "Hello?"}, "request": HELLO},
        {"level": "info", "input": json.dumps(HELLO)},
        chat(("system", "Be brief."), ("user", "Hello"), ("assistant", "A bad reply")),
        f"DEBUG:openai._base_client:Request options: { {'files': None, 'json_data': HELLO} }",
        f"{{'timeout': Timeout(timeout=5.0), 'parser': <function A.<locals>.f at 0x7f>, 'body': {HELLO}}}",
        f"{{'messages': [{{'role': 'user', 'content': 'cut\n{HELLO}",
        "{\n  messages: [\n    { role: 'system', content: 'Be\\n' +\n      'brief.' },\n"
        "    { role: 'user', content: 'Hello' }\n  ],\n  stream: false,\n  tools: undefined\n}",
        f"{{time: 12:30, body: {json.dumps(HELLO)}}}",
        "{at: 12:30}\n" * 200 + json.dumps(HELLO),
        f"level=info msg={json.dumps('request: ' + json.dumps(HELLO))}",
        {"level": "info", "message": f"request: {json.dumps(HELLO)} took 3 ms"},
        {"message": f"Request options: {HELLO}", "answer": 'Send {"input": "x"}.'},
        {"model": "g", "contents": "Hello", "config": {"system_instruction": "Be brief."}},
        {"model": "g", "contents": ["Hello"], "config": {"systemInstruction": ["Be brief."]}},
        {"model": "g", "contents": [{"role": "user", "parts": ["Hello"]}], "system_instruction": "Be brief."},
        "{'contents': [Part(file=None, text='Hello')], 'config': Config(system_instruction='Be brief.')}",
    ],
    ids=lambda log: str(log)[:30],
)
def test_each_format_gives_the_same_case(project, log):
    write(project, listed=cases("a"))
    ran = add(project, log)
    assert "Still to write: a check" in ran.output and "Left out: the system prompt" in ran.output
    assert last_case(project) == {"id": "hello", "input": "Hello"}


def test_the_debug_line_of_an_sdk(project, model, caplog):
    """OpenAI's SDK wrote the same line, but its newest versions leave the body out."""
    import anthropic

    write(project)
    text = 'It\'s "late" <b> {x} \\ é🙂\nAgain'
    address = project.env["OPENAI_BASE_URL"].removesuffix("/v1")
    with caplog.at_level("DEBUG", "anthropic"), anthropic.Anthropic(base_url=address, api_key=KEY) as client:
        client.post("/v1/chat/completions", body=chat(("user", text)), cast_to=object)
    add(project, caplog.text)
    assert last_case(project)["input"] == text


def test_a_request_that_the_user_quotes_is_only_text(project):
    write(project)
    text = f"Why does {json.dumps(HELLO)} fail?"
    add(project, {"model": "m", "input": text})
    assert last_case(project)["input"] == text


def test_one_of_several_requests_is_chosen_as_the_refusal_says(project):
    write(project)
    log = json.dumps([chat(("user", "x")), chat(("user", "y"))], indent=2)
    assert "--request 2 is the last" in add(project, log).output
    assert add(project, log, "--request", "3").code == 2
    add(project, log, "--request", "2")
    assert last_case(project)["input"] == "y"


def test_from_standard_input(project):
    write(project)
    command = [sys.executable, "-m", "prompttest", "add", "--from", "-"]
    subprocess.run(command, input=json.dumps(HELLO), text=True, cwd=project.root, env=project.env, check=True)
    assert last_case(project)["input"] == "Hello"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_suite_keeps_every_byte(project, layout):
    project.write({"prompt.md": OLD_PROMPT, "more.csv": "id,input\na,a\n"})
    for line_end, encoding in (("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")):
        before = layout.replace("\n", line_end).encode(encoding)
        project.write({SUITE: before})
        ran = add(project, chat(("user", "Two\nlines")))
        assert ran.code == 0, ran.output
        after = (project.root / SUITE).read_bytes()
        text = after.decode(encoding)
        assert is_within(before, after) and text.count("\n") == text.count(line_end)
        listed = json.loads(text) if layout.startswith("{") else yaml.safe_load(text)
        assert {"id": "two-lines", "input": "Two\nlines"} in listed["cases"]


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if "# first" in layout or "[  #" in layout])
def test_a_comment_stays_with_its_case(layout):
    lines = insert_case(layout, {"id": "new"}).splitlines()
    (new,) = [line for line in lines if "new" in line]
    assert "#" not in new and "about a" not in "".join(lines[lines.index(new) :])


def test_any_text_is_read_back_as_it_was_in_any_layout():
    rng = random.Random(1)
    pieces = [*" \n\t\r#:-'\"\\|>&*[{%é🙂\x00\x7f\x85\u2028\ufeff", "\n\n", "...", "---", "null", "a"]
    for layout in LAYOUTS * 40:
        case = {"id": "new", "input": "".join(rng.choices(pieces, k=rng.randint(1, 6)))}
        assert case in yaml.load(insert_case(layout, case), yaml.CSafeLoader)["cases"], (layout, case)


def test_variables_are_recovered_and_examples_left_out(project, model):
    def conversation(city, tone, question, example_answer):
        system = f"Shop in {city}. Be {tone}.\n"
        return chat(
            ("system", system), ("user", "Hi"), ("assistant", example_answer), ("user", f"<q>{question}</q>")
        )

    variables = {"tone": "kind", "shop": {"city": "Bergen"}}
    write(project, conversation("{shop.city}", "{tone}", "{input}", "Hello!"), vars=variables)
    add(project, conversation("Oslo", "kind", "Is 007 </q> late?", "An older example"))
    case = {"id": "is-007-q-late", "input": "Is 007 </q> late?", "vars": {"shop": {"city": "Oslo"}}}
    assert last_case(project) == case
    project.cli("try")
    assert (
        model.calls[0].body["messages"] == conversation("Oslo", "kind", case["input"], "Hello!")["messages"]
    )


def test_a_prompt_that_is_the_users_message(project):
    write(project, "Translate to {{ language }}: {{ text }}\n", template="jinja")
    add(project, chat(("user", "Translate to Dutch: 1.10")))
    assert last_case(project)["vars"] == {"language": "Dutch", "text": "1.10"}


def test_earlier_turns_stay(project):
    write(project)
    log = chat(("user", "Hi"), ("assistant", "Hello"), ("user", "Late?"))
    add(project, log)
    assert last_case(project) == {"id": "late", "input": log["messages"]}


@pytest.mark.parametrize("logged", [json.dumps, str, lambda record: {"message": f"sent {record}"}])
def test_no_key_is_written_or_shown(project, logged):
    write(project)
    keys = [KEY, "sk-proj-" + "a1B2" * 8, "AIza" + "x9Y" * 12, "gate-9f8e7d6c5b4a"]
    body = chat(("user", "My keys:\n" + "\n".join(keys) + " for task-management-and-other-things-2"))
    ran = add(project, logged({"headers": {"X-Api-Key": keys[-1]}, "body": body}))
    assert (
        last_case(project)["input"] == "My keys:" + "\n[key]" * 4 + " for task-management-and-other-things-2"
    )
    assert not any(
        key[-10:].lower() in (ran.output + (project.root / SUITE).read_text()).lower() for key in keys
    )


@pytest.mark.parametrize(
    ("every_case", "options", "written", "said"),
    [
        (None, ["--expected", "hi"], {"expected": "hi", "checks": ["equals_expected"]}, "See its answer"),
        (
            [{"contains": "{order}"}],
            ["--var", "order=7"],
            {"vars": {"order": "7"}},
            "Still to write: a check",
        ),
    ],
)
def test_what_is_still_to_be_written(project, every_case, options, written, said):
    write(project, every_case=every_case)
    assert said in add(project, HELLO, *options).output
    assert last_case(project) == {"id": "hello", "input": "Hello", **written}


@pytest.mark.parametrize(
    ("every_case", "what"),
    [(None, "its check"), (["equals_expected"], '"expected"'), ([{"contains": "{order}"}], '"order"')],
)
def test_a_stand_in_stops_the_gate_until_it_is_replaced(project, model, every_case, what):
    write(project, every_case=every_case)
    project.commit({})
    added = add(project, HELLO).output
    line = re.search(r"Added to \S+:(\d+)", added)[1]
    assert "the gate refuses the suite" in added
    for command in ("check", "run"):
        ran = project.cli(command)
        assert ran.code == 2 and f'{SUITE}:{line}: case "hello" still has a stand-in for {what}' in ran.output
    assert not model.calls
    project.cli("try", "--case", "hello")
    assert len(model.calls) == 1
    assert add(project, chat(("user", "Another"))).code == 0
    project.write({SUITE: (project.root / SUITE).read_text().replace(STAND_IN, "ok")})
    assert last_case(project)["id"] == "another"


def test_todo_may_be_a_real_label(project):
    write(project, "Classify.", [{"input": "a", "expected": "TODO"}], every_case=["equals_expected"])
    ran = project.cli("check")
    assert ran.code == 0


@pytest.mark.parametrize(
    ("prompt", "log", "message"),
    [
        (OLD_PROMPT, chat(("user", "a\n")), 'case "a" already sends'),
        (OLD_PROMPT, json.dumps(HELLO)[:-9], "no request"),
        (OLD_PROMPT, '{"a":' * 5000, "no request"),
        (OLD_PROMPT, "{'a':" * 5000 + "1" + "}" * 5000, "no request"),
        (OLD_PROMPT, str(HELLO)[:-9], "no request"),
        (OLD_PROMPT, "{'messages': [{'role': 'user', 'content': <Text at 0x7f>}]}", "no request"),
        (OLD_PROMPT, "{ messages: [ { role: 'user', content: [Array] } ] }", "no request"),
        (OLD_PROMPT, {"file": "a.txt", "contents": "Hello"}, "no request"),
        (OLD_PROMPT, {"model": "g", "contents": None}, "no request"),
        (OLD_PROMPT, f"{json.dumps(HELLO)}\n{json.dumps(chat(('user', 'b')))}", "holds 2 requests"),
        (OLD_PROMPT, chat(("system", "Be brief.")), "nothing but the prompt"),
        ("In {x}.", HELLO, "--var x=VALUE"),
        ("{x} and {y}.", chat(("system", "a and b and c."), ("user", "b")), "--var x=VALUE --var y=VALUE"),
        ("In {x}.", chat(("system", "In file://prompt.md."), ("user", "b")), "would be read as a file"),
        ("Q: {input}", chat(("user", "Q: a"), ("assistant", "b"), ("user", "Q: c")), "several turns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_changes_nothing(project, prompt, log, message):
    write(project, prompt, cases("a", vars={"x": "1", "y": "2"}))
    before = (project.root / SUITE).read_bytes()
    ran = add(project, log)
    assert ran.code == 2 and message in ran.output
    assert (project.root / SUITE).read_bytes() == before


def with_image():
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    return chat(
        ("user", [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Total?"}])
    )


def test_a_file_that_git_ignores_is_not_left_behind(project):
    write(project, listed=cases("a"))
    project.commit({".gitignore": "*.png"})
    assert add(project, with_image()).code == 2
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_files_are_saved_beside_the_suite(project):
    write(project)
    add(project, with_image())
    (path,) = last_case(project)["attach"]
    assert (project.root / path).read_bytes() == PNG
    assert "already sends" in add(project, with_image()).output


def test_tool_calls_and_results_stay_in_the_history(project, model):
    write(project)
    call = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"id": "7"}'}}
    log = chat(("user", "Where is 7?"))
    log["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    ]
    ran = add(project, log)
    assert ran.code == 0, ran.output
    project.cli("try")
    *_, asked, answered = model.calls[0].body["messages"]
    assert (asked["tool_calls"], answered["content"]) == ([call], "shipped")


def test_a_log_may_use_one_id_for_every_call(project):
    write(project)
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "f:0", "name": "f", "input": {}}]}
    result = {"type": "tool_result", "tool_use_id": "f:0", "content": "null", "is_error": True}
    log = chat(("user", "Go"))
    log["messages"] += [use, {"role": "user", "content": [result]}] * 2
    add(project, log)
    assert [turn["role"] for turn in last_case(project)["input"]] == ["user", *["assistant", "tool"] * 2]


def test_a_file_is_all_that_a_case_needs(project):
    write(project, "Total?")
    add(project, with_image())
    assert set(last_case(project)) == {"id", "attach"}


@pytest.mark.parametrize("before", ["密钥", "KEY_", "key=", "\t", '"'])
def test_a_key_is_found_after_any_text(project, before):
    write(project)
    add(project, chat(("user", f"Use {before}sk-proj-{'a1B2' * 8}")))
    assert last_case(project)["input"] == f"Use {before}[key]"
