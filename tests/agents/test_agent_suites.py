"""What is refused in an agent's suite, and which of its edits change the tests."""

import json

import pytest

from prompttest.explain.edits import find_edits
from prompttest.gate.comparison import Comparison
from prompttest.suite.loader import load_suite
from prompttest.suite.validation import find_notes
from tests.support.agents import PNG, RESULTS, TOOLS, agent_files, change_agent
from tests.support.project import SUITE, cases
from tests.support.providers_fake import MODELS
from tests.support.suites import MemoryTree

FILES = {
    "a.png": PNG,
    "a.gif": b"GIF89a",
    "big.png": PNG + bytes(8_000_000),
    "a.txt": "Text",
    "app.py": "answer",
}
APPLICATION = {"provider": "python", "name": "app.py:answer"}


def load(case=None, files=None, **keys):
    written = agent_files([{"id": "a", "input": "Hi", **(case or {})}], **keys)
    return load_suite(MemoryTree({**written, **FILES, **(files or {})}), SUITE, "support").validated()


@pytest.mark.parametrize(
    ("case", "keys", "message"),
    [
        ({"checks": [{"not": {"calls_tool": "refnud"}}]}, {}, 'did you mean "refund"'),
        ({"checks": [{"calls_tools": [], "no_other": ["lookup"]}]}, {}, 'did you mean "look_up"'),
        ({"checks": [{"calls_tool": "{tool}"}], "vars": {"tool": "refunds"}}, {}, 'did you mean "refund"'),
        ({"conversation": [{"user": "Hi", "checks": [{"calls_tools": ["x"]}]}]}, {}, "no such tool"),
        ({"tool_results": {"refunds": {"returns": 1}}}, {}, 'did you mean "refund"'),
        ({}, {"tools": None}, "declare it"),
        ({}, {"model": APPLICATION}, "runs its own tools"),
        ({"checks": [{"calls_tools": []}]}, {}, "cannot fail"),
        ({"tool_results": {"refund": [{"returns": 1}, {"returns": 2}]}}, {}, "never reached"),
        ({"tool_results": {"refund": {"when": {"id": 1}}}}, {}, "either returns or error"),
        ({"tool_results": {"refund": {"ok": True}}}, {}, 'unknown key "ok"'),
        ({"tool_results": {"refund": {"returns": "{sum}"}}}, {}, 'has no "sum"'),
        ({}, {"max_steps": 0}, "from 1 to 200"),
        ({}, {"tools": "tool.json"}, 'did you mean "tools.json"'),
        ({}, {"tools": ["tools.json", {"name": "refund"}]}, "two tools are named"),
        ({}, {"tools": [{"description": "Nameless."}]}, "has no name"),
        ({"conversation": [{"user": "Hi"}, {"assistant": "Hello"}]}, {}, "under input"),
        ({"conversation": [{"user": "Hi", "check": ["json"]}]}, {}, 'did you mean "checks"'),
        ({"input": [{"user": "Hi"}, {"tool_calls": [{"name": "refund"}]}]}, {}, "has no result"),
        ({"vars": {"attachments": ["a.png"]}}, {}, "are not sent"),
        ({"vars": {"tool_results": "refund: {returns: 5"}}, {}, "answers no tool call"),
        ({"attach": "b.png"}, {}, "b.png does not exist"),
        ({"attach": "a.txt"}, {}, "neither an image nor a PDF"),
        ({"attach": "big.png"}, {}, "over 7.5 MB"),
        ({"attach": "a.gif"}, {"model": MODELS["gemini"]}, "gemini does not take"),
        (
            {"attach": "a.gif", "checks": [{"judge": "Right."}]},
            {"judge": MODELS["gemini"]},
            "the judge is shown",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(case, keys, message):
    with pytest.raises(Exception, match=message) as raised:
        load(case, **keys)
    assert all(problem.path == SUITE and problem.line > 1 for problem in raised.value.problems)


def test_tools_under_params_count_and_an_application_needs_none():
    model = {**MODELS["messages"], "params": {"tools": [{"name": "search", "input_schema": {}}]}}
    assert load({"checks": [{"calls_tools": ["search", "refund"]}]}, model=model)
    called = {"checks": [{"calls_tool": "anything"}]}
    assert find_notes(load(called, model=APPLICATION, tools=None, tool_results=None)) == []
    (note,) = find_notes(load(called, tools=None, tool_results=None))
    assert "offers the model none" in note.message


def test_a_column_that_the_prompt_places_stays_a_variable():
    files = {
        "prompt.md": "Sum up {conversation} and {attach}",
        "rows.csv": "conversation,attach\nA: Hi,none\n",
    }
    suite = load_suite(MemoryTree({**agent_files(["rows.csv"]), **files}), SUITE, "support").validated()
    (case,) = suite.cases
    assert (
        suite.configuration.request(case.turns, case.variables).messages[0]["content"]
        == "Sum up A: Hi and none"
    )


@pytest.mark.parametrize(
    "edit",
    [
        {"tool_results": {**RESULTS, "refund": {"error": "No."}}},
        {"tool_results": None},
        {"max_steps": 30},
        {"files": {"a.png": PNG + b"!"}},
        {"case": {"attach": "a.png", "conversation": [{"user": "More"}]}},
    ],
)
def test_an_edit_of_what_a_case_sends_runs_its_accepted_form(edit):
    before, after = load({"attach": "a.png"}), load(**{"case": {"attach": "a.png"}, **edit})
    (pair,) = Comparison(after, before.configuration, before).accepted.pairs
    (old,) = before.cases
    assert (pair.case.turns, pair.case.script.id) == (old.turns, old.script.id)
    assert before.test_set_id != after.test_set_id and before.configuration.id == after.configuration.id


def test_a_new_tool_may_bring_its_results_and_the_baseline_runs_without_it(shop, fake):
    change_agent(shop, cases("a", critical=["a"]))
    files = agent_files(
        cases("a", critical=["a"], checks=[{"not": {"calls_tool": "track"}}]),
        tool_results={"track": {"returns": "near"}, **RESULTS},
    )
    shop.write({**files, "tools.json": json.dumps([*TOOLS, {"name": "track"}])})
    assert shop.run().verdict == "pass"
    assert sorted(len(each.tools) for each in fake.conversations) == [2, 3]


def test_editing_only_an_attached_file_runs_the_suite(shop):
    shop.commit({**agent_files(cases("a", attach="a.png")), "a.png": PNG})
    shop.write({"a.png": PNG + b"!"})
    (note,) = shop.run().suite["notes"]
    assert note.startswith("The edit of 1 case (a) hides no regression")


def test_each_edit_of_the_tools_can_be_undone_alone():
    old_text = json.dumps(TOOLS, indent=1)
    baseline = load().configuration.prompt
    for new_text, removed, added in [
        (old_text.replace(" Call it first.", ""), "Call it first.", ""),
        (
            old_text.replace("Digits only.", "Digits or letters only.", 1),
            "Digits only.",
            "Digits or letters only.",
        ),
        (old_text.replace('"description": "Pays an order back.",', ""), "Pays an order back.", ""),
        (json.dumps([TOOLS[0], {**TOOLS[1], "strict": True}]), "", "refund: strict: true"),
        (json.dumps([*TOOLS, {"name": "track"}]), "", "the tool track"),
        (json.dumps(TOOLS[1:]), "the tool look_up", ""),
        (
            json.dumps(TOOLS[::-1]),
            "the tools in the order look_up, refund",
            "the tools in the order refund, look_up",
        ),
    ]:
        candidate = load(files={"tools.json": new_text}, tool_results=None).configuration.prompt
        (edit,), blocks = find_edits(baseline, candidate, 10)
        assert (edit.path, edit.removed, edit.added, blocks) == ("tools.json", removed, added, [])
        assert edit.undone.content_id == baseline.content_id != candidate.content_id
