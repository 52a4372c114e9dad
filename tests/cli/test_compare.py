"""`prompttest compare`: the suite's model beside others."""

import json

import pytest

from prompttest.core.serialize import from_json, to_json
from prompttest.explain.compare import ModelComparison
from prompttest.report.compare import render_markdown
from prompttest.report.html.compare import render_compare_html
from tests.stored.test_stored_formats import assert_holds, sample
from tests.support.model import completion, error
from tests.support.project import JUDGE, MODEL, OLD_PROMPT, SUITE, Project, cases, suite_text
from tests.support.providers_fake import FakeProviders

ONCE = {"runs": 1, "required": 1}
TWELVE = cases(*"abcdefghijkl")


def write(project, listed, **keys):
    project.write({"prompt.md": OLD_PROMPT, SUITE: suite_text(listed, **{"pass_rule": ONCE, **keys})})


def compare(project, *arguments):
    return project.run("support", "--model", *arguments, command="compare")


def failing(by_model):
    """A script: each model fails the cases whose letters it is given."""
    return lambda asked: "wrong" if asked.input in by_model.get(asked.model, "") else "ok"


def test_cases_lost_and_won_and_what_is_noise(project, model):
    model.script = failing({MODEL["name"]: "a", "close": "bc", "bad": "abcdefghij"})
    write(project, TWELVE)
    ran = compare(project, "openai/close", "--model", "openai/bad")
    own, close, bad = ran.result["models"]
    assert (ran.code, ran.result["schema"], own["passing"], close["passing"], bad["passing"]) == (
        0,
        1,
        11,
        10,
        2,
    )
    assert (close["lost"], close["won"], close["quality"]["is_clear"]) == (["b", "c"], ["a"], False)
    # Nine cases lost and none won, two-sided, for two models.
    assert bad["quality"]["p_value"] == pytest.approx(2 * 2 / 2**9)
    assert "within the noise" in ran.output and "openai/bad: Clearly worse" in ran.output
    project.cli("run", "--all")
    assert len(model.calls) == 36


def test_more_models_need_more_evidence_and_repeats_are_none(project, model):
    model.script = failing({"bad": "abcdef", "one": "a"})
    write(project, TWELVE)
    assert compare(project, "openai/bad").result["models"][1]["quality"]["is_clear"]
    assert not compare(project, "openai/bad", "openai/one").result["models"][1]["quality"]["is_clear"]
    write(project, cases("a"), pass_rule={"runs": 20, "required": 20})
    assert not compare(project, "openai/one").result["models"][1]["quality"]["is_clear"]


def test_cost_and_labels(project, model):
    model.script = lambda asked: "yes" if asked.model != MODEL["name"] or asked.input < "g" else "no"
    write(
        project,
        cases(*"abcdef", expected="yes") + cases(*"ghijkl", expected="no"),
        every_case=["equals_expected"],
    )
    own, other = compare(project, "openai/gpt-4o-mini").result["models"]
    assert (own["labels"]["accuracy"], other["labels"]["accuracy"], other["is_alias"]) == (1, 0.5, True)
    assert other["per_run"]["cost_usd"] == pytest.approx((100 * 0.15 + 20 * 0.6) / 10**6)
    assert other["cost"]["is_clear"]
    assert compare(project, "openai/gpt-4o-mini").result["models"][1]["latency"] is None


def test_a_model_that_fails_leaves_the_others_whole(project, model):
    model.script = lambda asked: error(404, "no such model") if asked.model == "gone" else "ok"
    write(project, cases("a", "b"))
    ran = compare(project, "openai/gone", "openai/there", "--html", "page.html", "--markdown", "page.md")
    _, gone, there = ran.result["models"]
    assert (ran.code, gone["complete"], gone["lost"], gone["quality"], there["passing"]) == (
        3,
        0,
        [],
        None,
        2,
    )
    assert "no such model" in ran.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["anthropic/claude-haiku-5-5"], "set ANTHROPIC_API_KEY"),
        (["gpt-6.2-sol"], "is not a model"),
        (["openai/a,openai/b"], "is not a model"),
        (["openai/gpt-6-luna"], "is the suite's own model"),
        (["python/app.py:answer"], "is an application"),
        (["{provider: openai, nmae: b}"], 'did you mean "name"?'),
        (["openai/b", "--max-calls", 1], "needs 2 calls"),
    ],
)
def test_mistakes_cost_no_call(project, model, arguments, message):
    write(project, cases("a"))
    ran = compare(project, *arguments)
    assert (ran.code, model.calls) == (2, []) and message in ran.output


def test_an_application_chooses_its_own_model(project):
    write(project, cases("a"), model={"provider": "python", "name": "app.py:answer"})
    project.write({"app.py": "def answer(request):\n    return request['params'].get('model', 'ok')\n"})
    ran = compare(project, "openai/b")
    assert ran.code == 2 and "change the model in the application" in ran.output
    assert compare(project, "{params: {model: small}}").result["models"][1]["lost"] == ["a"]


def test_which_parameters_carry_over(tmp_path):
    schema = {"type": "object"}
    params = {"max_completion_tokens": 50, "stop": "END", "reasoning_effort": "low"}
    params["response_format"] = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    with FakeProviders() as fake:
        project = Project(tmp_path, fake.env)
        write(project, cases("a"), model={**MODEL, "params": params, "headers": {"X-Team": "one"}})
        own_params = "{provider: openai, name: gpt-6-luna, params: {reasoning_effort: high}}"
        ran = compare(
            project, "openai/b", "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash", own_params
        )
    _, same, claude, gemini, tuned = ran.result["models"]
    assert (ran.code, same["params"], tuned["params"]) == (0, params, {"reasoning_effort": "high"})
    output = {"format": {"type": "json_schema", "schema": schema}}
    assert claude["params"] == {"max_tokens": 50, "stop_sequences": ["END"], "output_config": output}
    assert (gemini["params"]["maxOutputTokens"], gemini["params"]["responseJsonSchema"]) == (50, schema)
    assert claude["params_left_out"] == ["reasoning_effort"] and "do not carry over" in ran.output
    with_header = [
        each.api for each in fake.conversations if "x-team" in map(str.lower, each.received.headers)
    ]
    assert len(with_header) == 2 and not {"messages", "gemini"} & set(with_header)


@pytest.mark.parametrize("start", ["", "provider: openai, name: b, "])
def test_a_parameter_can_be_a_file_beside_the_suite(project, model, start):
    files = {"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a"), pass_rule=ONCE), "stop.json": '["END"]'}
    project.write({f"evals/{name}": text for name, text in files.items()})
    missing = compare(project, f"{{{start}params: {{stop: file://stops.json}}}}")
    assert (missing.code, model.calls) == (2, [])
    assert "--model:1: evals/stops.json does not exist" in missing.output
    assert "evals/--model" not in missing.output
    assert compare(project, f"{{{start}params: {{stop: file://stop.json}}}}").code == 0
    assert [call.body["stop"] for call in model.calls if "stop" in call.body] == [["END"]]


def test_a_judge_among_the_models_is_said(project, model):
    model.script = lambda asked: (
        "ok" if asked.input == "a" else '{"reason": "Fine.", "verdict": "pass", "pass": true}'
    )
    write(project, cases("a"), judge=JUDGE, every_case=[{"judge": "Is kind."}])
    ran = compare(project, f"openai/{JUDGE['name']}")
    assert ran.code == 0 and "is also the judge" in ran.output


def test_held_out_text_is_withheld_and_other_text_stays_text(project, model):
    model.script = lambda asked: completion("ok" if asked.model != "b" else f"<img src=x> {asked.input}")
    hidden = {"input": "SECRET", "held_out": True, "checks": [{"not": {"contains": "SECRET"}}]}
    write(project, [{"id": "<b>@team|x", "input": "open"}, hidden])
    ran = compare(project, "openai/b", "--html", "page.html", "--markdown", "page.md")
    page, markdown = ((project.root / name).read_text() for name in ("page.html", "page.md"))
    assert len(ran.result["models"][1]["lost"]) == 2
    assert "secret" not in (page + markdown + ran.output + json.dumps(ran.result)).lower()
    assert "&lt;img src=x&gt; open" in page and "<b>@" not in page and "`<b>@team\\|x`" in markdown
    assert page.count("<circle") == 2
    assert "1 held-out case did not run" in compare(project, "openai/b", "--no-held-out").output


def test_format_1_opens_whole():
    comparison = from_json(ModelComparison, sample("compare-1.json"))
    assert_holds(json.loads(to_json(comparison)), json.loads(sample("compare-1.json")))
    assert "Clearly worse" in render_markdown(comparison) and "<svg" in render_compare_html(comparison)
