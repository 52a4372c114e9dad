import csv
import io

import pytest

from tests.support.suites import HEAD, failures, load, refusal, sent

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
    "row numbers": saved([[number or "", *row] for number, row in enumerate(ROWS)]),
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
        (saved().encode("utf-16-le"), "CSV UTF-8"),
        ("id,input\na,café".encode("cp1252"), "c.csv:2: the file is not UTF-8"),
        ("1,Hi\n2,Ho\n", "no row names the columns"),
        ("id,input,ID\n", 'two columns are named "id"'),
        ("id,input\na,one, two\n", "c.csv:2: the row has a value in a column without a name"),
        ('id,input\na,Hi\nb,"open\nc,Hi\n', "c.csv:3: a quoted cell is not closed"),
        ("id,input,checks,price,critcal\na,Hi,json,1,true\n", 'rename it to "critical"'),
        ('id,checks,price\na,"contains: a, max_words: 5",1\n', '"max_words" follows another check'),
        ("id,input,checks,price\na,Hi,json,1\nb,Hi\n", "c.csv:3: the row has fewer cells"),
        ("id,price,input,checks\na,1,Hi,json\nb,2\n", "c.csv:3: the row has fewer cells"),
    ],
)
def test_a_sheet_that_is_unclear_is_refused(content, message):
    assert message in refusal(suite_of, content)


@pytest.mark.parametrize(("name", "encoding"), [("c.csv", "utf-16-le"), ("c.txt", "utf-16-be")])
def test_utf_16_with_a_byte_order_mark_is_the_same_test_set(name, encoding):
    content = ("\ufeff" + saved(delimiter="\t", lineterminator="\r\n")).encode(encoding)
    assert suite_of(content, name).test_set_id == suite_of(saved()).test_set_id


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("contains: order #4476", ["contains: order #4476"]),
        ("contains: #4476", ["contains: #4476"]),
        ("contains: ANSWER: B\nshort", ["contains: ANSWER: B", "short"]),
        ("starts_with: Dear:", ["starts_with: Dear:"]),
        ("contains: *urgent*", ["contains: *urgent*"]),
        ("contains: !help", ["contains: !help"]),
        ("contains: &amp; more", ["contains: &amp; more"]),
        ("contains: {price}", ["contains: {price}"]),
        ('contains: "yes" or no', ['contains: "yes" or no']),
        ('contains: "a: b"', ["contains: a: b"]),
        ("regex: [A-Z]+", ["regex: [A-Z]+"]),
        ("- contains: no #1\n- short", ["contains: no #1", "short"]),
        ("max_words: 5 # short", ["max_words: 5"]),
    ],
)
def test_the_text_of_a_check_in_a_cell_needs_no_quotes(cell, names):
    (case,) = suite_of(saved([["checks", "price"], [cell, "1"]])).cases
    assert [check.name for check in case.checks] == names


def test_a_negated_check_and_a_variable_in_a_cell_keep_their_number():
    suite = suite_of("checks,vars\nnot: contains: order #4476,price: item #2\n")
    assert sent(suite) == [("user", "It costs item #2.")]
    assert failures(suite.cases[0], "order #4476") and not failures(suite.cases[0], "order")


def test_a_row_may_leave_out_its_optional_cells():
    suite = suite_of("id,input,checks,price,critical,notes\na,Hi,json,1\nb,Ho,json,2,x\n")
    assert [case.critical for case in suite.cases] == [False, True]


def test_a_line_break_without_quotes_is_found_before_an_optional_column():
    content = "id,input,checks\na,Where is\nmy order?,short\n"
    assert "c.csv:3: the row has fewer" in refusal(suite_of, content, more="every_case: json\n", prompt="Hi")


@pytest.mark.parametrize("inputs", [['"Hi" he said', "Ho"], ['"Open', 'closed"']])
def test_quotes_in_a_plain_tsv_are_text(inputs):
    content = "input\tchecks\tprice\n" + "".join(f"{text}\tjson\t1\n" for text in inputs)
    assert [case.variables["input"] for case in suite_of(content, "c.tsv").cases] == inputs


@pytest.mark.parametrize(
    ("template", "cell", "filled"),
    [
        ("{% for each in docs %}<{{ each }}>{% endfor %}", '["a b","c"]', "<a b><c>"),
        ("{% for each in docs %}<{{ each }}>{% endfor %}", "['a b', 'c']", "<a b><c>"),
        ("{{ docs | join('+') }}", "[1, 2]", "1+2"),
        ("{{ docs.name }}", '{"name": "Sam"}', "Sam"),
        ("Parse {{ docs | upper }}", '{"a":true}', 'Parse {"A":TRUE}'),
    ],
)
def test_a_list_in_a_cell_is_a_list_unless_it_is_printed(template, cell, filled):
    content = saved([["checks", "docs"], ["json", cell]])
    assert sent(suite_of(content, more="template: jinja\n", prompt=template)) == [("user", filled)]


@pytest.mark.parametrize(("cell", "value"), [('["a","b"]', ["a", "b"]), ("[1]", "[1]"), ("['a' 'b']",) * 2])
def test_a_check_gets_a_list_of_texts_from_a_cell_and_the_prompt_gets_it_as_typed(cell, value):
    suite = suite_of(saved([["checks", "price"], ["not_contains: {price}", cell]]))
    assert suite.cases[0].variables["price"] == value
    assert sent(suite) == [("user", f"It costs {cell}.")]
