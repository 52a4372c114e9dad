"""Cost and speed for each version, budgets, and the scores of a classifier."""

import csv
import gzip
import io
import json
import random
import time

import pytest

from prompttest.stats.rises import measure_rise
from prompttest.stats.rule import Rule
from tests.support.model import completion
from tests.support.project import MODEL, SUITE, cases, suite_text

IDS = [f"c{n}" for n in range(9)]


def with_tokens(text, output_tokens):
    reply = completion(text)
    reply.body["usage"] = {"prompt_tokens": 100, "completion_tokens": output_tokens}
    return reply


def longer(asked):
    return with_tokens("ok", (240 if "NEW" in asked.system else 20) + asked.repeat)


def test_each_version_has_its_own_measures_and_cached_answers_count_as_they_first_did(project, model):
    model.script = longer
    project.change_prompt(cases(*IDS))
    first, again = project.run(), project.run()
    for ran in (first, again):
        before, after = (ran.suite[version]["per_run"] for version in ("baseline", "candidate"))
        assert (before["input_tokens"], before["output_tokens"], after["output_tokens"]) == (100, 22, 242)
        assert after["cost_usd"] > 3 * before["cost_usd"] > 0 and after["seconds"] <= after["seconds_p95"]
    assert (first.code, again.result["usage"]["model"]["calls"]) == (0, 0)


@pytest.mark.parametrize("tested", [MODEL, {"provider": "openai", "name": "unpriced-1"}])
@pytest.mark.parametrize(("allowed", "code"), [("+20%", 1), ("5000 %", 0)])
def test_a_rise_over_the_cost_budget_needs_acceptance(project, model, tested, allowed, code):
    model.script = longer
    project.change_prompt(cases(*IDS), budget={"cost": allowed}, model=tested)
    ran = project.run()
    assert (ran.code, [finding["kind"] for finding in ran.suite["findings"]]) == (code, ["budget"] * code)


def test_a_cost_budget_that_cannot_be_checked_is_not_green(project, model):
    def without_usage(asked):
        reply = completion("ok")
        del reply.body["usage"]
        return reply

    model.script = without_usage
    project.change_prompt(cases("a"), budget={"cost": "+20%"})
    assert "The cost budget cannot be checked" in project.run().findings[0]


def test_one_dear_run_is_noise(project, model):
    model.script = lambda asked: with_tokens(
        "ok", 9_000 if "NEW" in asked.system and asked.number < 2 else 20
    )
    project.change_prompt(cases(*IDS), budget={"cost": "+20%"})
    assert project.run().code == 0


def test_a_latency_budget_measures_both_versions_afresh(project, model):
    project.change_prompt(cases(*IDS), budget={"latency": "+50%"})
    project.run()
    model.script = lambda asked: time.sleep(0.6 * ("NEW" in asked.system)) or "ok"
    ran = project.run()
    assert len(model.calls) == 180 and ran.findings[0].startswith("The time of a run rose by")


@pytest.mark.parametrize(
    ("after", "finding"), [(None, "was removed"), ({"cost": "+30%"}, "from +20% to +30%")]
)
def test_loosening_a_budget_changes_the_tests(project, after, finding):
    project.change_prompt(cases("a"), budget={"cost": "+20%"})
    project.write({SUITE: suite_text(cases("a"), budget=after)})
    assert finding in project.run().findings[0]


@pytest.mark.parametrize("budget", [{"cost": 0.2}, {"cost": "-5%"}, {"tokens": "+5%"}, "+20%"])
def test_a_budget_that_is_no_percentage_is_refused(project, budget):
    project.change_prompt(cases("a"), budget=budget)
    assert project.run().code == 2


@pytest.fixture(scope="module")
def two_models(shared):
    return [json.loads(line) for line in gzip.open(shared / "data/two-models/answers.jsonl.gz")]


@pytest.mark.parametrize(("factor", "low", "high"), [(1.4, 0.95, 1), (1, 0, 0.01)])
def test_error_rates_of_a_budget_on_real_answer_lengths(two_models, factor, low, high):
    lengths, chance = [row["march"]["output_tokens"] for row in two_models], random.Random(1)
    red = 0
    for _ in range(200):
        runs = [
            (chance.choices(lengths, k=5), [factor * n for n in chance.choices(lengths, k=5)])
            for _ in range(100)
        ]
        rise = measure_rise("cost", runs, 0.2)
        rise.is_clear = rise.p_value <= Rule().level / 2
        red += rise.is_over_budget
    assert low <= red / 200 <= high


def test_label_scores(project, model):
    given = {"a1": "a", "a2": "b", "a3": "A", "b1": "b", "b2": "I cannot say"}
    model.script = lambda asked: given[asked.input] if "NEW" in asked.system else asked.input[0]
    rows = [{"id": id, "input": id, "expected": id[0]} for id in given]
    check = {"equals": "{expected}", "ignore_case": True}
    project.change_prompt(rows, every_case=[check], pass_rule={"runs": 1, "follow_up": 0})
    suite = project.run().suite
    scores = suite["candidate"]["labels"]
    assert (suite["baseline"]["labels"]["f1"], scores["confusion"]) == (1, [[2, 1, 0], [0, 1, 1]])
    assert [scores[name] for name in ("accuracy", "precision", "recall", "f1")] == pytest.approx(
        [3 / 5, (1 + 1 / 2) / 2, (2 / 3 + 1 / 2) / 2, (4 / 5 + 1 / 2) / 2]
    )


def test_replaying_one_model_name_three_months_apart(project, model, two_models):
    by_question = {row["question"]: row for row in two_models}

    def script(asked):
        answer = by_question[asked.input]["june" if "NEW" in asked.system else "march"]
        return with_tokens(answer["text"], answer["output_tokens"])

    model.script = script
    table = io.StringIO()
    csv.writer(table).writerows(
        [("question", "label"), *((row["question"], row["label"]) for row in two_models)]
    )
    project.write({"primes.csv": table.getvalue()})
    project.change_prompt(
        [{"file": "primes.csv", "input": "question", "expected": "label"}],
        every_case=[{"equals": "{expected}", "ignore_case": True, "within": {"regex": r"(?i)\[(yes|no)\]"}}],
        pass_rule={"runs": 1, "decide_by": "checks"},
    )
    ran = project.run()
    right = [
        {each["name"]: each["right"] for each in ran.suite[side]["labels"]["classes"]}
        for side in ("baseline", "candidate")
    ]
    assert right == [{"no": 352, "yes": 488}, {"no": 490, "yes": 12}]
    assert ran.code == 1 and "Group yes collapsed" in ran.output and "215 → 3" in ran.output
