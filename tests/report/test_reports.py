"""The comment, the terminal and JUnit: what they say, and that text stays text."""

import html
import json
import random
import re
from dataclasses import replace
from html.parser import HTMLParser
from typing import get_args
from xml.etree import ElementTree

import cmarkgfm
import pytest

from prompttest.core.answer import ToolCall
from prompttest.gate.findings import Finding, FindingKind
from prompttest.gate.runs import Run
from prompttest.report import gfm, wording
from prompttest.report.html import render_html
from prompttest.report.markdown import render_markdown
from prompttest.report.terminal import render_terminal
from prompttest.stored.result import read_result
from tests.conftest import assert_current
from tests.support.model import by_rates, completion, error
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

    def priced(asked):
        # The price list belongs to a library, and changes with its releases.
        reply = completion(script(asked))
        reply.body["usage"]["cost"] = 0.002
        return reply

    model.script = priced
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
        assert_current(GOLDEN / name, re.sub(r"\d\.\d+ s", "0.00 s", text).replace(base, "0" * 12))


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
    assert page.tags.count("td") == 5 + 5 + 5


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
        assert comment.startswith("## ❌ Needs acceptance") and "Now (fails)" in comment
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


@pytest.mark.parametrize("count", [6, 150, 2_000])
def test_the_cause_is_within_the_first_twelve_lines(project, model, count):
    model.script = lambda asked: (
        "wrong" if asked.input.endswith("3") and "order" not in asked.system else "ok"
    )
    listed = cases(*(f"c{n}" for n in range(count)))
    rule = {"runs": 1, "follow_up": 10}
    project.commit(
        {"prompt.md": "Be kind.\nName the order.\nBe brief.\n", SUITE: suite_text(listed, pass_rule=rule)}
    )
    project.write({"prompt.md": "Be nice.\nBe brief.\n"})
    project.run("--markdown", project.scratch / "comment.md")
    top = (project.scratch / "comment.md").read_text(encoding="utf-8").split("\n")[:8]
    # On GitHub, the hidden state and a divider add three lines.
    assert top[4].startswith("**Cause:** `prompt.md:2`") and "- Name the order." in top


def test_a_green_comment_says_why_failing_cases_do_not_block(project, model):
    def script(asked):
        is_unlucky = asked.input == "flaky" and "NEW" in asked.system and asked.repeat < 2
        return "wrong" if is_unlucky or asked.input == "failing" else "ok"

    model.script = script
    project.change_prompt(cases("flaky", "failing", "fine"))
    assert project.run("--markdown", project.scratch / "comment.md").code == 0
    comment = (project.scratch / "comment.md").read_text(encoding="utf-8")
    assert "1 flaky case failed at first, but fresh runs showed no real fall" in comment
    assert "1 case failed before this change too" in comment and "❌" not in comment
    assert "| 2 → 2 |" in comment
    assert "It passed all 10 fresh runs" in comment


def test_a_green_comment_calls_no_case_regressed(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.change_prompt(cases(*"abcdefgh"), pass_rule={"decide_by": "checks"})
    assert project.run("--markdown", project.scratch / "comment.md").code == 0
    assert not re.search("❌|regressed", (project.scratch / "comment.md").read_text(encoding="utf-8"))


def test_a_confirmed_regression_does_not_count_as_passing(project, model):
    model.script = lambda asked: (
        "wrong" if asked.input == "a" and "NEW" in asked.system and asked.repeat >= 4 else "ok"
    )
    project.change_prompt(cases("a", "b"))
    assert "support: 1 of 2 cases pass; 2 did before" in project.run().output


def test_a_check_is_named_with_the_cases_own_values(project, model):
    model.script = lambda asked: "no number" if "NEW" in asked.system else "4476"
    project.change_prompt(cases("a", vars={"n": "4476"}), every_case=[{"contains": "{n}"}])
    assert "Check      contains: 4476" in project.run().output


def test_a_clear_rise_in_cost_is_in_the_headline(project, model):
    def script(asked):
        reply = completion("ok")
        reply.body["usage"] = {"prompt_tokens": 0, "completion_tokens": 240 if "NEW" in asked.system else 20}
        return reply

    model.script = script
    project.change_prompt(cases("a", "b", "c"))
    assert "Pass: the checks hold, but a run costs 12.0 times as much" in project.run().output


def commit_sharing_a_prompt(project, count):
    suites = {f"s{n:02}.prompttest.yaml": suite_text(cases(f"c{n}")) for n in range(count)}
    project.commit({"prompt.md": "Be kind.\nName the order.\nBe brief.\n", **suites})
    project.write({"prompt.md": "Be kind.\nBe brief.\n"})


def test_among_many_red_suites_one_is_open_and_a_table_lists_the_others(project, model):
    model.script = lambda asked: "ok" if "order" in asked.system or asked.input == "c0" else "wrong"
    commit_sharing_a_prompt(project, 6)
    project.write({"s05.prompttest.yaml": suite_text(cases("c0"))})
    project.run("--markdown", project.scratch / "comment.md")
    comment = (project.scratch / "comment.md").read_text(encoding="utf-8")
    top = comment.split("\n")[:8]
    assert top[4] == "### ❌ `s01`, and 4 more suites below" and top[6].startswith("**Cause:** `prompt.md:2`")
    assert "| ❌\u00a0`s02` | 0 of 1 case pass; 1 did before | The same edit, at `prompt.md:2` |" in comment
    assert "| ❌\u00a0`s05` | 1 of 1 case pass; 1 did before | Case removed: c5 |" in comment
    assert comment.partition("Each of them in full")[0].count("**Cause:**") == 1


@pytest.mark.parametrize(("count", "is_in_full"), [(2, True), (5, False)])
def test_plan_adds_the_suites_up(project, count, is_in_full):
    commit_sharing_a_prompt(project, count)
    output = project.cli("plan").output
    assert f"The first runs of all {count} suites\nModel: {10 * count} calls" in output
    assert ("blame may add" in output) == is_in_full


@pytest.fixture
def stored():
    return read_result(ROOT / "tests/stored/result-2.json")


def with_findings(result, *findings):
    return replace(result, suites=[replace(result.suites[0], findings=list(findings))], findings=[])


def test_a_line_to_paste_is_whole_and_set_apart_in_every_report(stored):
    line = f"known_failures: [{', '.join(f'long-case-{n}' for n in range(300))}]"
    prose = "They fail on both versions. " * 30 + "Write this:"
    result = with_findings(stored, Finding("failing_on_both", f"{prose}\n{line}"))
    comment = to_html(render_markdown(result))
    assert prose in comment
    assert f"<code>{line}\n</code></pre>" in comment
    assert f"<pre>{line}</pre>" in render_html(result)
    assert f"{prose}\n\n{line}\n" in "\n".join(text for text, _ in render_terminal(result))


@pytest.mark.parametrize("kind", get_args(FindingKind))
def test_no_finding_leaves_a_green_headline(stored, kind):
    assert wording.main_reason(with_findings(stored, Finding(kind))) != wording.main_reason(
        with_findings(stored)
    )


def test_what_blocks_a_change_does_not_hide_its_regressions(stored):
    result = with_findings(stored, Finding("critical"), Finding("version"), Finding("regressed"))
    assert "1 other case regressed" in wording.headline(result)


def test_an_undecided_row_says_why_it_has_no_count(project, model, no_waiting):
    model.script = lambda asked: error(400) if "NEW" in asked.system and asked.input == "a" else "ok"
    project.change_prompt(cases("a", "b"))
    assert re.search(r"a +5/5 +– +undecided +5 runs gave no result", project.run().output)


def test_the_same_call_a_turn_early_is_where_the_runs_part(stored):
    asks = {"role": "assistant", "content": "Are you sure?"}
    agrees = {"role": "user", "content": "Yes."}
    calls = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "1", "name": "refund", "arguments": "{}"}],
    }

    def side(old, passed, *messages):
        run = Run(passed, "Done.", tool_calls=(ToolCall("refund", "{}"),), messages=messages)
        return replace(old, answers=[run])

    case = next(case for case in stored.suites[0].cases if case.is_red)
    before, after = (
        side(case.baseline, True, asks, agrees, calls),
        side(case.candidate, False, calls, asks, agrees),
    )
    suite = replace(
        stored.suites[0], cases=[replace(case, baseline=before, candidate=after, lost_check=None)]
    )
    comment = render_markdown(replace(stored, suites=[suite]))
    assert "| **1: they part here** | `turn 2: refund()` | `turn 1: refund()` |" in comment


def test_the_diff_names_each_file_and_line(project):
    rules = [f"Rule {n}." for n in range(1, 10)]
    files = {"prompt.md": "Be kind.\n{policy}\n", "policy.md": "\n".join(rules)}
    project.commit({**files, SUITE: suite_text(cases("a"), vars={"policy": "file://policy.md"})})
    project.write({"prompt.md": "Be nice.\n{policy}\n", "policy.md": "\n".join(rules[:-1])})
    ran = project.run("--html", project.scratch / "page.html")
    assert ran.suite["prompt_diff"].split("\n") == [
        *["@@ prompt.md:1 @@", "-Be kind.", "+Be nice.", " {policy}"],
        *["@@ policy.md:7 @@", " Rule 7.", " Rule 8.", "-Rule 9."],
    ]
    page = (project.scratch / "page.html").read_text(encoding="utf-8")
    assert re.findall(r'data-number="(\d+)"', page) == ["1", "2", "7", "8"]
