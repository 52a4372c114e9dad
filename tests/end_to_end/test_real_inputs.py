"""Small repositories as people write them, through the real command."""

import pytest

from tests.suite.test_datasets import workbook
from tests.support.suites import HEAD, SUITE

OK = "every_case: [{contains: ok}]\n"
SHORT = "every_case: [{max_words: 60}]\n"
PROMPT = "Answer the customer."
QUICK = "pass_rule: {runs: 1, follow_up: 0}\n"


def change(project, suite, files, prompt=PROMPT):
    """Commits a suite, and leaves its prompt changed."""
    project.commit({SUITE: HEAD + suite, "p.md": prompt, **files})
    project.write({"p.md": f"NEW {prompt}"})


def candidates_requests(model):
    messages = (asked.body["messages"] for asked in model.calls)
    return sorted([turn["content"] for turn in turns] for turns in messages if "NEW" in turns[0]["content"])


@pytest.mark.parametrize(
    ("suite", "files", "prompt", "requests"),
    [
        ("cases: [c.csv]", {"c.csv": "input\nhi\nho\n"}, "A", [["NEW A", "hi"], ["NEW A", "ho"]]),
        ("cases: [c.csv]", {"c.csv": "question,answer\nWhy?,So\n"}, "{question}", [["NEW Why?"]]),
        (
            "cases: [c.jsonl]",
            {"c.jsonl": '{"id": "q1", "question": "Why?", "answer": "ok", "checks": {"equals": "{answer}"}}'},
            "{question}",
            [["NEW Why?"]],
        ),
        (
            "cases: [c.jsonl]",
            {"c.jsonl": '[\n {\n "id": "a",\n "input": "hi"\n }\n]'},
            "A",
            [["NEW A", "hi"]],
        ),
        ("cases: [c.tsv]", {"c.tsv": "id\tinput\r\na\tOù\r\n".encode("utf-16")}, "A", [["NEW A", "Où"]]),
        ("cases: [c.xlsx]", {"c.xlsx": workbook(S=[["id", "input"], ["a", "hi"]])}, "A", [["NEW A", "hi"]]),
        (
            "template: jinja\ncases: [c.csv]",
            {"c.csv": 'id,input,contexts\na,hi,"[""Doc one"", ""Doc two""]"\n'},
            "{% for c in contexts %}- {{ c }};{% endfor %}",
            [["NEW - Doc one;- Doc two;", "hi"]],
        ),
        (
            "cases: [{id: a, input: Sum up, vars: {doc: 'file://doc.txt'}}]",
            {"doc.txt": "Returns take 30 days."},
            "{doc}",
            [["NEW Returns take 30 days.", "Sum up"]],
        ),
    ],
    ids=["no id", "other header", "other keys", "array", "UTF-16", "workbook", "list", "file"],
)
def test_the_model_gets_what_was_written(project, model, suite, files, prompt, requests):
    change(project, OK + QUICK + suite, files, prompt)
    assert project.run().verdict == "pass"
    assert candidates_requests(model) == requests


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("contains: order #4476", "Your order #4476 is late.", "Your order is late."),
        ("contains: ANSWER: B", "ANSWER: B", "ANSWER: C"),
    ],
)
def test_a_check_in_a_cell_catches_its_regression(project, model, check, right, wrong):
    model.script = lambda asked: wrong if "NEW" in asked.system else right
    change(project, "cases: [c.csv]", {"c.csv": f"id,input,checks\na,hi,{check}\n"})
    assert project.run().outcomes == {"a": "regressed"}


@pytest.mark.parametrize(
    ("cases", "content", "message"),
    [
        ("[{id: a, input: 8*9, vars: {checks: [{equals: 72}]}}]", "", f'{SUITE}:4: "checks" looks like'),
        ("c.csv", "id,input,__expected\na,hi,contains: billing\n", '_expected" holds checks'),
        ("c.csv", "id,question\na,Where is it?\nb,Why?\n", 'c.csv:2: "question" is never sent'),
        ("c.csv", "id,input,expected\na,Where is,x\nmy order?\n", "c.csv:3: the row has fewer cells"),
        ("c.csv", "id,input,expected\na,I paid twice,billing\n", 'c.csv:2: no check reads "expected"'),
        ("c.csv", "input,expected\nhi,x\nho,y\n", 'c.csv:2: no check reads "expected" (also on line 3)'),
        ("c.yaml", "- id:\u00a0a\n  input: hi\n", "c.yaml:1: the line has a no-break space"),
    ],
)
def test_lost_data_is_refused_before_any_call(project, model, cases, content, message):
    change(project, f"{SHORT}cases: {cases}", {cases: content} if content else {})
    ran = project.run()
    assert ran.code == 2
    assert message in ran.output
    assert not model.calls


def test_the_repair_of_a_refused_suite_is_compared_with_it(project, model):
    model.script = lambda asked: "shipping" if "NEW" in asked.system else "billing"
    change(project, f"{SHORT}cases: c.csv", {"c.csv": "id,input,expected\na,I paid twice,billing\n"})
    project.write({SUITE: f"{HEAD}every_case: [{{max_words: 60}}, equals_expected]\ncases: c.csv"})
    assert project.run().outcomes == {"a": "regressed"}


def test_adding_and_reordering_rows_without_ids_is_green(project):
    change(project, f"{OK}{QUICK}cases: c.csv", {"c.csv": ",input\n0,hi\n1,ho\n"})
    project.write({"c.csv": ",input\n0,new\n1,ho\n2,hi\n"})
    ran = project.run()
    assert (ran.verdict, ran.findings) == ("pass", [])


def test_editing_a_cases_file_runs_the_suite_in_both_its_forms(project, model):
    suite = f"{HEAD}{OK}{QUICK}cases: [{{id: a, vars: {{doc: 'file://doc.txt'}}}}]"
    project.commit({SUITE: suite, "p.md": "{doc}", "doc.txt": "30 days"})
    project.write({"doc.txt": "14 days"})
    assert project.run().verdict == "pass"
    assert {asked.input for asked in model.calls} == {"30 days", "14 days"}


def test_a_settings_file_with_comments_holds_a_prompt(project, model):
    settings = '// Settings\n{"Url": "https://a/*", /* b */ "Prompts": {"System": "NEW shop"}}'
    suite = HEAD.replace("p.md", "appsettings.json:Prompts.System") + OK + QUICK + "cases: [{input: hi}]"
    project.commit({})
    project.write({SUITE: suite, "appsettings.json": settings})
    project.run()
    assert candidates_requests(model) == [["NEW shop", "hi"]]


def test_placing_another_column_keeps_the_cases_without_ids(project):
    change(project, f"{OK}{QUICK}cases: c.csv", {"c.csv": "input,plan\nhi,pro\nho,free\n"})
    project.write({"p.md": "The plan is {plan}."})
    assert project.run().verdict == "pass"
