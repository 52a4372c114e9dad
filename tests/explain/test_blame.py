import random

import pytest

from prompttest.explain.edits import find_edits
from prompttest.explain.pieces import cut, join
from prompttest.prompts.prompt import TEXT, Part, Prompt
from tests.support.model import error
from tests.support.project import SUITE, cases, suite_text

OLD = "You help customers.\n\n- Be brief.\n- Always name the order.\n- Use the customer's language.\n"
NEW = "You help our customers.\n\n- Be very brief.\n- Use the customer's language.\n- Thank them.\n"


def prompt(text):
    return Prompt("p.md", "p.md", (Part(TEXT, text, "p.md"),), sources={"p.md": text})


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("One. Two! Three?", ["One.", "Two!", "Three?"]),
        ("1. First, e.g. this.\n2. Second", ["1. First, e.g. this.", "2. Second"]),
        ("A sentence that is\nwrapped. Next", ["A sentence that is\nwrapped.", "Next"]),
        ("Rules:\n- a\n- b\n", ["Rules:", "- a", "- b"]),
        ("छोटा जवाब दें। हिंदी में लिखें।", ["छोटा जवाब दें।", "हिंदी में लिखें।"]),
        ("简短回答。使用中文。", ["简短回答。", "使用中文。"]),
        ("Costs 1.50 at most.", ["Costs 1.50 at most."]),
    ],
)
def test_cutting_into_sentences_and_items(text, pieces):
    assert [piece.text for piece in cut(prompt(text))[1:]] == pieces


def test_pieces_join_into_the_prompt_and_undoing_every_edit_gives_the_baseline():
    chance = random.Random(3)

    def text():
        sentences = chance.sample(
            [f"Rule {word} holds." for word in "abcdefgh"] + ["- item one", "Be kind!"], 6
        )
        return "".join(
            sentence + chance.choice(["\n", "\n\n", " " if sentence[0] != "-" else "\n"])
            for sentence in sentences
        )

    for _ in range(200):
        old, new = prompt(text()), prompt(text())
        assert join(new, cut(new)).parts == new.parts
        for _ in range(30):
            if edits := find_edits(old, new, 50)[0]:
                new = edits[0].undone
        assert new.text.split() == old.text.split()


def test_each_edit_has_its_line_and_text():
    singles, blocks = find_edits(prompt(OLD), prompt(NEW), 50)
    assert [(edit.line, edit.removed, edit.added) for edit in singles] == [
        (1, "You help customers.", "You help our customers."),
        (3, "- Be brief.", "- Be very brief."),
        (4, "- Always name the order.", ""),
        (5, "", "- Thank them."),
    ]
    assert singles[2].undone.text == NEW.replace("brief.\n", "brief.\n- Always name the order.\n").rstrip(
        "\n"
    )
    assert len(blocks) == 1


def run_change(project, model, passes, old=OLD, new=NEW, *arguments, name="prompt.md"):
    model.script = lambda asked: "ok" if passes(asked.system, asked.input) else "wrong"
    project.commit({name: old, SUITE: suite_text(cases("a", "b", "c"), prompt=name.partition("#")[0])})
    project.write({name: new})
    return project.run(*arguments)


def needs_order(system, case):
    return case == "c" or "name the order" in system


def test_the_harmful_edit_is_named_everywhere(project, model):
    comment = project.scratch / "comment.md"
    ran = run_change(project, model, needs_order, OLD, NEW, "--markdown", comment)
    (cause,) = ran.suite["causes"]
    assert (cause["path"], cause["line"], cause["cases"]) == ("prompt.md", 4, ["a", "b"])
    assert (cause["removed"], cause["added"]) == ("- Always name the order.", "")
    assert cause["counts"] == {"undone": {"passed": 8, "runs": 8}, "kept": {"passed": 0, "runs": 30}}
    assert "Cause: prompt.md:4" in ran.output and "`prompt.md:4`" in comment.read_text(encoding="utf-8")
    assert sum(call.input == "c" for call in model.calls) == 10


def test_an_edit_inside_one_long_line(project, model):
    ran = run_change(
        project, model, needs_order, "Be kind. Always name the order. Be brief.", "Be nice. Be short."
    )
    assert [(cause["line"], "name the order" in cause["removed"]) for cause in ran.suite["causes"]] == [
        (1, True)
    ]


def test_two_edits_that_break_different_cases(project, model):
    def passes(system, case):
        return {"a": "name the order" in system, "b": "Thank" not in system, "c": True}[case]

    causes = run_change(project, model, passes).suite["causes"]
    assert {cause["line"]: cause["cases"] for cause in causes} == {4: ["a"], 5: ["b"]}


def test_no_single_edit(project, model):
    ran = run_change(
        project, model, lambda system, case: case != "a" or ("very" not in system and "Thank" not in system)
    )
    assert (ran.suite["causes"], ran.suite["unexplained"]) == ([], ["a"])
    assert "no single edit" in ran.output


def test_removed_examples_are_one_edit(project, model):
    examples = (
        "- user: Order 1?\n- assistant: Order 1 is late.\n- user: Order 2?\n- assistant: Order 2 is here.\n"
    )
    old, new = f"- system: Be kind. Be brief.\n{examples}", "- system: Be nice. Be brief. Smile.\n"
    ran = run_change(project, model, lambda system, case: "Order" in system, old, new, name="prompt.yaml")
    (cause,) = ran.suite["causes"]
    assert cause["removed"].count("assistant:") == 2 and cause["cases"] == ["a", "b", "c"]


def test_blame_stays_within_max_calls_and_can_be_turned_off(project, model):
    ran = run_change(project, model, needs_order, OLD, NEW, "--max-calls", 80)
    assert (ran.verdict, len(model.calls), ran.suite["unexplained"]) == ("needs_acceptance", 78, ["a", "b"])
    assert (project.run("--no-blame").suite["unexplained"], len(model.calls)) == ([], 78)


def test_a_failure_during_blame_keeps_the_verdict(project, model):
    run_change(project, model, needs_order, OLD, NEW, "--no-blame")
    model.script = lambda asked: error(429, type="insufficient_quota")
    ran = project.run()
    assert (ran.verdict, ran.code, ran.suite["causes"]) == ("needs_acceptance", 1, [])


def test_a_single_edit_is_its_own_cause_and_costs_no_call(project, model):
    ran = run_change(project, model, needs_order, OLD, OLD.replace("- Always name the order.\n", ""))
    (cause,) = ran.suite["causes"]
    assert (cause["line"], cause["cases"], cause["is_only_edit"], len(model.calls)) == (
        4,
        ["a", "b"],
        True,
        70,
    )


def test_a_single_edit_is_not_blamed_where_the_model_changed_too(project, model):
    model.script = lambda asked: "wrong" if asked.model == "gpt-6.2-sol" else "ok"
    project.change_prompt(cases("a"))
    project.write({SUITE: suite_text(cases("a"), model={"provider": "openai", "name": "gpt-6.2-sol"})})
    assert project.run().suite["causes"] == []


@pytest.mark.parametrize("runs", [5, 1])
def test_a_check_that_worsens_across_cases_gets_blame(project, model, runs):
    def script(asked):
        # With one run a case, the slips stick to their cases.
        slips = (int(asked.input[1:]) + asked.repeat * (runs > 1)) % 5 == 0
        return "wrong" if slips and "name the order" not in asked.system else "ok"

    model.script = script
    rule = {"runs": runs, "decide_by": "checks"}
    project.commit(
        {"prompt.md": OLD, SUITE: suite_text(cases(*(f"c{n}" for n in range(40))), pass_rule=rule)}
    )
    project.write({"prompt.md": NEW})
    ran = project.run()
    assert [(cause["line"], cause["is_across_cases"]) for cause in ran.suite["causes"]] == [(4, True)]
    assert "Removing this made answers worse" in ran.output
