"""A workbook's merged cells are read as the sheet shows them."""

import io
import zipfile

import openpyxl
import pytest

from prompttest.suite.validation import find_notes
from tests.support.suites import HEAD, load, refusal


def suite_of(rows, merged, options="", prompt="Be brief.", every_case="equals_expected"):
    """The ranges are written into the file directly, so that they may be huge, and may hide values."""
    book, plain, content = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append([cell or None for cell in row.split(",")])
    book.save(plain)
    ranges = "".join(f'<mergeCell ref="{each}"/>' for each in merged.split())
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            added = f"</sheetData><mergeCells>{ranges}</mergeCells>".encode()
            new.writestr(name, old.read(name).replace(b"</sheetData>", added))
    text = f"{HEAD}every_case: [{every_case}]\ncases:\n- {{file: c.xlsx, {options}}}"
    return load(text, {"c.xlsx": content.getvalue(), "p.md": prompt})


def pairs(suite):
    return [(case.turns[-1]["content"], case.variables["expected"]) for case in suite.cases]


def test_a_merged_cell_is_the_value_of_each_of_its_rows():
    rows = ["group,input,expected,critical,held_out", "money,a,x,yes,yes", ",b", "parcels,c,y"]
    suite = suite_of(rows, "A2:A3 C2:C3 D2:D3 E2:E3")
    assert pairs(suite) == [("a", "x"), ("b", "x"), ("c", "y")]
    flags = [(case.group, case.critical, case.held_out) for case in suite.cases]
    assert flags == [("money", True, True), ("money", True, True), ("parcels", False, False)]


LAYOUTS = {
    "a title": (["Expected", "input,expected", "a,x", "b,x"], "A1:B1"),
    "a tall title": (["Tickets", "", "input,expected", "a,x", "b,x"], "A1:B2"),
    "a tall header": (["input,expected", "", "a,x", "b,x"], "A1:A2 B1:B2"),
    "a header in two rows": (["input,Answer", ",expected,notes", "a,x", "b,x"], "A1:A2 B1:C1"),
    "names under a known one": (["expected,input,Who", ",,owner,author", "x,a", "x,b"], "A1:A2 B1:B2 C1:D1"),
    "a wide column": (["input,,expected", "a,,x", "b,,x"], "A1:B1 A2:B2 A3:B3"),
    "a value for two columns": (["input,notes,expected", "a,x", "b"], "B2:C3"),
    "tall cases": (["input,expected", "a,x", "", "b,x", ""], "A2:A3 B2:B3 A4:A5 B4:B5"),
    "hidden values": (["input,expected", "a,x", "old,old", "b,old"], "A2:A3 B2:B4"),
    "a range to the sheet's end": (["input,expected", "a,x", "b"], "B2:XFD1048576"),
    "a value in a case's later row": (["input,expected,notes", "a,,one", ",x,two", "b,x"], "A2:A3"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_cases(name):
    assert pairs(suite_of(*LAYOUTS[name])) == [("a", "x"), ("b", "x")]


def test_a_heading_across_the_table_is_no_case():
    suite = suite_of(["input,expected", "Billing", "a,x"], "A2:B2")
    assert pairs(suite) == [("a", "x")]
    assert [(note.line, "heading" in note.message) for note in find_notes(suite)] == [(2, True)]


@pytest.mark.parametrize("merged", ["A2:A4 B2:B4", "A2:A4", "B2:B4"])
def test_a_case_over_several_rows_has_the_checks_of_all(merged):
    rows = ["id,input,checks,critical", "one,a,contains: x", ",,valid_json,yes", ",,- {max_words: 3}"]
    (case,) = suite_of(rows, merged, every_case="").cases
    assert [check.kind for check in case.checks] == ["contains", "valid_json", "max_words"] and case.critical


def test_one_input_with_other_variables_is_a_case_for_each():
    suite = suite_of(["input,status,expected", "a,late,x", ",lost,y"], "A2:A3", prompt="It is {status}.")
    assert pairs(suite) == [("a", "x"), ("a", "y")]


def test_a_case_with_two_right_answers_is_refused():
    error = refusal(suite_of, ["text,label", "a,x", ",y"], "A2:A3", "input: text, expected: label")
    assert 'c.xlsx:3: the case that is merged from row 2 has a second "label"' in error


def test_a_merged_text_counts_towards_the_limit_in_each_row():
    rows = ["input,expected", f"a,{'x' * 30_000}", *["b"] * 1_400]
    assert "c.xlsx:1335:" in refusal(suite_of, rows, "B2:B9999")


def test_a_rows_last_cell_may_be_empty():
    suite = suite_of(["input,expected,plan", "a,x,pro", "b,y"], "", prompt="On {plan}.")
    assert [case.variables["plan"] for case in suite.cases] == ["pro", ""]
