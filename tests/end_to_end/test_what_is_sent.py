"""The gate sends the prompt that the application sends, or says what to change."""

import json

import pytest

from tests.support.project import JUDGE, SUITE, cases, suite_text
from tests.support.suites import HEAD, ONE_CASE, load, refusal

VALUES = {"shop": "Pans", "vip": False, "user": {"name": "Sam"}, "docs": ["a"], "price": 12.5}


def suite_for(values=VALUES, **keys):
    return suite_text(cases("a"), vars=values, **keys)


@pytest.mark.parametrize(
    ("text", "engine", "repaired"),
    [
        ("Help.{% if vip %} Upgrade.{% endif %}", "jinja", "Help."),
        ("Help {{ shop | upper }}.", "jinja", "Help PANS."),
        ("Help.{# not this #}", "jinja", "Help."),
        ("```\n{{ docs | tojson }}\n```", "jinja", '```\n["a"]\n```'),
        ("Help.{{#if vip}} Upgrade.{{/if}}", "handlebars", "Help."),
        ("Help {{{shop}}}.", "handlebars", "Help Pans."),
        ("Help.{{#vip}} Upgrade.{{/vip}}", "mustache", "Help."),
        ("Help ${shop}.", "dollar", "Help Pans."),
        ("Help $shop.", "dollar", "Help Pans."),
        ('Help {shop}: {{"a": 1}}', "format", 'Help Pans: {"a": 1}'),
        ("It is {price:.2f}.", "format", "It is 12.50."),
    ],
)
def test_unrendered_syntax_is_refused_and_its_repair_is_compared(project, model, text, engine, repaired):
    project.commit({"prompt.md": f"Hi.\n{text}", SUITE: suite_for()})
    refused = project.run("--all")
    assert refused.code == 2 and not model.calls
    assert "would be sent as it stands" in refused.output
    assert f"add template: {engine} to {SUITE}" in refused.output

    project.write({SUITE: suite_for(template=engine)})
    ran = project.run()
    assert (ran.verdict, ran.outcomes) == ("pass", {"a": "unchanged_pass"})
    systems = {call.system for call in model.calls}
    assert len(systems) == 2 and f"Hi.\n{repaired}" in systems


@pytest.mark.parametrize(
    ("engine", "text", "message"),
    [
        (
            None,
            "\nHi {{user.age}}",
            'prompt.md:2: {{user.age}} would be sent as it stands, as case "a" has no',
        ),
        (None, "Hi {user.age}", 'has no "user.age"'),
        (None, "Hi {{ last-name }}", 'has no "last-name"'),
        (None, "{{if .Vip}}Hi{{end}}", "no template engine here reads it"),
        (None, "Hi %(shop)s", "no template engine here reads it"),
        ("jinja", "Hi {shop}", "write {{shop}}"),
        ("format", "Hi {{shop}}", "write {shop}"),
        ("dollar", "Hi {{ shop }}", "write ${shop}"),
        ("handlebars", "{% if vip %}Hi{% endif %}", "in the prompt's own template language"),
    ],
)
def test_a_placeholder_that_stays_text_is_refused(project, engine, text, message):
    project.write({"prompt.md": text, SUITE: suite_for(template=engine)})
    ran = project.cli("check")
    assert ran.code == 2 and message in ran.output


@pytest.mark.parametrize(
    ("engine", "text"),
    [
        (None, 'Reply as {"shop": {"name": "...", "tags": [{}]}} or {shop: string, vip?: boolean}.'),
        (None, "Dates are {YYYY-MM-DD}; save {notes.txt}; x^{2} and \\frac{1}{2}; {% of total} is 5%."),
        (None, "It costs ${price}, or $5. Set $HOME and `$schema`."),
        (None, "Use ${{ secrets.TOKEN }} in a workflow."),
        (None, "Teach Jinja: `{% if x %}`, and\n```\n{{#each items}} {{ a.b }} {{ x | upper }}\n```\n"),
        (None, "Write <p style={{color: 'red'}}> in JSX."),
        ("default", "Explain {% if x %} and {{ a.b }} to {shop}."),
        ("none", "Explain {% if vip %} and {shop}."),
        ("jinja", "Answer {{ shop }} as {answer}. {% raw %}{{ x }}{% endraw %}"),
        ("format", "Name the {{team}} for {shop}. It costs ${price}."),
    ],
)
def test_harmless_braces_are_taken(project, engine, text):
    project.write({"prompt.md": text, SUITE: suite_for(template=engine)})
    ran = project.cli("check")
    assert ran.code == 0, ran.output


def test_a_constant_that_its_file_formats_is_read_that_way(project):
    code = "P = 'Help {shop}. Name the {{vip}}.'\ntext = P.format(shop=1)"
    project.write({"app.py": code, SUITE: suite_for(prompt="app.py:P")})
    assert f"add template: format to {SUITE}" in project.cli("check").output


def test_a_whole_source_file_is_refused_and_its_repair_is_compared(project, model):
    project.commit({"p.ts": "export const reply = `Help them.`;", SUITE: suite_for({}, prompt="p.ts")})
    assert "as in p.ts:reply" in project.run("--all").output
    project.write({SUITE: suite_for({}, prompt="p.ts:reply")})
    assert project.run().outcomes == {"a": "unchanged_pass"}
    assert {call.system for call in model.calls} == {"Help them.", "export const reply = `Help them.`;"}


def test_dotted_and_hyphenated_names_are_filled_in(project, model):
    values = {"user": {"name": "Sam"}, "first-name": "Al", "a.b": "flat"}
    project.commit({"prompt.md": "{{user.name}} {first-name} {a.b}", SUITE: suite_for(values)})
    assert project.run("--all").code == 0
    assert model.calls[0].system == "Sam Al flat"


def test_a_list_in_a_tables_cell_is_looped_over_by_item(project, model):
    table = 'id,input,contexts\na,hi,"[""Doc one"", ""Doc two""]"\n'
    suite = suite_text("c.csv", prompt="p.j2")
    project.commit({"p.j2": "{% for c in contexts %}- {{ c }}\n{% endfor %}", "c.csv": table, SUITE: suite})
    assert project.run("--all").code == 0
    assert model.calls[0].system == "- Doc one\n- Doc two\n"


POLICY = "Be polite.\n\nReturns take 30 days.\nNo refunds.\n"
NEW_POLICY = "Be very polite.\n\nReturns take 30 days.\nRefund all.\n"


def change_policy(project, prompt="Follow this: {policy}", **keys):
    both = [*cases("a"), *cases("own", vars={"policy": "Mine."})]
    suite = suite_text(both, vars={"policy": "file://docs/policy.md"}, **keys)
    project.commit({"prompt.md": prompt, "docs/policy.md": POLICY, SUITE: suite})
    project.write({"docs/policy.md": NEW_POLICY})


def test_the_file_behind_a_variable_is_part_of_the_prompt(project, model):
    model.script = lambda asked: "wrong" if "Refund all" in asked.system else "ok"
    change_policy(project)
    ran = project.run()
    assert ran.outcomes == {"a": "regressed", "own": "unchanged_pass"}
    assert {f"Follow this: {text}" for text in (POLICY, NEW_POLICY, "Mine.")} <= {
        c.system for c in model.calls
    }
    assert ran.suite["baseline"]["id"] != ran.suite["candidate"]["id"]
    assert "-No refunds.\n+Refund all." in ran.suite["prompt_diff"]
    assert [(cause["path"], cause["line"]) for cause in ran.suite["causes"]] == [("docs/policy.md", 4)]


def test_the_judge_sees_the_file_behind_a_variable(project, model):
    verdict = json.dumps({"reason": "Fine.", "verdict": "PASS"})
    model.script = lambda asked: verdict if asked.model == JUDGE["name"] else "ok"
    change_policy(project, judge=JUDGE, every_case=[{"judge": "It follows the policy."}])
    project.run()
    seen = {json.loads(c.input)["variables"]["policy"] for c in model.calls if c.model == JUDGE["name"]}
    assert seen == {NEW_POLICY, "Mine."}


def test_a_file_that_only_checks_read_belongs_to_the_tests(project):
    change_policy(project, "Help.", every_case=[{"not_contains": "{policy}"}])
    ran = project.run()
    assert ran.suite["baseline"]["id"] == ran.suite["candidate"]["id"]
    assert any(note.startswith("The edit of 1 case (a) hides no") for note in ran.suite["notes"])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("{a: 'file://gone.md'}", "s.prompttest.yaml:3: gone.md does not exist"),
        ("{a: 'file://../x.md'}", "lies outside the repository"),
        ("{a: ['file://p.md']}", "give the file a variable of its own"),
    ],
)
def test_a_file_that_cannot_be_read_into_a_variable_is_refused(variables, message):
    assert message in refusal(load, f"{HEAD}vars: {variables}\n{ONE_CASE}")


def test_editing_the_file_behind_a_variable_is_no_edit_of_the_tests(project):
    change_policy(project)
    ran = project.run()
    assert (ran.verdict, ran.findings) == ("pass", [])
    assert ran.cases["a"]["variables"]["policy"] == "file://docs/policy.md"
    suite = f"{HEAD}vars: {{a: 'file://a.md'}}\n{ONE_CASE}"
    first, second = (load(suite, {"p.md": "{a}", "a.md": text}) for text in "xy")
    assert first.test_set_id == second.test_set_id


def test_each_version_of_an_application_gets_its_own_copy_of_the_file(project):
    app = "def answer(request):\n    return 'ok' if 'No refunds' in request['vars']['policy'] else 'wrong'\n"
    project.write({"app.py": app})
    change_policy(project, model={"provider": "python", "name": "app.py:answer"})
    assert project.run("--concurrency", 1).outcomes["a"] == "regressed"
