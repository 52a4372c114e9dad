import csv
import io

import pytest

from tests.suite_helpers import HEAD, load, refusal, sent

ROWS = [
    ["id", "input", "checks", "critical", "price"],
    ["007", 'Line one\nline "two"; and, more', "valid_json, short", "true", "1,50"],
    ["b", "متى يصل طلبي؟", "contains: 1.10", "", "no"],
]


def saved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def suite_of(content, name="c.csv", more="", prompt="It costs {price}."):
    return load(
        f"{HEAD}{more}checks: {{short: {{max_words: 9}}}}\ncases: {name}", {name: content, "p.md": prompt}
    )


def test_cells_stay_as_typed():
    suite = suite_of(saved())
    assert sent(suite) == [("system", "It costs 1,50."), ("user", ROWS[1][1])]
    assert sent(suite, 1)[0] == ("system", "It costs no.")
    assert [(case.id, case.critical, case.line) for case in suite.cases] == [
        ("007", True, 2),
        ("b", False, 4),
    ]
    assert [check.name for case in suite.cases for check in case.checks] == [
        "valid_json",
        "short",
        "contains: 1.10",
    ]


VARIANTS = {
    "byte-order mark": "\ufeff" + saved(),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "declared separator": "sep=;\n" + saved(delimiter=";"),
    "CRLF": saved().replace("\n", "\r\n"),
    "CR": saved().replace("\n", "\r"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after separators": saved(delimiter="\t", quoting=csv.QUOTE_ALL).replace("\t", ", "),
    "empty rows": saved([[], ROWS[0], [""] * 5, *ROWS[1:], [" "] * 5]),
    "a title": saved([["Support cases, v2", "", ""], [], *ROWS], delimiter=";"),
    "empty columns": saved([["", *row, "", ""] for row in ROWS]),
    "letter case": saved([[" ID", "Input ", "CHECKS", "Critical", "PRICE"], *ROWS[1:]]).replace(
        "true", "TRUE"
    ),
    "a repeated header": saved([*ROWS[:2], ROWS[0], ROWS[2]]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_sheet_saved_another_way_is_the_same_test_set(name):
    assert suite_of(VARIANTS[name]).test_set_id == suite_of(saved()).test_set_id


def test_a_cell_may_hold_yaml():
    (case,) = suite_of('id,checks,vars\na,"[json, {max_words: 2}]",price: 007\n').cases
    assert (len(case.checks), case.variables["price"]) == (2, "007")


def test_an_empty_cell_leaves_the_suites_value():
    suite = suite_of("id,input,checks,price\na,Hi,json,\n", more="vars: {price: 5}\n")
    assert sent(suite)[0] == ("system", "It costs 5.")


def test_a_column_takes_the_spelling_of_the_prompts_variable():
    suite = suite_of("id\tinput\tchecks\tOrder Status\na\tHi\tjson\tlate\n", "c.tsv", prompt="{Order_Status}")
    assert sent(suite)[0] == ("system", "late")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved().encode("utf-16"), "CSV UTF-8"),
        ("id,input\na,café".encode("cp1252"), "c.csv:2: the file is not UTF-8"),
        ("a,b\n1,2\n", "no row names the columns"),
        ("id,input,ID\n", 'two columns are named "id"'),
        ("id,input\na,one, two\n", "c.csv:2: the row has a value in a column without a name"),
        ('id,input\na,Hi\nb,"open\nc,Hi\n', "c.csv:3: a quoted cell is not closed"),
        ("id,input,checks,price,critcal\na,Hi,json,1,true\n", 'did you mean "critical"'),
        ("id,input,checks,price\n,Hi,json,1\n", 'c.csv:2: a case has no "id"'),
    ],
)
def test_a_sheet_that_is_unclear_is_refused(content, message):
    assert message in refusal(suite_of, content)
