"""What the pages hold, read without a browser."""

import json
import re
from html.parser import HTMLParser

from prompttest.core.serialize import from_json
from prompttest.explain.coverage import Coverage
from prompttest.report.html import render_coverage_html
from tests.report.pages import samples
from tests.report.pages.samples import ESCAPED_CONTROLS, MARKUP, OLD, SHOP, case_of
from tests.support.project import ROOT, SUITE, cases, suite_text


class Page(HTMLParser):
    """A page's elements, its text with single spaces, and the data that its script is given."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.data, self._parts = [], [], []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("td", "th", "dd"):
            self._parts.append(" ")

    def handle_data(self, text):
        if self.cdata_elem not in ("script", "style"):
            self._parts.append(text)
        elif self.elements[-1][1].get("type") == "application/json":
            self.data.append(json.loads(text))

    def values(self, tag, attribute):
        return [each[attribute] for name, each in self.elements if name == tag and attribute in each]

    def has_in_order(self, *texts):
        return bool(re.search(".*?".join(map(re.escape, texts)), self.text))


def with_everything(saved):
    return samples.with_labels(samples.with_a_change(samples.with_an_agent(saved)), ["no", "yes"])


def test_markup_and_controls_stay_text_everywhere(saved, render):
    result, spoilt = with_everything(saved), MARKUP + ESCAPED_CONTROLS
    clean, page = Page(render(result)), Page(render(samples.spoilt(result)))
    assert {tag for tag, _ in page.elements} <= {tag for tag, _ in clean.elements}
    assert page.values("script", "type") == clean.values("script", "type")
    assert not [name for _, each in page.elements for name in each if name.startswith("on")]
    assert "made" not in page.values("b", "id")
    assert not set("\x1b\x00\u202e") & set(page.source)
    for text in ("support", "RET-012", "returns", "Answers no longer say when.", "yes"):
        assert text + spoilt in page.text
    assert page.data[0][1]["sides"][1]["runs"][0]["text"] == SHOP["RET-012"][3] + spoilt


def test_the_page_has_the_comments_order(saved, render):
    page = Page(render(samples.with_a_change(saved)))
    assert page.has_in_order(
        "Blocked: 1 critical case fails",
        "prompt.md:2. Removing this broke 4 cases (RET-012, DEL-004, CMP-002, HLD-001): 0 of 60 runs",
        "A failing case: CMP-002",
        "Cases that pass, of 7 6 → 3",
        "Each group",
        "What else changed",
        "- {contains: by May}",
        "What was tested",
        "CMP-002 complaints 5/5 0/5 regressed Fails order_number. Critical.",
    )


def test_every_link_to_a_case_has_its_row(saved, render):
    page = Page(render(samples.with_a_change(saved)))
    links = {link[1:] for link in page.values("a", "href") if "case=" in link}
    assert len(links) == 4 and links <= set(page.values("details", "id"))


def test_checks_count_passes_and_those_of_one_case_are_left_to_it(shop):
    page = Page(shop / "report.html")
    assert "Result order_number 30/35 15/35 no clear difference Changes to the prompt" in page.text
    assert page.values("rect", "width")[-2:] == ["85.7%", "42.9%"]


def test_a_large_set_leads_with_its_confusion_matrix(saved, render):
    saved["suites"][0]["cases"] += [case_of(saved, "GEN-001") | {"id": f"c{n}"} for n in range(50)]
    page = Page(render(samples.with_labels(saved, ["no", "yes"])))
    assert page.has_in_order(
        "Accuracy 100.0% → 62.5%",
        "no answered as yes: 0 → 3",
        "Before answered →expected ↓ no yes no 4 yes 4",
        "Now answered →expected ↓ no yes no 1 3 yes 4",
        "no 100% → 100% 100% → 25% 100% → 40%",
        "A failing case",
    )
    shades = [name for name in page.values("td", "class") if "shade" in name]
    assert shades[2:] == ["passed shade-2", "failed shade-4", "passed shade-5"]


def test_a_picture_is_in_the_page_once_and_other_files_are_only_named(saved, render):
    result = samples.with_an_agent(saved)
    result["suites"].append(result["suites"][0] | {"name": "second"})
    source = render(result).read_text(encoding="utf-8")
    assert [source.count(samples.encoded(name)) for name in samples.FILES] == [1, 0, 0]
    assert "invoice.pdf" in source


def test_a_green_page_says_why_it_is_green(project, model):
    model.script = lambda asked: "wrong" if asked.input == "broken" else "ok"
    project.change_prompt(cases("fine", "broken"), pass_rule={"runs": 1})
    assert project.run("--html", project.scratch / "page.html").verdict == "pass"
    page = Page(project.scratch / "page.html")
    assert page.has_in_order("1 case failed before this change too", "still failing", "so it does not block")
    assert {"badge still_failing", "badge unchanged_pass"} <= set(page.values("span", "class"))


def test_no_suite_is_affected(project):
    project.commit({"prompt.md": OLD, SUITE: suite_text(cases("a"))})
    project.write({"README.md": ""})
    project.run("--html", project.scratch / "page.html")
    assert Page(project.scratch / "page.html").has_in_order(
        "Pass: no suite is affected", "Compared with main"
    )


def test_a_saved_result_gives_the_same_page(saved, render, shop):
    assert render(saved).read_bytes() == (shop / "report.html").read_bytes()


def test_what_the_first_release_stored_still_renders(render):
    result = json.loads((ROOT / "tests/stored/result-1.json").read_bytes())
    page = Page(render(result))
    assert all(case["id"] in page.text for case in result["suites"][0]["cases"])
    assert page.has_in_order("Cause", "A failing case")
    coverage = from_json(Coverage, (ROOT / "tests/stored/coverage-1.json").read_text(encoding="utf-8"))
    assert "instructions are covered" in render_coverage_html(coverage)


def test_coverage_shows_the_instructions_in_order_with_their_marks(project, model):
    lines = [
        "Always say ok.",
        "Never write <b id=made>bold</b> or </style> tags.",
        "DHL هي شركة الشحن لدينا.",
    ]
    model.script = lambda asked: "ok" if lines[0] in asked.system and asked.input == "a" else "wrong"
    project.commit({"prompt.md": "\n".join(lines), SUITE: suite_text(cases("a", "broken"))})
    project.run("--html", project.scratch / "page.html", command="coverage")
    page = Page(project.scratch / "page.html")
    assert page.has_in_order(
        "support: 1 of 3 instructions are covered",
        "with the whole prompt: broken",
        f"1 {lines[0]} ✓ covered by a 2 {lines[1]} ○ not noticed 3 {lines[2]} ○ not noticed",
    )
    assert page.values("div", "dir") == ["ltr", "ltr", "rtl"]
    assert not {"b", "script"} & {tag for tag, _ in page.elements}


def test_coverage_names_its_origin_and_keeps_a_case_that_only_started_badly(project, model):
    def script(asked):
        failures = {"unlucky": 3, "broken": 99}[asked.input]
        return "ok" if "Always" in asked.system and asked.repeat >= failures else "wrong"

    model.script = script
    commit = project.commit(
        {"prompt.md": "Always say ok.\nBe kind.", SUITE: suite_text(cases("unlucky", "broken"))}
    )
    ran = project.run("--html", project.scratch / "page.html", command="coverage")
    assert ran.suite["failing_cases"] == ["broken"]
    assert ran.suite["instructions"][0]["cases"] == ["unlucky"]
    for text in (ran.result["date"], commit[:12], "openai/gpt-6-luna", "broken (failed 5 of 5)"):
        assert text in ran.output and text in Page(project.scratch / "page.html").text
