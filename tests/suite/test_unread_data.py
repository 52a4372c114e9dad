"""Nothing written is ignored: it changes a request or a check, or the user is told."""

import csv
import io
import json
import random

import pytest

from prompttest.core.errors import InputError
from prompttest.suite.validation import find_notes
from tests.support.suites import HEAD, JUDGE, load, loaded, refusal, sent

SHORT = "every_case: [{max_words: 60}]\n"
JUDGED = JUDGE + "every_case: [{judge: It is polite.}]\n"
CODE = "every_case: [{python: 'c.py:f'}]\n"
FILES = {"c.py": "def f(answer, variables): ...", "doc.md": "{doc}"}


def table(content, checks=SHORT):
    return f"{HEAD}{checks}cases: c.csv", {**FILES, "c.csv": content}


def inline(cases, checks=SHORT, prompt="p.md"):
    return f"{HEAD.replace('p.md', prompt)}{checks}cases:\n{cases}", FILES


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        (table("id,topic,question\na,x,Why?\nb,y,How?\n"), '"topic", "question" are never sent'),
        (table("id,question\na,Why?\n", JUDGED), "write {file: c.csv, input: question}"),
        (table("input,conversation\nHi,User: Hello\n", JUDGED), '"conversation" is never sent'),
        (table("id,input,doc\na,Sum up,A\nb,Sum up,B\n"), "put {doc} in the prompt"),
        (table("id,comment\na,Great\nb,Awful\n"), '"comment" is never sent'),
        (table("id,q,expected\na,Why?,x\nb,How?,y\n", "every_case: equals_expected\n"), '"q" is never sent'),
        (inline("- {id: a, input: Hi, vars: {tier: gold}}\n- {id: b, input: Hi}"), '"tier" is never sent'),
        (table("id,input,expected\na,Hi,x\n"), 'c.csv:2: no check reads "expected"'),
        (table("id,input,Expected Output\na,Hi,x\n"), 'no check reads "expected_output"'),
        (inline("- {id: a, input: Hi, vars: {expected: x}}"), 'no check reads "expected"'),
        (table("id,input,__expected2\na,Hi,x\n", JUDGED), "promptfoo's form"),
        (table("id,input,must_contain\na,Hi,x\n", JUDGED), "looks like a check"),
        (table("id,input,not_contains\na,Hi,x\n"), "looks like a check"),
        (table("id,input,holdout\na,Hi,x\n"), 'rename it to "held_out"'),
        (inline("- {id: a, input: Hi, vars: {checks: [json]}}", JUDGED), '"checks" looks like a check'),
        (inline("- {id: a, input: Hi, vars: {critical: true}}"), '"critical" under vars'),
        (inline("- {id: a, input: Hi}", SHORT + "vars: {checks: [json]}\n"), 'yaml:4: "checks" under vars'),
        (inline("- {id: a, input: Hi, vars: {input: Ho}}"), "both as a key and under vars"),
        (inline("- id: a\n  input: !include q.txt"), 'yaml:6: unknown YAML tag "!include"'),
        (inline("- id: a\n  input: Is #4476 late?"), 'write input: "Is #4476 late?"'),
        (inline("- id: a\n  input: Hi\n  vars: {tier:\u00a0gold}"), "yaml:7: the line has a no-break space"),
        (inline("- {id: a, vars: {doc: 'file://gone.md'}}", prompt="doc.md"), "gone.md does not exist"),
        (inline("- {id: a, vars: {doc: 'file://../a.md'}}", prompt="doc.md"), "outside the repository"),
        (table("id,input,expected\na\n", "every_case: json\n"), "fewer cells"),
        (
            (inline("- {id: a}", prompt="p.yaml:a")[0], {"p.yaml": "b: !env B\na: !file a.md"}),
            "p.yaml:2: unkn",
        ),
    ],
)
def test_data_that_is_lost_refuses_a_candidate_in_one_message_but_not_a_baseline(suite, message):
    errors = refusal(load, *suite)
    assert message in errors
    assert errors.count("help:") == 1
    assert not loaded(*suite).problems


@pytest.mark.parametrize(
    ("suite", "names"),
    [
        (table("id,input,notes\na,Hi,first\nb,Hi,second\n"), '"notes"'),
        (table("id,checks,description\na,json,first\nb,max_words: 3,second\n"), '"description"'),
        (table("input,language,criticality,checksum\nHi,en,1,2\n"), '"language", "criticality", "checksum"'),
        (table("input,origin\nHi,a\nHi,b\n" + "".join(f"Q{n},c\n" for n in range(30))), '"origin"'),
        (table("id,input,expected,unused\na,Hi,,\n"), None),
        (table("id,input,expected,topic\na,Hi,x,A\nb,Hi,y,B\n", JUDGED), None),
        (table("id,input,contains\na,Hi,x\n", CODE), None),
        (table("id,input,must_contain\na,Hi,x\n", "every_case: {contains: '{Must_Contain}'}\n"), None),
        (inline("- {id: a, input: Hi}", SHORT + "vars: {shop: Pans}\n"), '"shop"'),
        (inline("- id: a #12\n  input: !!str 5 # five\n- id: b\n  input: note:\u00a0voilà\u00a0!"), None),
    ],
)
def test_what_is_harmless_gets_at_most_one_line(suite, names):
    expected = [f"neither the prompt nor a check reads {names}"] if names else []
    assert [note.message for note in find_notes(load(*suite))] == expected


def test_a_row_without_an_input_among_others_gets_a_line():
    (note,) = find_notes(load(*table("id,input\na,Hi\nb,\n")))
    assert (note.line, note.message.partition(",")[0]) == (3, "the row has no input")


def test_an_application_gets_every_variable_but_expected():
    suite = f"model: {{provider: python, name: 'c.py:f'}}\n{SHORT}cases: c.csv"
    first, second = load(suite, {**FILES, "c.csv": "question,plan\nWhy?,a\nHow?,b\n"}).cases
    assert (first.id[:6], second.id[:6]) == ("a-why-", "b-how-")
    assert "no check reads" in refusal(load, suite, {**FILES, "c.csv": "question,expected\nWhy?,a\n"})


@pytest.mark.parametrize(
    ("header", "row", "checks", "prompt"),
    [
        ("input,expected", "Hi {n},x", SHORT, "Hi"),
        ("id,input", "c{n},Hi", "", "Hi"),
        ("id,input", "c{n},Hi", "every_case: equals_expected\n", "Hi"),
        ("id,input", "c{n},Hi", SHORT, "Hi {name}"),
        ("id,input,checks", "c{n},Hi,contians: {n}", "", "Hi"),
        ("id,input,critical", "c{n},Hi,maybe", SHORT, "Hi"),
        ("id,input", "c{n},Hi,more", SHORT, "Hi"),
        ("id,input", "same,Hi {n}", SHORT, "Hi"),
    ],
)
def test_one_mistake_in_every_row_is_one_message(header, row, checks, prompt):
    suite, files = table("\n".join([header, *(row.format(n=n) for n in range(50))]), checks)
    errors = refusal(load, suite, {**files, "p.md": prompt})
    assert errors.count("help:") == 1
    assert "and more)" in errors


WORDS = ["order", "#4476", "B: yes", "007", "1.10", "a, b", "!now", "*x*", "& co", "née", "- 1", "?", "it's"]


def random_suite(chance):
    """A prompt, checks for every case, and rows."""
    columns = chance.sample(["plan", "city", "notes", "origin", "expected", "checks", "group"], 4)
    variables = [name for name in columns if name in ("plan", "city", "origin")]
    prompt = "Answer." + "".join(f" {{{name}}}" for name in variables if chance.random() < 0.5)
    checked = [name for name in variables if chance.random() < 0.3] + ["expected"] * ("expected" in columns)
    every_case = [{"max_words": 60}, *({"contains": f"{{{name}}}"} for name in checked)]
    rows = [{name: f"w{n} {chance.choice(WORDS)} z" for name in ("input", *columns)} for n in range(3)]
    return prompt, every_case, rows


def written(rows, form):
    """The suite's `cases` and its files. A row's `checks` is the text of a `contains` check."""
    if form in ("csv", "tsv"):
        text = io.StringIO()
        writer = csv.DictWriter(text, rows[0], delimiter="," if form == "csv" else "\t")
        writer.writeheader()
        for row in rows:
            writer.writerow({**row, "checks": f"contains: {row['checks']}"} if "checks" in row else row)
        return f"c.{form}", {f"c.{form}": text.getvalue()}
    records = [{**row, "checks": [{"contains": row["checks"]}]} if "checks" in row else row for row in rows]
    if form == "jsonl":
        return "c.jsonl", {"c.jsonl": "\n".join(map(json.dumps, records))}
    # As a person types it, without quotes.
    lines = []
    for row in rows:
        lines += ["", f"- input: {row['input']}", "  vars:"]
        lines += [
            f"    {k}: {v}" for k, v in row.items() if k not in ("input", "expected", "checks", "group")
        ]
        lines += [f"  expected: {row['expected']}"] if "expected" in row else []
        lines += ["  checks:", f"  - contains: {row['checks']}"] if "checks" in row else []
        lines += [f"  group: {json.dumps(row['group'])}"] if "group" in row else []
    return "\n".join(lines), {}


def load_rows(prompt, every_case, rows, form):
    cases, files = written(rows, form)
    return load(f"{HEAD}every_case: {json.dumps(every_case)}\ncases: {cases}", {"p.md": prompt, **files})


def effects(suite):
    """What each case sends, and what its checks look for."""
    return [
        (
            sent(suite, index),
            case.group,
            [
                (check.id, [case.variables[name] for name in check.evaluator.variables])
                for check in case.checks
            ],
        )
        for index, case in enumerate(suite.cases)
    ]


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "inline"])
def test_a_change_to_one_written_thing_has_an_effect_or_is_reported(form):
    chance, outcomes = random.Random(form), []
    for _ in range(400):
        prompt, every_case, rows = random_suite(chance)
        try:
            before = load_rows(prompt, every_case, rows, form)
        except InputError:
            assert form == "inline", "only YAML without quotes may be invalid"
            continue
        row = chance.choice(rows)
        column = chance.choice(list(row))
        row[column] += f" {chance.choice(WORDS)}"
        try:
            after = load_rows(prompt, every_case, rows, form)
        except InputError:
            outcomes.append("error")
            continue
        if effects(before) != effects(after):
            outcomes.append("effect")
            continue
        assert any(f'"{column}"' in note.message for note in find_notes(after)), (column, rows)
        outcomes.append("note")
    assert {"effect", "note"} <= set(outcomes)
