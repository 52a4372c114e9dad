import json

import pytest
import yaml

from tests.support.model import error
from tests.support.project import JUDGE, SUITE, cases, suite_text

PROMPT = """\
- role: system
  content: |
    # Rules
    Always name the order. Greet {name}.
    Never mention the weather.
- user: Where is order 1?
- assistant: Order 1 is late.
"""


@pytest.fixture
def suite(project, model):
    needs = {"order": "name the order", "format": "Order 1 is late", "broken": "nothing in the prompt"}
    model.script = lambda asked: "ok" if needs[asked.input] in asked.system else "wrong"
    project.commit(
        {
            "prompt.yaml": PROMPT,
            SUITE: suite_text(cases(*needs), prompt="prompt.yaml", vars={"name": "Sam"}, judge=JUDGE),
        }
    )


def test_coverage_marks_each_instruction_and_example(project, model, suite):
    ran = project.run(command="coverage")
    assert [
        (each["line"], each["text"], each["covered"], each["cases"]) for each in ran.suite["instructions"]
    ] == [
        (4, "Always name the order.", True, ["order"]),
        (4, "Greet {name}.", False, []),
        (5, "Never mention the weather.", False, []),
        (6, "user: Where is order 1?\nassistant: Order 1 is late.", True, ["format"]),
    ]
    assert (ran.code, ran.suite["failing_cases"]) == (0, ["broken"])
    assert ran.output.index("Model: 51 calls") < ran.output.index("2 of 4 instructions are covered")
    # A covered instruction stops after its first wave.
    assert sum("name the order" not in call.system and call.input == "format" for call in model.calls) == 1


def test_coverage_never_calls_an_unanswered_instruction_unnoticed(project, model, suite, no_waiting):
    script = model.script
    model.script = lambda asked: script(asked) if "weather" in asked.system else error(500)
    ran = project.run(command="coverage")
    assert (ran.code, ran.suite["instructions"][2]["covered"]) == (3, None)


def test_coverage_refuses_a_plan_over_max_calls(project, model, suite):
    assert (project.cli("coverage", "--max-calls", 10).code, model.calls) == (2, [])


def test_drafts_go_to_their_own_file_and_count_in_no_verdict(project, model, suite):
    project.run(command="coverage")

    def drafter(asked):
        data = json.loads(asked.input)
        subject = data.get("instruction") or data.get("input")
        return json.dumps({"items": [f"about: {subject}" if subject else "Two rules conflict."]})

    model.script = drafter
    ran = project.cli("draft", "--coverage", project.scratch / "result.json")
    assert ran.code == 0 and "Two rules conflict." in ran.output
    text = (project.root / "support.drafts.yaml").read_text(encoding="utf-8")
    drafts = {draft["id"]: draft for draft in yaml.safe_load(text)}
    assert text.startswith('# Model-drafted by "openai/gpt-6.2-sol"')
    assert [drafts[f"instruction-{n}-1"]["input"] for n in (1, 2)] == [
        "about: Greet {name}.",
        "about: Never mention the weather.",
    ]
    assert (drafts["order-variation-1"]["input"], drafts["order-name-empty"]["vars"]) == (
        "about: order",
        {"name": ""},
    )
    assert not any("checks" in draft for draft in drafts.values())
    assert project.run().result["suites"] == []
    assert project.cli("draft").code == 2


def test_edge_values_need_no_model_and_no_key(project, model, suite):
    del project.env["OPENAI_API_KEY"]
    assert (project.cli("draft", "--no-model").code, model.calls) == (0, [])
    assert len(yaml.safe_load((project.root / "support.drafts.yaml").read_bytes())) == 3


def test_a_drafts_file_is_not_swept_up_by_a_glob(project):
    files = {"t/a.yaml": "[{id: a, input: a}]", "t/support.drafts.yaml": "[{id: d, input: d}]"}
    project.commit({**files, "prompt.md": "Hi", SUITE: suite_text("t/*.yaml")})
    assert "1 case," in project.cli("check").output
