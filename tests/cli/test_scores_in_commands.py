"""Scores in `plan`, `try`, `compare`, `calibrate` and `import`, and the guide's example."""

import csv
import json
import re

import pytest
import yaml

from tests.gate.test_scores import HELPFUL, IDS, by_version, graded, scored
from tests.support.project import JUDGE, NEW_PROMPT, OLD_PROMPT, ROOT, SUITE, cases, suite_text
from tests.support.suites import examples


@pytest.fixture
def committed(project, model):
    model.script = by_version([3], [5])
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases(*IDS), **scored())})
    return project


def test_the_guides_example(project, model):
    model.script = by_version([5], [3])
    project.commit({"prompt.md": OLD_PROMPT, **examples("scores.md")})
    project.write({"prompt.md": NEW_PROMPT})
    ran = project.run()
    assert [score["name"] for score in ran.suite["scores"]] == ["helpful", "gives_address", "overlap"]
    (finding,) = ran.findings
    assert finding in (ROOT / "docs/scores.md").read_text(encoding="utf-8")


def test_plan_says_how_small_a_fall_can_show(committed):
    output = committed.cli("plan", "support").output
    assert re.search(r"helpful +1 to 5 +0.2 +0.43 +0.9\d", output)
    assert "gives an answer" not in output and "Judge: at most" in output


def test_try_shows_each_score_with_its_reason(committed):
    assert re.search(
        r"Score +helpful: 3\s+It is old\.", committed.cli("try", "support", "--input", "Hello").output
    )


def test_compare_puts_other_prompts_beside_the_suites_own(committed, tmp_path):
    committed.write({"drafts/new.md": NEW_PROMPT, "same.md": "You help customers.\n"})
    outputs = ["--markdown", tmp_path / "out.md", "--html", tmp_path / "out.html"]
    ran = committed.run("support", "--prompt", "drafts/new.md", "same.md", *outputs, command="compare")
    means = {each["prompt"]: each["scores"][0]["mean"] for each in ran.result["models"]}
    assert means == {"prompt.md": 3, "drafts/new.md": 5, "same.md": 3}
    for text in (ran.output, (tmp_path / "out.md").read_text(), (tmp_path / "out.html").read_text()):
        assert "Clearly better: the score helpful is 2.00 higher." in text
        assert "The score helpful is about the same." in text
    assert "For quality, choose drafts/new.md" in ran.output


def test_compare_never_advises_a_model_whose_score_is_clearly_lower(committed, model):
    judge = by_version([5], [2])
    model.script = lambda asked: "new" if asked.model == "gpt-6-other" else judge(asked)
    output = committed.cli("compare", "support", "--model", "openai/gpt-6-other").output
    assert "Clearly worse: the score helpful is 3.00 lower." in output and "Keep openai/" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --model or --prompt"),
        (["--prompt", "absent.md"], "absent.md is not a file"),
        (["--prompt", "prompt.md"], "the same as the suite's own"),
        (["--prompt", "../outside.md"], "outside the repository"),
        (["--prompt", "a.md", "--model", "openai/a", "b.md"], "may be a model or a prompt"),
    ],
)
def test_compare_refuses_before_any_call(committed, model, arguments, message):
    committed.write({"../outside.md": NEW_PROMPT})
    ran = committed.cli("compare", "support", *arguments)
    assert (ran.code, model.calls) == (2, []) and message in ran.output


def test_a_judged_score_is_calibrated_against_peoples_ratings(committed, model, tmp_path):
    ratings = {"a": (5, "5"), "b": (4, "2"), "c": (1, "1,0")}
    model.script = graded(lambda question, repeat: ratings[question["conversation"][0]["content"]][0])
    sheet = tmp_path / "sheet.csv"
    assert committed.cli("calibrate", "--export", sheet).code == 0
    rows = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))

    def label(human):
        with sheet.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"human": human(row["case"])} for row in rows)
        return committed.cli("calibrate", "--labels", sheet)

    assert "write a number from 1 to 5" in label(lambda case: "pass").output
    assert "the judge gave 4 for 2 b" in label(lambda case: ratings[case][1]).output
    (stored,) = json.loads((committed.root / "support.calibration.json").read_text())["criteria"]
    # By hand: the mean squared error is 4/3, and by chance it would be 56/9.
    assert (stored["agreement"]["count"], stored["kappa"], stored["bias"]) == (2, 0.7857, 0.6667)
    committed.write({"prompt.md": NEW_PROMPT})
    assert committed.run().suite["calibrations"][0]["answers"] == 3


def test_import_makes_a_score_of_a_graded_rubric_that_all_tests_have(project):
    graded_rubric = {"type": "llm-rubric", "value": HELPFUL["judge"], "threshold": 0.7, "metric": "Helpful"}
    config = {
        "prompts": ["Say {{word}}"],
        "providers": ["openai:gpt-6-luna"],
        "defaultTest": {"assert": [graded_rubric, {"type": "llm-rubric", "value": "It is polite."}]},
        "tests": [
            {"vars": {"word": "tea"}, "assert": [{"type": "g-eval", "value": "It is about tea."}]},
            {"vars": {"word": "milk"}},
        ],
    }
    project.commit({"promptfooconfig.yaml": yaml.safe_dump(config)})
    assert "is also the score helpful" in project.cli("import", "promptfooconfig.yaml").output
    (path,) = project.root.glob("*.prompttest.yaml")
    suite = yaml.safe_load(path.read_text())
    assert suite["scores"] == {"helpful": {"judge": HELPFUL["judge"], "scale": [0, 1]}}
    assert suite["judge"] == JUDGE and project.cli("check").code == 0
