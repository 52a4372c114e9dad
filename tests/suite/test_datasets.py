"""Files of cases, as their owners keep them."""

import io
import json
import random
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from prompttest.suite.cases.workbook import shown
from prompttest.suite.validation import find_notes
from tests.support.suites import HEAD, examples, load, loaded, refusal, sent

PAIRS = [("I paid twice", "billing"), ("Where is it?", "shipping")]
ROWS = [{"text": text, "label": label} for text, label in PAIRS]
MAPPED = "input: text, expected: label"


def suite_of(name, content, options="", prompt="Be brief."):
    text = f"{HEAD}every_case: [equals_expected]\ncases:\n- {{file: {name}, {options}}}"
    return load(text, {name: content, "p.md": prompt})


def pairs(suite):
    return [(sent(suite, index)[-1][1], case.variables["expected"]) for index, case in enumerate(suite.cases)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


CSV = "".join(f"{text},{label}\n" for text, label in PAIRS)
CHATS = [[turn("system", "Old."), turn("user", a), turn("assistant", b, weight=1)] for a, b in PAIRS]
LAYOUTS = {
    "other columns": ("c.csv", "Text,LABEL\n" + CSV, MAPPED),
    "no header": ("c.csv", CSV, "columns: [input, expected]"),
    "a title": ("c.csv", "Tickets, 2026\n\ntext,label\n" + CSV, MAPPED),
    "lines": ("c.jsonl", lines(ROWS), MAPPED),
    "lines named .json": ("c.json", lines(ROWS), MAPPED),
    "a list named .jsonl": ("c.jsonl", json.dumps(ROWS, indent=2), MAPPED),
    "comments": ("c.json", "// Tickets\n" + json.dumps(ROWS) + "/* The end */", MAPPED),
    "under a key": ("c.json", json.dumps({"id": "set", "version": 2, "examples": ROWS}), MAPPED),
    "one of several keys": ("c.json", json.dumps({"train": ROWS[:1], "test": ROWS}), f"{MAPPED}, rows: test"),
    "by column": ("c.json", json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}), MAPPED),
    "lists": ("c.json", json.dumps(PAIRS), "columns: [input, expected]"),
    "capitals": ("c.jsonl", lines({"Input": a, "Expected": b} for a, b in PAIRS), ""),
    "nested": ("c.jsonl", lines({"input": row} for row in ROWS), "input: input.text, expected: input.label"),
    "YAML": ("c.yaml", "tickets:\n" + "".join(f"- {json.dumps(row)}\n" for row in ROWS), MAPPED),
    "fine-tuning": ("c.jsonl", lines({"messages": chat} for chat in CHATS), ""),
    "chats in cells": ("c.tsv", "n\tmessages\n" + "".join(f"1\t{c!r}\n" for c in CHATS), "input: messages"),
    "bare chats": ("c.jsonl", lines(CHATS), ""),
    "chats under another name": ("c.jsonl", lines({"dialog": chat} for chat in CHATS), "input: dialog"),
    "ShareGPT": (
        "c.jsonl",
        lines(
            {"conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]} for a, b in PAIRS
        ),
        "",
    ),
    "a workbook": ("c.xlsx", workbook(tickets=[["Tickets"], [], ["text", "label"], *PAIRS]), MAPPED),
    "several sheets": (
        "c.xlsx",
        workbook(
            about=[["text", "The ticket"], ["label", "Its team"]],
            first=[["text", "label"], PAIRS[0]],
            hidden=[["text", "label"], ["Old", "old"]],
            second=[["label", "text"], PAIRS[1][::-1]],
        ),
        MAPPED,
    ),
    "one of several sheets": (
        "c.xlsx",
        workbook(train=[["text", "label"], ["Hi", "x"]], test=[["text", "label"], *PAIRS]),
        f"{MAPPED}, sheet: test",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_cases(layout):
    suite = suite_of(*LAYOUTS[layout])
    assert pairs(suite) == PAIRS
    assert sent(suite)[:-1] == [("system", "Be brief.")]
    assert [case.id for case in suite.cases] == ["i-paid-twice-93de0ab2", "where-is-it-7455d139"]


def test_the_documented_dataset_loads(project):
    files = examples("datasets.md")
    project.commit(files)
    assert project.cli("check").output == files["check.txt"]
    assert pairs(suite_of("log.jsonl", files["log.jsonl"])) == PAIRS[:1]


def test_rows_by_id_know_their_id_and_line():
    suite = suite_of("c.json", json.dumps({"a": ROWS[0], "b": ROWS[1]}, indent=1), MAPPED)
    assert [(case.id, case.line) for case in suite.cases] == [("a", 2), ("b", 6)]


def test_nested_rows_get_the_text_around_them():
    question = {"question": "Who?", "answers": [{"text": "Sam"}, {"text": "Sam did"}]}
    content = json.dumps({"data": [{"paragraphs": [{"context": "Sam paid.", "qas": [question]}]}]})
    options = "rows: data.paragraphs.qas, input: question, expected: answers.text"
    suite = suite_of("c.json", content, options, "{context}")
    assert sent(suite) == [("system", "Sam paid."), ("user", "Who?")]
    assert suite.cases[0].variables["expected"] == ["Sam", "Sam did"]


def test_the_fields_beside_a_nested_input_are_variables_but_for_the_answer():
    content = lines([{"row": {"question": "Who?", "context": "Sam", "answer": "He"}}])
    (case,) = suite_of("c.jsonl", content, "input: row.question, expected: row.answer").cases
    assert case.variables == {"context": "Sam", "input": "Who?", "expected": "He"}


def test_a_column_named_input_is_not_lost_to_another():
    content = lines(
        [{"task": "Add", "input": "1, 2", "output": "3"}, {"task": "Hi", "input": "", "output": "Ho"}]
    )
    edit = "input: [task, input], expected: output"
    assert f"{{file: c.jsonl, {edit}}}" in refusal(
        suite_of, "c.jsonl", content, "input: task, expected: output"
    )
    assert pairs(suite_of("c.jsonl", content, edit)) == [("Add\n\n1, 2", "3"), ("Hi", "Ho")]


def test_a_chat_log_keeps_its_history_and_offers_its_system_turn():
    chat = [*CHATS[0], turn("user", "Sure?"), turn("assistant", [{"type": "text", "text": "Yes"}])]
    content = lines([{"messages": chat}, {"messages": [turn("assistant", "Hello!")]}])
    suite = suite_of("c.jsonl", content, prompt="New. {system}")
    assert [text for _, text in sent(suite)] == ["New. Old.", "I paid twice", "billing", "Sure?"]
    assert [case.variables["expected"] for case in suite.cases] == ["Yes"]
    assert [(note.line, "left out" in note.message) for note in find_notes(suite)] == [(2, True)]


def test_records_with_a_role_and_content_of_their_own_are_no_chat():
    content = lines({"role": "nurse", "content": text, "label": label} for text, label in PAIRS)
    assert pairs(suite_of("c.jsonl", content, "input: content, expected: label")) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("c.csv", "text,label\n" + CSV, "input: txt", 's.prompttest.yaml:5: c.csv has no column "txt"'),
        ("c.csv", "text,label\n" + CSV, "inptu: text", 'did you mean "input"'),
        ("c.csv", "text,label\n" + CSV, "input: text", "{file: c.csv, input: text, expected: COLUMN}"),
        ("c.csv", "id,input,expected\n1,a,b\n1,c,d\n", "", "{file: c.csv, ignore: id}"),
        ("c.csv", "text,label\n" + CSV, "sheet: a", "sheet does not apply"),
        ("c.json", json.dumps({"train": ROWS, "test": ROWS}), "", "{file: c.json, rows: train}"),
        ("c.json", '[{"input": "a", "expected": "b"},\n]', "", "c.json:1: not valid JSON: a comma follows"),
        ("c.jsonl", '{"input": "a"}\n{"input": "b"\n{"input": "c"}', "", "c.jsonl:2: not valid JSON"),
        ("c.jsonl", '{"turns": ["a", "b"]}', "input: turns", "conversation: turns"),
        ("c.yaml", "every_case: [json]\ncases: [{input: a}]", "", "has no effect in a file of cases"),
        ("c.xlsx", b"text,label", "", "cannot be read as a workbook"),
        ("c.xlsx", workbook(a=[["input", "expected"], ["Hi", "=1+1"]]), "", "c.xlsx:2: the formula in B2"),
        ("c.xlsx", workbook(a=[["input"]]), "sheet: b", 'has no sheet "b"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "workbook",
)
def test_a_dataset_that_is_unclear_is_refused(name, content, options, message):
    assert message in refusal(suite_of, name, content, options)


def test_a_workbook_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr("prompttest.suite.cases.workbook.MAX_UNPACKED_BYTES", 1_000_000)
    content = io.BytesIO(workbook(a=[["input"]]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 1_000_000)
    assert "unpacks to over 1 MB" in refusal(suite_of, "c.xlsx", content.getvalue())


def test_a_workbooks_cells_reach_the_prompt_as_shown():
    rows = [["expected", "n", "vip", "day", "critical"], [4476.0, 0.1 + 0.2, True, date(2026, 1, 5), True]]
    suite = suite_of("c.xlsx", workbook(a=rows), prompt="{expected} {n} {vip} {day}")
    assert sent(suite) == [("user", "4476 0.3 TRUE 2026-01-05")]
    assert suite.cases[0].critical


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (7, "000", "007"),
        (0.256, "0.0%", "25.6%"),
        (-4183.5, '"$"#,##0.00', "-$4,183.50"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (5551234, "000\\-0000", "555-1234"),
        (1e21, "General", "1000000000000000000000"),
        (1500, "0.00E+00", "1500"),
        (datetime(2026, 1, 5), "mm-dd-yy", "2026-01-05"),
        (datetime(2026, 1, 5), "dd\\.mm\\.yyyy;@", "05.01.2026"),
        (datetime(2026, 1, 5, 14, 7), "[$-409]mmm d, yyyy h:mm AM/PM", "Jan 5, 2026 2:07 PM"),
        (time(9, 5), "hh:mm", "09:05"),
    ],
)
def test_a_cell_is_read_as_its_format_shows_it(value, number_format, text):
    assert shown(value, number_format) == text


def ids_by_request(rows, checks="[equals_expected]", prompt="{plan}"):
    suite = load(f"{HEAD}every_case: {checks}\ncases: c.jsonl", {"c.jsonl": lines(rows), "p.md": prompt})
    return {(case.variables["input"], case.variables["plan"]): case.id for case in suite.cases}


def test_a_derived_id_survives_all_that_leaves_the_request_alone():
    rows = [{"input": text, "plan": plan, "expected": "x"} for text in ("Hi", "Ho", "你好") for plan in "ab"]
    before = ids_by_request(rows)
    assert len(set(before.values())) == 6
    edited = [{**row, "expected": "y", "index": number, "notes": "Seen"} for number, row in enumerate(rows)]
    edited.append({"input": "Hi", "plan": "c", "expected": "x"})
    random.Random(1).shuffle(edited)
    after = ids_by_request(edited, "[{contains: '{expected}'}]", "New {plan}")
    assert before.items() <= after.items()


def test_derived_ids_number_duplicates_and_hide_held_out_text():
    content = "input,expected,held_out\nHi,a,\nHi,a,\nSecret question,b,yes\n"
    first, second, hidden = (case.id for case in suite_of("c.csv", content).cases)
    assert second == f"{first}-2"
    assert hidden.startswith("held-out-") and "secret" not in hidden


def test_a_file_variable_is_the_files_text_and_part_of_the_tests():
    text = f"""{HEAD}cases:
- input: file://doc.txt
  expected: file://doc.txt
  vars: {{doc: "file://doc.txt", source: "file:///home/a.pdf"}}
  checks: equals_expected"""
    first, second = (loaded(text, {"p.md": "{doc}", "doc.txt": days}) for days in ("30 days", "14 days"))
    assert sent(first.validated()) == [("system", "30 days"), ("user", "file://doc.txt")]
    assert first.reads.touches({"doc.txt"})
    before, after = first.suite, second.suite
    assert before.cases[0].variables["expected"] == "file://doc.txt"
    assert (before.configuration.id, before.cases[0].id) == (after.configuration.id, after.cases[0].id)
    assert before.test_set_id != after.test_set_id
