"""The comment, the terminal and JUnit: what they say, and that text stays text."""

import html
import json
import random
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import cmarkgfm
import pytest

from prompttest.report import gfm
from prompttest.report.markdown import render_markdown
from prompttest.stored.result import read_result
from tests.conftest import assert_current
from tests.support.project import ROOT, SUITE, cases, suite_text

HOSTILE = (
    "a | b `c` ``` </details> </pre> @name #12 GH-7 <img src=x> [l](http://e.example) www.e.example"
    "\n\n# H\n::error::x ##[error]y \x1b[2J \u202e <!--"
)
GOLDEN = ROOT / "tests/golden"


def to_html(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, options=cmarkgfm.Options.CMARK_OPT_UNSAFE)


class Page(HTMLParser):
    """The tags of rendered markdown, and the text outside code, where GitHub looks for mentions."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.open, self.live_text = [], [], ""
        self.feed(to_html(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag != "br":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.live_text += " " if {"code", "pre"} & set(self.open) else data


def test_the_comment_for_a_blocked_change(project, model):
    old = "You answer for a shop.\nName the order number.\nHand complaints to a person.\n"
    new = "You answer for an online shop.\nHand complaints to a person.\nStay under 20 words.\n"
    inputs = {
        "DEL-1": "متى يصل طلبي رقم 5521؟",
        "CMP-2": "My kettle arrived broken.",
        "LEN-3": "Returns?",
        "FAQ-4": "Hours?",
    }

    def script(asked):
        is_new = "20 words" in asked.system
        if asked.input == inputs["DEL-1"]:
            return "طلبك رقم 5521 يصل غداً." if "order number" in asked.system else "طلبك يصل غداً."
        if asked.input == inputs["CMP-2"]:
            return "Sorry to hear that." if is_new else "Sorry. A colleague will contact you."
        return (
            "Within 30 days."
            if is_new
            else "We are glad to say that it is within 30 days of the day it came."
        )

    model.script = script
    checks = {
        "DEL-1": {"contains": "5521"},
        "CMP-2": {"contains": "colleague"},
        "LEN-3": {"max_words": 9},
        "FAQ-4": {"contains": "30"},
    }
    listed = [
        {"id": id, "input": inputs[id], "checks": [checks[id]], "critical": id == "CMP-2"} for id in inputs
    ]
    project.commit({"prompt.md": old, SUITE: suite_text(listed, every_case=None)})
    project.write({"prompt.md": new})
    ran = project.run("--markdown", project.scratch / "comment.md")
    base = project.git("rev-parse", "HEAD")[:12]
    comment = (project.scratch / "comment.md").read_text(encoding="utf-8")
    for name, text in (("blocked.md", comment), ("blocked.txt", ran.output)):
        # Prices belong to a library, and change with its releases.
        assert_current(GOLDEN / name, re.sub(r"\$[\d.]*\d", "$0.00", text).replace(base, "0" * 12))


@pytest.fixture
def hostile(project, model):
    model.script = lambda asked: HOSTILE + ("" if "NEW" in asked.system and "fails" in asked.input else " ok")
    text = HOSTILE.replace("\n", " ")
    listed = [
        {"id": f"{kind} {text}", "input": kind + HOSTILE, "group": text} for kind in ("fails", "passes")
    ]
    project.change_prompt(listed, checks={text: {"contains": "ok"}}, every_case=[text], reason=HOSTILE)
    project.write({"prompt.md": f"NEW {HOSTILE}"})
    return project.run("--markdown", project.scratch / "comment.md", "--junit", project.scratch / "junit.xml")


def test_hostile_text_stays_text_in_the_comment(project, hostile):
    page = Page((project.scratch / "comment.md").read_text(encoding="utf-8"))
    assert hostile.code == 1 and page.open == []
    assert not {"a", "img", "h1"} & set(page.tags)
    assert not re.search(r"@|#\d|GH-\d|\u202e", page.live_text)
    assert page.tags.count("td") == 5 + 5 + 6 + 4


def test_hostile_text_is_no_command_to_a_terminal_or_a_runner(hostile):
    assert not re.search(r"^\s*::|##\[|\x1b|\u202e", hostile.output, re.MULTILINE)


def test_junit_fails_where_the_gate_does(project, model, hostile):
    root = ElementTree.parse(project.scratch / "junit.xml").getroot()
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("2", "1", "0")
    assert "Fails: 15 of 15 runs" in root.find(".//failure").text
    assert f"{100 * len(model.calls):,} tokens in" in root.find(".//system-out").text


def test_junit_is_red_for_a_reason_that_is_no_case(project):
    project.change_prompt(cases("a", "b"))
    project.write({SUITE: suite_text(cases("a"))})
    project.run("--junit", project.scratch / "junit.xml")
    assert (
        ElementTree.parse(project.scratch / "junit.xml").find(".//failure").get("message")
        == "Case removed: b"
    )


def test_any_text_survives_prose_and_cells_as_itself():
    chance = random.Random(4)
    bits = [
        *"`*_~|\\<>[]()!#@&$:-+=.\"' ",
        " ",
        "a",
        "1",
        "www.",
        "http://",
        "&amp;",
        "x@y.zz",
        ":smile:",
        "GH-1",
        "é",
        "م",
    ]
    for _ in range(2_000):
        text = "".join(chance.choices(bits, k=chance.randint(1, 10)))
        for markdown in (f"- {gfm.prose(text)}", gfm.table(["h"], [[gfm.prose(text)], [gfm.code(text)]])):
            page = Page(markdown)
            assert set(page.tags) <= {"ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}, text
            assert page.tags.count("li") <= 1 and not re.search(r"[@#]|GH-\d|:\w+:", page.live_text), text
            shown = html.unescape(re.sub(r"<[^>]*>", "", to_html(markdown))).replace("\u200b", "")
            assert "".join(text.split()) in "".join(shown.split()), text


def test_a_huge_result_fits_and_says_what_was_dropped(project, hostile):
    result = read_result(project.scratch / "result.json")
    (suite,) = result.suites
    failing = suite.cases[0]
    long = replace(failing.candidate, answers=[replace(failing.candidate.answers[0], text="<الرد> " * 9_000)])
    for case_count, suite_count in ((30, 1), (2_000, 1), (20, 300)):
        many = [replace(failing, id=f"case-{n}", candidate=long) for n in range(case_count)]
        big = replace(suite, cases=many, findings=suite.findings * case_count, prompt_diff="+line\n" * 50_000)
        comment = render_markdown(replace(result, suites=[big] * suite_count))
        assert len(comment.encode()) < 55_000 and "left out to fit" in comment
        assert comment.startswith("## ❌ Needs acceptance") and "Candidate's answer" in comment
        assert Page(comment).open == []


def test_a_green_comment_says_what_it_cannot_see(project):
    project.change_prompt(cases(*(f"c{n}" for n in range(40))))
    project.run("--markdown", project.scratch / "comment.md")
    comment = (project.scratch / "comment.md").read_text(encoding="utf-8")
    assert "could have missed a fall of under 7 points" in comment


def test_report_renders_a_saved_result_again(project, hostile):
    again = project.scratch / "again"
    saved = project.scratch / "result.json"
    assert (
        project.cli("report", saved, "--markdown", again / "comment.md", "--json", again / "result.json").code
        == 0
    )
    for name in ("comment.md", "result.json"):
        assert (again / name).read_bytes() == (project.scratch / name).read_bytes()
    assert project.cli("report", saved).output == hostile.output


@pytest.mark.parametrize(
    ("content", "message"), [("[]", "not a saved result"), (json.dumps({"schema": 3}), "upgrade")]
)
def test_report_refuses_what_it_cannot_read(project, content, message):
    project.write({"saved.json": content})
    ran = project.cli("report", "saved.json")
    assert ran.code == 2 and message in ran.output
