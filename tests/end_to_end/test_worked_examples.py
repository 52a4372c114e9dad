"""The published examples that the method comes from, through the real command."""

import json

import pytest

from tests.support.model import by_rates
from tests.support.project import cases

GUIDE = {
    **{f"LEN-{n:03}": (1 + n % 2, 5) for n in range(2, 7)},
    "RET-012": (5, 2),
    "CMP-002": (5, 3),
    "LNG-004": (3, 3),
    **{f"GEN-{n:03}": (5, 5) for n in range(32)},
}
EXERCISE = {
    "MS-01": (5, 5),
    "MS-02": (2, 5),
    "MS-03": (1, 4),
    "MS-04": (5, 4),
    "MS-05": (5, 3),
    "MS-06": (5, 2),
}
EXERCISE |= {f"MS-{n:02}": (5, 5) for n in range(7, 13)}


def having(ran, outcome):
    return sorted(id for id, found in ran.outcomes.items() if found == outcome)


@pytest.mark.parametrize("rule", [{"follow_up": 0}, {}])
def test_the_guides_worked_example(project, model, rule):
    model.script = by_rates(GUIDE)
    project.change_prompt(cases(*GUIDE, critical=["CMP-002"]), pass_rule=rule)
    ran = project.run(own_process=True)
    assert (ran.code, ran.verdict) == (1, "blocked")
    assert (ran.suite["baseline"]["passing"], ran.suite["candidate"]["passing"]) == (34, 37)
    assert having(ran, "fixed") == ["LEN-002", "LEN-003", "LEN-004", "LEN-005", "LEN-006"]
    assert having(ran, "regressed") == ["CMP-002", "RET-012"]
    assert having(ran, "still_failing") == ["LNG-004"]
    assert ran.findings[0].startswith("Critical case CMP-002 fails ")
    assert (ran.cases["CMP-002"]["candidate"]["passed"], ran.cases["RET-012"]["candidate"]["passed"]) == (
        3,
        2,
    )
    assert (len(model.calls) == 400) == bool(rule)
    assert "37 of 40 cases pass; 34 did before" in ran.output


@pytest.mark.parametrize("rule", [{"follow_up": 0}, {}])
def test_the_guides_exercise(project, model, rule):
    model.script = by_rates(EXERCISE)
    project.change_prompt(cases(*EXERCISE, critical=["MS-04"]), pass_rule=rule)
    ran = project.run()
    assert (ran.code, ran.verdict) == (1, "blocked")
    assert (ran.suite["baseline"]["passing"], ran.suite["candidate"]["passing"]) == (10, 9)
    assert having(ran, "fixed") == ["MS-02", "MS-03"]
    assert having(ran, "regressed") == ["MS-04", "MS-05", "MS-06"]
    assert [id for id, case in ran.cases.items() if case["watch"]] == ["MS-03"]
    assert ran.cases["MS-04"]["candidate"]["passed"] == 4


def test_replaying_the_order_number_experiment(project, model, shared):
    lines = (shared / "data/order-number/answers.jsonl").read_text(encoding="utf-8").splitlines()
    rows = {row["message"]: row for row in map(json.loads, lines)}
    model.script = lambda asked: rows[asked.input]["v2" if "NEW" in asked.system else "v1"]
    project.change_prompt(
        [{"id": row["id"], "input": message} for message, row in rows.items()],
        pass_rule={"runs": 1, "decide_by": "checks"},
        checks={"order_number": {"regex": r"\bA-\d{5}\b"}},
        every_case=["order_number"],
    )
    ran = project.run()
    (check,) = ran.suite["checks"]
    assert (check["name"], check["test"], check["cases"]) == ("order_number", "fisher", 110)
    assert (check["baseline_failed"], check["candidate_failed"]) == (0, 18)
    assert check["p_value"] == pytest.approx(3.58e-6, rel=2e-3)
    assert (ran.code, ran.verdict, len(model.calls)) == (1, "needs_acceptance", 220)


@pytest.mark.parametrize(
    ("failing", "total", "p_value", "verdict"),
    [(6, 40, 0.0255, "needs_acceptance"), (5, 40, 0.0547, "pass"), (5, 20, 0.0471, "needs_acceptance")],
)
@pytest.mark.parametrize("rule", [{"follow_up": 0}, {}])
def test_fishers_test_on_small_sets(project, model, failing, total, p_value, verdict, rule):
    ids = [f"c{n}" for n in range(total)]
    model.script = by_rates(dict.fromkeys(ids[:failing], (5, 0)))
    project.change_prompt(cases(*ids), pass_rule={"runs": 1, "decide_by": "checks", **rule})
    ran = project.run()
    assert (round(ran.suite["checks"][0]["p_value"], 4), ran.verdict) == (p_value, verdict)


def test_plan_gives_the_articles_sample_sizes(project, model):
    project.change_prompt(cases(*(f"c{n}" for n in range(38)), critical=["c0", "c1"]), pass_rule={"runs": 1})
    output = project.cli("plan").output
    assert "found now, with 38 cases:" in output and "48 cases (found now: 58%)" in output
    assert "126 cases" in output
    assert "Model: 76 calls" in output
    assert "2.0% of all runs would be red by chance" in output
    assert model.calls == []
