"""What `compare` tells its reader."""

import re

from tests.support.model import completion
from tests.support.project import SUITE, cases, suite_text


def compare(project, ids, *models):
    project.commit({"prompt.md": "Answer.", SUITE: suite_text(cases(*ids))})
    page = project.scratch / "page.html"
    ran = project.run("support", "--model", *models, "--html", page, command="compare")
    assert ran.code == 0, ran.output
    return ran.output, page.read_text(encoding="utf-8")


def test_a_case_shows_its_input_and_the_winners_passing_answer(project, model):
    model.script = lambda asked: "ok, right" if asked.model == "good" and asked.repeat else "wrong"
    output, page = compare(project, [f"question{n}" for n in range(8)], "openai/good")
    assert re.findall(r'class="model-answer" dir="ltr">(.*?)<', page)[:3] == [
        "question0",
        "wrong",
        "ok, right",
    ]
    assert "won by openai/good" in page
    assert "For quality, choose openai/good" in output


def test_a_cheaper_model_is_advised_unless_it_is_clearly_worse(project, model):
    def script(asked):
        reply = completion("wrong" if asked.model == "bad" else "ok")
        reply.body["usage"]["cost"] = {"bad": 0.001, "cheap": 0.005, "same": 0.01}.get(asked.model, 0.01)
        return reply

    model.script = script
    output, page = compare(project, "abcdefghij", "openai/bad", "openai/cheap", "openai/same")
    assert "consider openai/cheap: it costs 50% less" in output
    # The suite's own model and "same" have one place in the chart.
    assert re.findall(r'translate\((-?\d+)\)"', page) == ["0", "0", "0", "-22"]
