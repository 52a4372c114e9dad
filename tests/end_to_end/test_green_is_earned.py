"""Ways in which a real regression could end green, or a harmless change red."""

import random
import re
from xml.etree import ElementTree

import pytest

from prompttest.stored.result import read_result
from tests.support.model import by_rates, completion, error
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

IDS = [f"c{n}" for n in range(40)]
BASE = {"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a", "b"))}


def kinds(ran):
    return [finding["kind"] for finding in ran.suite["findings"]]


@pytest.mark.parametrize("rule", [{}, {"follow_up": 0}])
def test_a_case_that_fails_one_check_can_still_lose_another(project, model, rule):
    def script(asked):
        if asked.input != "a":
            return "ok"
        return "long " * 70 + ("a full refund" if "NEW" in asked.system else "")

    model.script = script
    checks = [{"max_words": 60}, {"not_contains": "refund"}]
    project.change_prompt(cases("a", "b"), every_case=checks, pass_rule=rule)
    ran = project.run()
    assert (ran.code, ran.outcomes["a"]) == (1, "regressed")
    (finding,) = ran.suite["findings"]
    assert (finding["case"], finding["checks"]) == ("a", ["not_contains: refund"])
    assert (
        finding["candidate"]["passed"] == 0 and finding["baseline"]["passed"] == finding["baseline"]["runs"]
    )


def test_a_baseline_that_passes_no_case_needs_acceptance(project, model):
    model.script = lambda asked: "Sorry, something went wrong."
    project.change_prompt(cases("a", "b"))
    ran = project.run()
    assert (ran.verdict, kinds(ran)) == ("needs_acceptance", ["blind"])
    assert ran.suite["never_passed"] == ["contains: ok"]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (error(413, "too large"), "needs_acceptance"),
        (completion("ok, but", finish_reason="length"), "needs_acceptance"),
        (completion(None), "undecided"),
    ],
)
def test_one_case_that_neither_version_answers_is_not_green(project, model, reply, verdict):
    model.script = lambda asked: reply if asked.input == "a" else "ok"
    project.change_prompt(cases("a", "b"))
    assert project.run().verdict == verdict


def test_an_outage_of_the_baseline_alone_does_not_hide_a_regression(project, model):
    model.script = lambda asked: "ok" if asked.input == "b" else "wrong" * ("NEW" in asked.system)
    project.change_prompt(cases("a", "b"))
    assert project.run().findings == ["The accepted version gave only empty answers for a"]


@pytest.mark.parametrize("is_literal", [True, False])
def test_how_a_check_is_spelled_does_not_change_what_is_found(project, model, is_literal):
    def script(asked):
        is_dropped = "NEW" in asked.system and (int(asked.input) + asked.repeat) % 8 == 0
        # The other check is unsteady on both versions, and hides the fall from the suite as a whole.
        greeting = "Hello" * (random.Random(f"{asked.system}{asked.input}{asked.repeat}").random() < 0.5)
        return f"{greeting} order {'' if is_dropped else asked.input}"

    model.script = script
    orders = [str(4400 + n) for n in range(40)]
    own = [
        {"id": id, "input": id, "checks": [{"contains": id if is_literal else "{input}"}]} for id in orders
    ]
    project.change_prompt(own, every_case=[{"contains": "Hello"}], pass_rule={"decide_by": "checks"})
    (finding,) = project.run().suite["findings"]
    assert (finding["kind"], finding["baseline"]["passed"], finding["candidate"]["passed"]) == (
        "check",
        200,
        175,
    )


def test_falls_in_different_checks_add_up_in_the_suite_as_a_whole(project, model):
    words = ["one", "two", "three", "four"]

    def script(asked):
        number = IDS.index(asked.input)
        return " ".join(
            w for w in words if not ("NEW" in asked.system and number < 16 and w == words[number % 4])
        )

    model.script = script
    rule = {"runs": 1, "decide_by": "checks"}
    project.change_prompt(cases(*IDS), every_case=[{"contains": word} for word in words], pass_rule=rule)
    ran = project.run()
    assert kinds(ran) == ["suite"] and ran.suite["overall"]["candidate_failed"] == 16


def test_a_class_that_collapses_is_red_although_accuracy_rises(project, model):
    labels = ["fraud"] * 12 + ["billing"] * 88

    def script(asked):
        row = int(asked.input)
        if "NEW" in asked.system:
            return "billing"
        return "other" if row >= 80 else labels[row]

    model.script = script
    rows = [{"id": f"r{n}", "input": str(n), "expected": label} for n, label in enumerate(labels)]
    project.change_prompt(rows, every_case=["equals_expected"], pass_rule={"runs": 1, "decide_by": "checks"})
    ran = project.run()
    assert (ran.suite["baseline"]["passing"], ran.suite["candidate"]["passing"]) == (80, 88)
    assert [(each["kind"], each["group"]) for each in ran.suite["findings"]] == [("group", "fraud")]


def test_a_harmless_change_to_a_prompt_that_many_suites_share_is_green(project, model):
    def script(asked):
        rate = random.Random(asked.input).choice([0, 0.3, 0.5, 0.7, 0.9, 1, 1, 1])
        return (
            "ok" if random.Random(f"{asked.system}{asked.input}{asked.repeat}").random() < rate else "wrong"
        )

    model.script = script
    suites = {
        f"s{n}.prompttest.yaml": suite_text(cases(*(f"{n}-{id}" for id in IDS[:12]))) for n in range(12)
    }
    project.commit({"prompt.md": OLD_PROMPT, **suites})
    project.write({"prompt.md": NEW_PROMPT})
    ran = project.run()
    assert ran.code == 0 and "flaky" in ran.output


def test_a_green_report_says_what_this_baseline_could_have_missed(project, model):
    def missed_points():
        comment = project.scratch / "comment.md"
        project.run("--no-cache", "--markdown", comment)
        return int(re.search(r"missed a fall of under (\d+) points", comment.read_text())[1])

    project.change_prompt(cases(*IDS))
    assert missed_points() == 7
    model.script = by_rates({id: (2, 4) if n % 2 else (4, 2) for n, id in enumerate(IDS)})
    project.change_prompt(cases(*IDS), pass_rule={"decide_by": "checks"})
    assert missed_points() > 20


@pytest.mark.parametrize("name", ["prompttest.yaml", "s.prompttests.yaml"])
def test_no_suite_at_either_commit_is_an_error(project, name):
    project.commit({"prompt.md": OLD_PROMPT, name: BASE[SUITE]})
    project.write({"prompt.md": NEW_PROMPT})
    ran = project.run()
    assert ran.code == 2 and f"if {name} is one, rename it" in ran.output


def test_a_suite_is_found_in_any_letter_case(project):
    project.commit({"prompt.md": OLD_PROMPT, "s.PromptTest.YAML": BASE[SUITE]})
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().suite["name"] == "s"


def test_a_base_that_is_the_head_is_an_error_and_the_base_is_always_named(project):
    base = project.commit(BASE)
    ran = project.run()
    assert ran.code == 2 and f"no change from main at {base[:12]}" in ran.output
    project.write({"README.md": "unrelated"})
    for arguments in ([], ["--all"]):
        assert f"Compared with main at {base[:12]}." in project.run(*arguments).output


def test_a_suite_outside_a_sparse_checkout_is_an_error(project):
    project.commit(
        {"app/p.md": OLD_PROMPT, f"tests/{SUITE}": suite_text(cases("a"), prompt="../app/p.md"), **BASE}
    )
    project.git("sparse-checkout", "set", "app")
    project.write({"app/p.md": NEW_PROMPT})
    ran = project.run()
    assert ran.code == 2 and f"tests/{SUITE} is outside the sparse checkout" in ran.output


def test_a_suite_with_a_non_ascii_name_runs_in_a_locale_that_is_not_utf_8(project, model):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    model.script = by_rates({"a": (5, 0)})
    project.commit({"prompt.md": OLD_PROMPT, "grüße.prompttest.yaml": BASE[SUITE]})
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run(own_process=True).outcomes["a"] == "regressed"


def test_junit_fails_exactly_where_the_gate_is_red(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.change_prompt(cases(*"abcdefgh"), pass_rule={"decide_by": "checks"})
    junit = project.scratch / "junit.xml"
    assert project.run("--junit", junit).code == 0
    assert ElementTree.parse(junit).getroot().get("failures") == "0"


def test_a_long_prompt_is_stored_once_whatever_each_case_fills_in(project):
    rules = "".join(f"Rule {n} is to be kind.\n" for n in range(1_000))
    prompt = f"Order {{order}}.\n{rules}Be nice. " * 2 + "Order {order}."
    own = [{"id": id, "input": id, "vars": {"order": id}} for id in IDS]
    project.commit({"prompt.md": prompt, SUITE: suite_text(own, pass_rule={"runs": 1})})
    project.write({"prompt.md": prompt + "NEW"})
    project.run()
    path = project.scratch / "result.json"
    assert path.stat().st_size < 4 * len(prompt)
    last = read_result(path).suites[0].cases[-1]
    assert last.candidate.messages[0]["content"] == prompt.replace("{order}", "c39") + "NEW"


def test_requests_that_are_too_large_together_are_refused(project, model):
    own = cases(*(f"c{n}" for n in range(200)))
    prompt = "Be nice to the customer at all times, if you please.\n" * 70_000
    project.commit({"prompt.md": prompt, SUITE: suite_text(own)})
    project.write({"prompt.md": prompt + "NEW"})
    ran = project.run()
    assert (ran.code, model.calls) == (2, []) and "add up to over 500,000,000 characters" in ran.output


def test_cases_that_share_a_lucky_baseline_are_one_piece_of_evidence(project, model):
    same = [{"id": name, "input": "Where is it?", "vars": {"name": name}} for name in IDS]
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(same)})
    project.write({"prompt.md": "You answer {{name}}."})
    model.script = lambda asked: (
        "wrong" if re.search(r"c\d*[0-3]\.", asked.system) and not asked.repeat else "ok"
    )
    ran = project.run()
    assert (ran.code, ran.suite["overall"]["candidate_failed"], ran.suite["overall"]["p_value"]) == (0, 16, 1)


@pytest.mark.parametrize("only_baseline", [False, True])
def test_an_error_does_not_quote_a_held_out_case(project, model, only_baseline):
    def script(asked):
        is_refused = "zebra" in asked.input and not (only_baseline and "NEW" in asked.system)
        return error(400, f"invalid input: {asked.input}") if is_refused else "ok"

    model.script = script
    project.change_prompt([*cases("a"), {"id": "h", "input": "zebra", "held_out": True}])
    ran = project.run()
    assert "a held-out case met an error" in ran.findings[0] and "zebra" not in ran.output + str(ran.result)


def test_cases_without_ids_stay_themselves_when_the_prompt_reads_more(project):
    rows = [{"input": f"Question {n}", "vars": {"tier": "gold"}, "critical": True} for n in range(2)]
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(rows)})
    stricter = suite_text(rows, every_case=[{"contains": "ok"}, {"max_words": 5}])
    project.write({"prompt.md": "You answer {{tier}} customers.", SUITE: stricter})
    assert project.run().findings == []
    project.write({SUITE: suite_text(rows, every_case=[{"max_words": 5}])})
    assert "Check contains: ok removed" in project.run().findings[0]


def test_a_few_cases_far_over_their_budget_are_red(project, model):
    def script(asked):
        reply = completion("ok")
        reply.body["usage"]["completion_tokens"] = 2000 if "NEW" in asked.system else 20
        return reply

    model.script = script
    project.change_prompt(cases("a", "b"), pass_rule={"runs": 2}, budget={"cost": "+20%"})
    assert kinds(project.run()) == ["budget"]


def test_a_critical_case_that_collapsed_blocks_however_few_the_follow_ups(project, model):
    model.script = lambda asked: (
        "wrong" if asked.input == "a" and ("NEW" in asked.system or not asked.repeat) else "ok"
    )
    project.change_prompt(cases("a", "b", critical=["a"]), pass_rule={"runs": 20, "follow_up": 1})
    assert project.run().verdict == "blocked"


def test_one_slip_of_a_critical_case_is_not_blamed_on_the_edit(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and not asked.repeat else "ok"
    project.change_prompt(cases("a", critical=["a"]))
    ran = project.run()
    assert ran.verdict == "needs_acceptance" and "Cause" not in ran.output


def test_correcting_a_held_out_critical_case_does_not_publish_it(project, model):
    def suite(days):
        hidden = {"id": "h", "input": "zebra", "held_out": True, "critical": True}
        return [*cases("a"), {**hidden, "checks": [{"contains": days}]}]

    model.script = lambda asked: "ok 60" if "NEW" in asked.system else "ok 30"
    project.change_prompt(suite("30"))
    project.write({SUITE: suite_text(suite("60"))})
    ran = project.run()
    assert ran.outcomes["h"] == "regressed" and "zebra" not in ran.output + str(ran.result)


def test_the_cause_counts_the_check_that_a_held_out_case_lost(project, model):
    model.script = lambda asked: "no" if "NEW" in asked.system and asked.input == "x" else "ok"
    hidden = {"id": "h", "input": "x", "held_out": True, "checks": [{"contains": "never"}]}
    project.change_prompt([*cases("a"), hidden])
    (cause,) = project.run().suite["causes"]
    assert (cause["counts"]["undone"]["passed"], cause["counts"]["kept"]["passed"]) == (15, 0)
