"""The workflows that users paste, acted out step by step on a private repository."""

import pytest

from tests.support.github import RULES
from tests.support.github_site import GOOD, REGRESSED, prompt, suite
from tests.support.github_workflow import read_yaml, run_workflow
from tests.support.model import error
from tests.support.project import OLD_PROMPT, ROOT, SUITE, cases

pytest_plugins = ["tests.support.github_site"]


def least(checkout=None, action=None):
    """The workflow that init writes, with more inputs for two of its steps."""
    workflow = read_yaml(ROOT / "prompttest/onboard/workflow.yml")
    steps = workflow["jobs"]["prompttest"]["steps"]
    steps[0]["with"] |= checkout or {}
    steps[2]["with"] |= action or {}
    return workflow


@pytest.mark.parametrize("first_change", [GOOD, REGRESSED], ids=["green", "red"])
def test_a_second_push_pays_for_little_more_than_half_as_much(site, first_change):
    site.push({SUITE: suite(cases=cases("refund", *"abcdefg"), pass_rule=None)})
    pull = site.open(first_change)
    first = run_workflow(site, pull.event(), least())
    idle = run_workflow(site, pull.label(name="bug"), least())
    second = run_workflow(site, pull.push(prompt("kindly")), least())
    assert (first.code, second.code) == (int(first_change == REGRESSED), 0)
    assert 0 < second.model_calls <= 0.55 * first.model_calls
    assert idle.model_calls == 0 and len(site.github.caches) == 2


def test_a_rerun_after_an_outage_pays_only_for_what_was_missing(site, model):
    pull, working = site.open(GOOD), model.script
    model.script = lambda asked: error(400) if asked.input == "refund" else "ok"
    first = run_workflow(site, pull.event(), least())
    model.script = working
    again = run_workflow(site, first.event, least())
    assert (first.code, again.code, again.model_calls) == (3, 0, 2)


def test_an_unrelated_pull_request_saves_no_cache_and_gets_no_warning(site):
    ran = run_workflow(site, site.open({"README.md": "More.\n"}).event(), least())
    assert (ran.code, ran.commands, site.github.caches) == (0, [], {})


def test_the_label_and_the_queue_work(site):
    pull = site.open(REGRESSED)
    run_workflow(site, pull.event(), least())
    assert run_workflow(site, pull.label(), least()).commands == []
    site.finish_reruns()
    assert all(site.github.is_green(pull.head, rule) for rule in RULES)
    assert run_workflow(site, pull.enqueue(), least()).verdict == "accepted"


TWO_PARTS = {SUITE: suite(prompt=["prompt.md", "more.md"]), "more.md": "Be brief.\n"}
NEW_CASE = {
    SUITE: suite(
        prompt=["prompt.md", "more.md"],
        cases=cases("refund", "delivery", "safety", "gift", critical=["safety"]),
    )
}


@pytest.mark.parametrize("name", ["least.yml", "full.yml"])
@pytest.mark.parametrize(
    ("first", "second", "code"),
    # A new case that the accepted prompt already fails is no regression, on an updated branch either.
    [(GOOD, {"more.md": "No gift.\n"}, 1), (NEW_CASE, GOOD, 1), (GOOD, NEW_CASE, 0)],
)
def test_the_push_judges_two_changes_together_as_an_updated_branch_would(
    site, model, name, first, second, code
):
    workflow = read_yaml(ROOT / "examples/workflows" / name)
    site.push(TWO_PARTS)
    model.script = lambda asked: (
        "wrong" if "politely" in asked.system and "gift" in asked.system + asked.input else "ok"
    )
    pulls = [site.open(first), site.open(second)]
    assert [run_workflow(site, pull.event(), workflow).code for pull in pulls] == [0, 0]
    assert run_workflow(site, pulls[0].land(), workflow).code == 0
    updated = site.open(second).run()
    pushed = run_workflow(site, pulls[1].land(), workflow)
    assert pushed.code == updated.code == code and pushed.model_calls


def test_the_push_of_a_decided_pull_request_calls_no_model_even_in_a_shard(site):
    pull = site.open(REGRESSED)
    pull.run()
    site.run(pull.label())
    event = pull.land()
    runs = [run_workflow(site, event, least(action=inputs)) for inputs in ({}, {"shard": "1/1"})]
    assert [(ran.verdict, ran.model_calls) for ran in runs] == [("accepted", 0), ("shard", 0)]


def test_the_command_for_a_fork_works_and_writes_no_cache_that_others_read(site):
    pull = site.open(GOOD, fork=True)
    assert "gh workflow run" in run_workflow(site, pull.event(), least()).summary
    inputs = {"pull-request": pull.number, "commit": pull.head}
    ran = run_workflow(site, site.on_branch("workflow_dispatch"), least(), inputs)
    assert (ran.verdict, pull.check, site.github.caches) == ("pass", "success", {})


def test_in_the_full_workflow_a_merge_warms_the_next_pull_requests_cache(site):
    full = read_yaml(ROOT / "examples/workflows/full.yml")
    pull = site.open(GOOD)
    first = run_workflow(site, pull.event(), full)
    assert "Tagged" in run_workflow(site, pull.land(), full).summary
    assert run_workflow(site, site.open(prompt("next")).event(), full).model_calls == first.model_calls / 2


@pytest.mark.parametrize(
    "checkout",
    [
        {"sparse-checkout": "docs"},
        {"filter": "blob:none", "persist-credentials": "true"},
        {"ssh-key": "a key"},
        {"ssh-key": "a key", "ssh-user": "org-1", "sparse-checkout": "docs"},
        {"path": "shop"},
    ],
)
def test_every_kind_of_checkout_is_decided(site, checkout):
    check = "def check(answer, variables):\n    return answer == 'ok'\n"
    site.push({SUITE: None, "app/prompt.md": OLD_PROMPT, "app/rules.py": check})
    site.push({f"app/{SUITE}": suite(every_case=[{"python": "rules.py:check"}])})
    pull = site.open({"app/prompt.md": REGRESSED["prompt.md"]})
    action = {"checkout-path": checkout.get("path", ""), "allow-code": "true"}
    ran = run_workflow(site, pull.event(), least(checkout, action))
    assert ran.verdict == "needs_acceptance" and "`refund`" in pull.comment


def test_a_checkout_in_another_folder_names_the_input_for_it(site):
    assert "checkout-path" in run_workflow(site, site.open(GOOD).event(), least({"path": "shop"})).summary


@pytest.mark.parametrize("name", ["cache-dir", "html"])
def test_a_path_that_the_container_would_lose_is_refused_before_any_call(site, tmp_path, name):
    pull = site.open(GOOD)
    for path in (str(tmp_path / "elsewhere"), "../elsewhere", "${{ runner.temp }}/../elsewhere"):
        ran = run_workflow(site, pull.event(), least(action={name: path}))
        assert (ran.code, ran.model_calls) == (2, 0) and "would be deleted" in ran.summary
    assert run_workflow(site, pull.event(), least(action={name: "${{ runner.temp }}/kept"})).code == 0


def test_a_runner_that_does_not_mount_its_temp_folder_runs_without_a_cache(site, tmp_path):
    ran = site.open(GOOD).run(env={"RUNNER_TEMP": str(tmp_path / "unmounted")})
    assert ran.code == 0 and not (tmp_path / "unmounted").exists()
