"""Pushes that land several pull requests at once, as the merge queue's do."""

import pytest

from tests.github.test_action_main_branch import TAGGING, record, tags
from tests.support.github import Token
from tests.support.github_site import GOOD, REGRESSED, prompt, suite
from tests.support.project import OLD_PROMPT, SUITE, cases, git

pytest_plugins = ["tests.support.github_site"]
README = {"README.md": "More.\n"}
SECOND_SUITE = {"two.md": OLD_PROMPT, "two.prompttest.yaml": suite(prompt="two.md")}


def accept(site, change, by="wren"):
    pull = site.open(change)
    pull.run()
    assert site.run(pull.label(by)).verdict == "accepted"
    return pull


def recorded(site):
    records = [record(site, tag) for tag in tags(site)]
    return {each.suite: (each.verdict, each.pull_request, each.accepted_by) for each in records}


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_acceptance_survives_anywhere_in_the_batch(site, method, order):
    pulls = [accept(site, {**REGRESSED, "notes.txt": "Why.\n"}), site.open(README)]
    event = site.land_together(pulls[::order], method)
    assert site.run(event).model_calls == 0
    ran = site.run(event, **TAGGING)
    assert (ran.code, ran.verdict, recorded(site)) == (0, "accepted", {"support": ("accepted", 1, "wren")})


def test_each_suite_is_tagged_with_its_own_pull_request(site):
    site.push(SECOND_SUITE)
    pulls = [accept(site, REGRESSED), accept(site, {"two.md": REGRESSED["prompt.md"]}, by="mo")]
    assert site.run(site.land_together(pulls), **TAGGING).code == 0
    assert recorded(site) == {"support": ("accepted", 1, "wren"), "two": ("accepted", 2, "mo")}


def test_a_later_pass_on_the_same_suite_does_not_hide_the_acceptance(site):
    first = accept(site, REGRESSED)
    second = site.open({SUITE: suite(cases=cases("refund", "delivery", "safety", "x", critical=["safety"]))})
    assert site.run(second.enqueue(ahead=REGRESSED)).verdict == "pass"
    assert site.run(site.land_together([first, second]), **TAGGING).verdict == "accepted"
    assert recorded(site) == {"support": ("accepted", 1, "wren")}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("change", "verdict"), [(GOOD, "pass"), (REGRESSED, "needs_acceptance")])
def test_an_acceptance_covers_no_other_change_in_the_batch(site, order, change, verdict):
    site.push(SECOND_SUITE)
    pulls = [accept(site, REGRESSED), site.open({"two.md": change["prompt.md"]})]
    ran = site.run(site.land_together(pulls[::order]), **TAGGING)
    assert ran.code == (0 if verdict == "pass" else 1)
    assert recorded(site) == {"support": ("accepted", 1, "wren"), "two": (verdict, 2, None)}


def test_a_further_regression_on_top_of_an_accepted_one_is_red(site):
    pulls = [accept(site, REGRESSED), site.open(prompt("breaks refund", "breaks delivery"))]
    ran = site.run(site.land_together(pulls), **TAGGING)
    assert ran.code == 1 and recorded(site) == {"support": ("needs_acceptance", 2, None)}


def test_a_suite_that_was_broken_only_in_mid_push_is_compared_over_the_whole_push(site):
    pulls = [site.open({SUITE: "cases: ["}), site.open({SUITE: suite(), **REGRESSED})]
    assert site.run(site.land_together(pulls)).verdict == "needs_acceptance"


def test_a_push_that_does_not_lead_back_to_the_old_head_is_compared_with_it(site):
    elsewhere = site.push(GOOD, "elsewhere").sha
    event = site.push(REGRESSED)
    event.payload["before"] = elsewhere
    assert site.run(event).verdict == "needs_acceptance"


def test_a_moved_base_starts_no_run_so_only_an_update_or_the_push_finds_a_clash(site, model):
    site.push({SUITE: suite(cases=cases("a", "b"))})
    model.script = lambda asked: "wrong" if asked.input == "c" and "politely" in asked.system else "ok"
    new_prompt, new_case = site.open(GOOD), site.open({SUITE: suite(cases=cases("a", "b", "c"))})
    assert new_prompt.run().code == new_case.run().code == 0
    new_case.land()
    assert new_prompt.check == "success"
    assert site.run(new_prompt.enqueue()).code == site.run(new_prompt.push({})).code == 1
    assert site.run(new_prompt.land()).code == 1


def test_a_tag_refused_after_a_workflow_changed_names_the_right_permission(site):
    event = accept(site, REGRESSED).land()
    site.push({".github/workflows/ci.yml": "on: push\n"})
    log = site.run(event, **TAGGING).log
    assert '"workflows" permission' in log and "contents: write" not in log and not tags(site)
    site.github.tokens["ghs_app"] = Token(TAGGING["permissions"] | {"workflows": "write"})
    site.run(event, inputs={"tag": "true", "github-token": "ghs_app"})
    assert recorded(site) == {"support": ("accepted", 1, "wren")}


def delete_tags(site):
    git(site.github.origin, "tag", "--delete", *tags(site))


def test_the_next_push_makes_a_refused_tag_with_who_accepted(site):
    event = accept(site, REGRESSED).land()
    next_push = site.push({".github/workflows/ci.yml": "on: push\n"})
    assert site.run(event, **TAGGING).code == 3
    assert site.run(next_push, **TAGGING).code == 0
    assert recorded(site) == {"support": ("accepted", 1, "wren")}
    assert "refund regressed" in record(site, *tags(site)).findings[0]


def test_a_push_that_overtakes_the_merge_records_who_accepted(site):
    event = accept(site, REGRESSED).land()
    overtaking = site.push(README)

    def before(line):
        if line.startswith("POST"):
            site.github.before = lambda line: None
            site.run(overtaking, own_process=True, **TAGGING)

    site.github.before = before
    assert site.run(event, **TAGGING).code == 0
    assert recorded(site) == {"support": ("accepted", 1, "wren")}


@pytest.mark.parametrize("version", [None, "v2"])
def test_a_deleted_tag_is_made_again_with_who_accepted_that_version(site, version):
    site.push({SUITE: suite(version=version and "v1")})
    site.run(accept(site, {**REGRESSED, SUITE: suite(version=version, reason="Shorter")}).land(), **TAGGING)
    delete_tags(site)
    fewer = suite(version=version, reason="Shorter", cases=cases("refund", "safety", critical=["safety"]))
    site.run(accept(site, {SUITE: fewer}, by="mo").land(), **TAGGING)
    assert recorded(site) == {"support": ("accepted", 1, "wren")}


def test_an_acceptance_that_never_reached_the_branch_is_not_recorded(site):
    site.push({}, "release")
    accept(site, REGRESSED)
    backport = site.open(REGRESSED, base="release")
    backport.run()
    assert site.run(backport.label()).verdict == "accepted"
    backport.land()
    site.push(REGRESSED)
    site.run(site.push(README), **TAGGING)
    assert recorded(site) == {"support": ("first record", None, None)}


def test_no_tag_is_made_while_github_cannot_say_who_accepted(site):
    accept(site, REGRESSED).land()
    site.github.fail("GET /search", times=99)
    ran = site.run(site.push(README), **TAGGING)
    assert (ran.code, tags(site)) == (3, [])
