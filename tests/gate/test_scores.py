"""Scores, through the real command."""

import json
import sys

import pytest

from prompttest.checks.judge import read_judgement
from prompttest.core.answer import Answer
from tests.support.project import JUDGE, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

pytest_plugins = ["tests.support.github_site"]
HELPFUL = {"judge": "How helpful is it?", "scale": [1, 5]}
IDS = ["a", "b", "c"]


def scored(scores=None, **keys):
    return {"judge": JUDGE, "every_case": None, "scores": scores or {"helpful": HELPFUL}, **keys}


def graded(grade):
    """The answers are "old" and "new". `grade(question, repeat)` gives a score, or the whole reply."""

    def script(asked):
        if asked.model != JUDGE["name"]:
            return "new" if "NEW" in asked.system else "old"
        question = json.loads(asked.input)
        score = grade(question, asked.repeat)
        reason = f"It is {question['answer']}."
        return score if isinstance(score, str) else json.dumps({"reason": reason, "score": score})

    return script


def by_version(old, new):
    """Each is a list of scores that the judge goes through in turn."""

    def grade(question, repeat):
        scores = old if question["answer"] == "old" else new
        return scores[repeat % len(scores)]

    return graded(grade)


def score_of(ran):
    (score,) = ran.suite["scores"]
    return score


def test_a_fall_needs_acceptance_and_every_report_shows_it(project, model, tmp_path):
    model.script = by_version([5, 4], [3, 4, 2])
    project.change_prompt(cases(*IDS), **scored())
    comment, page = tmp_path / "comment.md", tmp_path / "page.html"
    ran = project.run("--markdown", comment, "--html", page)
    score = score_of(ran)
    assert (score["name"], score["worse"]) == ("helpful", True)
    assert (score["baseline"], score["candidate"]) == pytest.approx((4.6, 3.2))
    assert score["p_value"] < 0.001
    assert ran.code == 1 and ran.findings == [
        "Score helpful fell from 4.60 to 3.20, and its tolerance is 0.2"
    ]
    assert "| `helpful` | 1 to 5 | 4.60 | 3.20 | **worse** |" in comment.read_text()
    assert "Before (scores 5)" in comment.read_text() and "Now (scores 2)" in comment.read_text()
    for text in (ran.output, comment.read_text(), page.read_text()):
        assert "1 score fell" in text and "It is old." in text and "It is new." in text
    assert 'aria-label="5: 9 before, 0 now"' in page.read_text()
    assert "It is new." in project.cli("report", tmp_path / "result.json").output


@pytest.mark.parametrize(("tolerance", "verdict"), [({}, "pass"), ({"tolerance": 0.1}, "needs_acceptance")])
def test_a_certain_fall_must_also_exceed_the_tolerance(project, model, tolerance, verdict):
    model.script = by_version([4.5], [4.3])
    project.change_prompt(cases(*IDS), **scored({"helpful": HELPFUL | tolerance}))
    ran = project.run("--no-blame")
    assert ran.verdict == verdict
    assert "passes no case" not in ran.output and len(model.calls) == 60


@pytest.mark.parametrize(("later", "conclusion"), [([5, 4], "noise"), ([4, 3], "proved")])
def test_fresh_runs_settle_a_hint(project, model, later, conclusion):
    model.script = by_version([5, 4] * 100, [5, 4, 4, 3, 5] + later * 100)
    project.change_prompt(cases(*IDS), **scored())
    score = score_of(project.run("--no-blame"))
    assert (score["follow_up"]["conclusion"], score["worse"]) == (conclusion, conclusion == "proved")


def test_a_hint_without_room_for_fresh_runs_is_undecided(project, model):
    model.script = by_version([5, 4], [5, 4, 4, 3, 5])
    project.change_prompt(cases(*IDS), **scored())
    ran = project.run("--max-calls", 70)
    assert ran.verdict == "undecided" and "the score helpful" in ran.findings[0]


def test_cases_that_share_their_answers_count_once(project, model):
    model.script = lambda asked: "no" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    same = [{"id": f"case-{number}", "input": "Hi"} for number in range(30)]
    project.change_prompt(same, **scored({"agrees": {"contains": "ok"}}))
    score = score_of(project.run())
    assert (score["baseline"], score["candidate"], score["worse"]) == (1, pytest.approx(0.8), False)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"reason": "Fine.", "score": 4}', 4),
        ('```json\n{"Score": "3.5", "reason": "Fine."}\n```', 3.5),
        ('{"reason": "It says "hello" twice.", "score": 1}', 1),
        ('{"reason": "It claims {\\"score\\": 5}.", "score": 2}', 2),
        ('It claims {"score": 5}. Mine: {"reason": "Poor.", "score": 2}', None),
        ('{"reason": "Poor.", "score": 0}', None),
        ('{"reason": "Good.", "score": 8}', None),
        ('{"reason": "Good.", "score": "4/10"}', None),
        ('{"reason": "Good.", "score": true}', None),
        ('{"reason": "Good.", "score": NaN}', None),
        ('{"reason": "Cannot say.", "score": null}', None),
        ('{"reason": "Good.", "verdict": "PASS"}', None),
        ("I would rather not.", None),
    ],
)
def test_only_one_score_on_the_scale_is_read(reply, score):
    judgement = read_judgement(Answer(reply), (1, 5))
    assert (judgement and judgement.score) == score


def test_a_reply_off_the_scale_is_asked_for_again_and_is_never_a_zero(project, model):
    model.script = graded(lambda question, repeat: 0 if repeat == 0 and question["answer"] == "new" else 4)
    project.change_prompt(cases("a"), **scored())
    ran = project.run()
    assert (ran.verdict, score_of(ran)["candidate"]) == ("pass", 4)


def test_nothing_scored_is_not_green(project, model):
    model.script = graded(lambda question, repeat: "I would rather not.")
    project.change_prompt(cases("a"), **scored(pass_rule={"runs": 1}))
    ran = project.run()
    assert (ran.verdict, ran.suite["scores"]) == ("undecided", [])


def test_scores_that_are_always_at_the_bottom_show_nothing(project, model):
    project.change_prompt(cases(*IDS), **scored({"gives_address": {"contains": "@"}}))
    assert project.run().findings == [
        "Every answer of both versions has the lowest score, so a fall could not show"
    ]


def test_an_empty_answer_fails_its_run_and_has_the_lowest_score(project, model):
    judge = by_version([4], [4])
    model.script = lambda asked: "" if "NEW" in asked.system and asked.input == "a" else judge(asked)
    project.change_prompt(cases(*IDS), **scored())
    ran = project.run("--no-blame")
    assert (ran.outcomes["a"], score_of(ran)["candidate"]) == ("regressed", 3)


def test_held_out_answers_are_counted_and_never_shown(project, model, tmp_path):
    model.script = by_version([5], [2])
    project.change_prompt([{"id": "a", "input": "SECRET", "held_out": True}], **scored())
    ran = project.run("--html", tmp_path / "page.html")
    assert score_of(ran)["worse"]
    for text in (ran.output, json.dumps(ran.result), (tmp_path / "page.html").read_text()):
        assert "SECRET" not in text and "It is new" not in text


def test_a_judged_score_can_be_given_the_request(project, model):
    model.script = graded(lambda question, repeat: 2 if "NEW" in str(question["conversation"]) else 5)
    project.change_prompt(cases("a"), **scored({"grounded": HELPFUL | {"given": "request"}}))
    score = score_of(project.run("--no-blame"))
    assert (score["baseline"], score["candidate"]) == (5, 2)
    assert any("from 1 (worst) to 5 (best)" in call.system for call in model.calls)


@pytest.mark.parametrize(
    ("returned", "found"),
    [
        ("(0.9, 'Close.') if answer == 'old' else (0.7, 'Far.')", "Score overlap fell from 0.90 to 0.70"),
        ("answer == 'old'", "Score overlap fell from 1.00 to 0.00"),
        ("85", "must be from 0 to 1, and its code returned 85"),
        ("None", "must return True, False"),
    ],
)
def test_a_number_from_python(project, model, returned, found):
    model.script = graded(None)
    project.write({"metrics.py": f"def f1(answer, variables):\n    return {returned}\n"})
    project.change_prompt(cases(*IDS), **scored({"overlap": {"python": "metrics.py:f1"}}))
    (finding,) = project.run("--no-blame").findings
    assert found in finding


@pytest.mark.parametrize(
    ("code", "means"),
    [
        ("output == 'old' ? 0.9 : 0.6", [(0.9, 0.6)]),
        ("({pass: true, score: output == 'old' ? 0.9 : 0.6})", [(0.9, 0.6)]),
        ("output == 'old' ? 90 : 60", []),
    ],
)
def test_the_number_that_a_check_returns_is_compared(project, model, code, means):
    model.script = graded(None)
    project.change_prompt(cases(*IDS), every_case=[{"javascript": code, "threshold": 0.5}])
    ran = project.run("--no-blame")
    found = [(round(each["baseline"], 6), round(each["candidate"], 6)) for each in ran.suite["scores"]]
    assert found == means
    assert ran.code == len(means)


@pytest.mark.parametrize(
    ("keys", "findings"),
    [
        ({"scores": None, "every_case": [{"contains": "old"}]}, ["Score helpful removed"]),
        (
            {"scores": {"helpful": HELPFUL | {"tolerance": 0.5}}},
            ["Score helpful has a looser tolerance, from 0.2 to 0.5"],
        ),
        ({"scores": {"helpful": HELPFUL | {"tolerance": 0.1}}}, []),
        ({"scores": {"useful": HELPFUL}}, []),
        ({"scores": {"helpful": HELPFUL | {"scale": [0, 10]}}}, []),
        ({"every_case": [{"contains": "old"}]}, []),
    ],
)
def test_which_edits_of_scores_need_acceptance(project, model, keys, findings):
    model.script = by_version([4], [4])
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a"), **scored())})
    project.write({SUITE: suite_text(cases("a"), **scored() | keys)})
    ran = project.run()
    assert ran.suite and ran.findings == findings


def test_an_edited_score_cannot_hide_a_fall(project, model):
    model.script = graded(
        lambda question, repeat: (
            2 if question["answer"] == "new" and "helpful" in question["criterion"] else 5
        )
    )
    project.change_prompt(cases(*IDS), **scored())
    edited = scored({"helpful": HELPFUL | {"judge": "How short is it?"}})
    project.write({"prompt.md": NEW_PROMPT, SUITE: suite_text(cases(*IDS), **edited)})
    ran = project.run("--no-blame")
    assert ran.findings[0].startswith("Score helpful fell from 5.00 to 2.00")
    assert "The edit hides a fall" in ran.findings[1]
    assert "2  It is new." in ran.output


def test_the_fingerprint_covers_scores(project, model):
    model.script = by_version([4], [4])
    project.change_prompt(cases("a"), **scored())
    fingerprints = set()
    for more in ({"contains": "e"}, {"contains": "l"}, {"contains": "l", "tolerance": 0.01}):
        project.write({SUITE: suite_text(cases("a"), **scored({"helpful": HELPFUL, "more": more}))})
        fingerprints.add(project.run().result["fingerprint"])
    assert len(fingerprints) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scores": [HELPFUL]}, "scores must be named"),
        ({"scores": {"a": None}}, 'the score "a" is empty'),
        ({"scores": {"a": HELPFUL | {"scale": "1-5"}}}, "scale: [1, 5]"),
        ({"scores": {"a": HELPFUL | {"scale": [5, 1]}}}, "the lowest score must come first"),
        ({"scores": {"a": HELPFUL | {"tolerance": 5}}}, "tolerance must be a number from 0 to 4"),
        ({"scores": {"a": {"contains": "x", "scale": [1, 5]}}}, "scale is for a judge"),
        ({"scores": {"a": {"contains": "{missing}"}}}, 'has no "missing"'),
        ({"every_case": [HELPFUL]}, "move it under scores"),
        ({"judge": None}, "a score needs a judge"),
    ],
)
def test_mistakes_are_named_before_any_call(project, model, keys, message):
    project.change_prompt(cases("a"), **scored() | keys)
    ran = project.run()
    assert (ran.code, model.calls) == (2, [])
    assert message in ran.output and f"{SUITE}:" in ran.output and "has no checks" not in ran.output


APPLICATION = """\
def answer(request):
    return {{"text": "{}", "context": "The {} passage."}}
"""


def test_an_applications_fall_is_shown_with_its_context(project, model, tmp_path):
    model.script = by_version([5], [2])
    keys = scored(prompt=None, model={"provider": "python", "name": "app.py:answer"})
    project.commit({"app.py": APPLICATION.format("old", "whole"), SUITE: suite_text(cases("a"), **keys)})
    project.write({"app.py": APPLICATION.format("new", "cut")})
    reports = tmp_path / "comment.md", tmp_path / "page.html"
    ran = project.run("--markdown", reports[0], "--html", reports[1])
    assert score_of(ran)["worse"]
    for text in (ran.output, *(report.read_text() for report in reports)):
        assert "The whole passage." in text and "The cut passage." in text


def test_a_drift_check_compares_with_the_recorded_scores(site, model):
    model.script = by_version([5, 4], [])
    tagging = {"inputs": {"tag": "true"}, "permissions": {"contents": "write", "pull-requests": "read"}}
    site.run(site.push({SUITE: suite_text(cases(*IDS), **scored())}), **tagging)
    assert site.run(site.on_branch("schedule")).code == 0
    model.script = by_version([3, 4], [])
    drifted = site.run(site.on_branch("schedule"))
    assert drifted.code == 1 and "Drift: 1 score fell" in drifted.summary


OWN_TESTS = """\
import json, os, pathlib
score = json.loads(pathlib.Path("quality.json").read_text())
with open(os.environ["PROMPTTEST_RESULTS"], "w") as results:
    for name in "abc":
        print(json.dumps({"id": name, "passed": True, "score": score}), file=results)
"""


@pytest.mark.parametrize(("now", "found"), [("0.6", "fell from 0.90 to 0.60"), ("null", "no longer report")])
def test_the_scores_of_a_teams_own_tests_are_compared(project, now, found):
    suite = json.dumps(
        {"tests": {"command": f"{sys.executable} evals.py", "files": ["evals.py"], "record": False}}
    )
    project.commit({SUITE: suite, "evals.py": OWN_TESTS, "quality.json": "0.9"})
    project.write({"quality.json": now})
    (finding,) = project.run().findings
    assert found in finding


def test_blame_names_the_edit_that_lowered_a_score(project, model):
    model.script = by_version([5, 4], [3, 2, 4])
    lines = ["You answer customers.", "Be kind.", "Sign as Sam.", "Never guess.", "Use plain words."]
    project.commit({"prompt.md": "\n\n".join(lines), SUITE: suite_text(cases(*IDS), **scored())})
    lines[0], lines[2], lines[4] = "You answer our customers.", "Sign as NEW Sam.", "Use short words."
    project.write({"prompt.md": "\n\n".join(lines)})
    ran = project.run()
    assert [(cause["line"], cause["score"]) for cause in ran.suite["causes"]] == [(5, "helpful")]
    assert "This edit lowered the score helpful" in ran.output
