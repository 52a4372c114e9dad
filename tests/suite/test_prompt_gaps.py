"""What a prompt's file leaves to the application, the suite must fill in."""

import json

import pytest

import prompttest
from tests.support.project import MODEL, SUITE, cases, suite_text

LOOK = {"name": "look", "description": "Looks it up.", "parameters": {"type": "object"}}
CHAT = {**MODEL, "api": "chat"}
WITH_TOOL = {"model": CHAT, "tools": [LOOK]}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "object"}}}


def dotprompt(header):
    front_matter = f"model: openai/gpt-6-luna\nconfig: {{seed: 7}}\n{header}"
    return "p.prompt", f'---\n{front_matter}\n---\n{{{{role "system"}}}}Help.'


def prompty(model="id: gpt-6-luna", options="", more=""):
    front_matter = f"model: {{{model}, provider: openai,\n  options: {{seed: 7, {options}}}}}\n{more}"
    return "p.prompty", f"---\n{front_matter}\n---\nsystem:\nHelp{{% if tone %}} {{{{tone}}}}{{% endif %}}."


def files(file, **keys):
    path, text = file
    keys = {"model": None, "pass_rule": {"runs": 1, "required": 1}, **keys}
    return {path: text, SUITE: suite_text(cases("a"), prompt=path, **keys)}


def params(**given):
    return {"model": {**MODEL, "params": given}}


# A file, its refusal, what the suite adds, a text of the request that comes of it, and an edit of the gap.
GAPS = [
    (
        dotprompt("tools: [shop/look]"),
        "p.prompt:4: your application offers",
        WITH_TOOL,
        "Looks it",
        "shop/look",
    ),
    (dotprompt("toolDefs: [{name: look, description: Old}]"), '"look"', WITH_TOOL, "Looks it", "Old"),
    (dotprompt("toolChoice: required"), "toolChoice", params(tool_choice="required"), "required", "required"),
    (
        dotprompt("output: {schema: OldReply}"),
        "defined in code",
        params(response_format=SCHEMA),
        "json_schema",
        "Old",
    ),
    (dotprompt("output: {format: jsonl}"), '"jsonl"', params(response_format=SCHEMA), "json_schema", "jsonl"),
    (prompty("id: '${env:OLD_NAME:gpt-6-nano}'"), "p.prompty:2: OLD_NAME", {"model": MODEL}, "luna", "OLD_"),
    (prompty(options="topP: '${env:OLD_P:0.1}'"), "model.params.top_p", params(top_p=0.25), "0.25", "OLD_"),
    (
        prompty(more="inputs: {tone: '${env:OLD_T:calmly}'}"),
        "vars.tone",
        {"vars": {"tone": "now"}},
        "Help now",
        "OLD_",
    ),
    (prompty(more="tools: [{name: Oldshop, kind: mcp}]"), "Oldshop", WITH_TOOL, "Looks it", "Old"),
    (
        prompty("id: gpt-6-luna, apiType: Oldapi"),
        "api: chat",
        {"model": CHAT},
        "Help",
        "Old",
    ),
]


@pytest.mark.parametrize(("file", "refusal", "keys", "sent", "edited"), GAPS)
def test_a_gap_is_refused_until_it_is_filled_and_its_edit_needs_acceptance(
    project, model, file, refusal, keys, sent, edited
):
    project.commit(files(file))
    for ran in (project.cli("check"), project.run("--all")):
        assert ran.code == 2 and refusal in ran.output
    assert not model.calls

    project.write(files(file, **keys))
    ran = project.run()
    assert ran.suite["baseline"], ran.output
    assert any(sent in json.dumps(call.body) and call.body["seed"] == 7 for call in model.calls)

    project.commit({})
    path, text = file
    project.write({path: text.replace("Help", "Do help")})
    assert project.run().code == 0
    project.write({path: text.replace(edited, "")})
    ran = project.run()
    assert ran.code == 1 and "reached no request" in ran.findings[-1], ran.output


def test_a_gap_may_change_together_with_the_suite(project):
    project.commit(files(dotprompt("tools: [look]"), **WITH_TOOL))
    project.write({"p.prompt": dotprompt("tools: [look, find]")[1]})
    assert 'the tool "find"' in project.run().output
    project.write(files(dotprompt("tools: [find]"), model=CHAT, tools=[{**LOOK, "name": "find"}]))
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ('{{#role "system"}}Help.{{/role}}', "p.prompt:1: Dotprompt does not send the text inside"),
        ("---\nconfig: {systemInstruction: Be kind.}\n---\nHelp.", '"systemInstruction" would not be sent'),
        ("---\nmodel: gemini-3.8-flash\nconfig: {topK: 3}\n---\nHelp.", "sets topK for another API"),
    ],
)
def test_nothing_else_is_dropped_in_silence(project, text, refusal):
    project.commit(files(("p.prompt", text), model=MODEL))
    ran = project.cli("check")
    assert ran.code == 2 and refusal in ran.output


def test_a_file_without_a_model_keeps_its_parameters(project, model):
    text = "---\nconfig: {maxOutputTokens: 70}\n---\nHelp."
    project.commit(files(("p.prompt", text), model=MODEL))
    project.write({"p.prompt": text.replace("70", "90")})
    assert project.run().code == 0
    assert {call.body["max_completion_tokens"] for call in model.calls} == {70, 90}


def test_import_writes_the_defaults_and_says_what_is_left(project):
    options = "topP: '${env:P:0.5}', temperature: '${env:HEAT}'"
    more = "inputs: {tone: '${env:TONE:calmly}'}\nsample: {city: '${env:CITY:Oslo}'}"
    path, text = prompty("id: '${env:NAME:gpt-6-luna}'", options, more)
    project.commit({path: text})
    changed, _, to_fix = project.cli("import", path).output.partition("To fix before the first run:")
    assert all(f"the default of {name}," in changed for name in ("NAME", "P", "TONE"))
    assert to_fix.count("comes from the environment") == 1 and "HEAT" in to_fix
    assert "city: Oslo" in (project.root / "p.prompttest.yaml").read_text(encoding="utf-8")
    loaded = prompttest.load("p", project.root)
    assert (loaded.model, loaded.params) == ("gpt-6-luna", {"seed": 7, "top_p": 0.5})


def test_a_logged_request_to_a_dotprompt_is_sent_again_as_it_was(project, model):
    text = '{{role "system"}}Help.{{role "user"}}{{question}}'
    project.commit(files(("p.prompt", text), model=MODEL, vars={"question": "Why?"}))
    turns = [("system", "Help."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Late?")]
    messages = [{"role": role, "content": content} for role, content in turns]
    project.write({"log.json": json.dumps({"messages": messages})})
    assert project.cli("add", "support", "--from", "log.json").code == 0
    project.cli("try")
    assert messages in [call.body["messages"] for call in model.calls]
