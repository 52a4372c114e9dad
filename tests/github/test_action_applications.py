"""Applications on GitHub: what is kept between pushes, forks, tags and the default branch's cache."""

import pytest

from tests.github.test_action_main_branch import record
from tests.support.github_site import suite
from tests.support.github_workflow import read_yaml, run_workflow
from tests.support.model import FakeModel
from tests.support.project import ROOT, SUITE, cases, git
from tests.support.server import Reply

pytest_plugins = ["tests.support.github_site"]
ALLOW = {"allow-code": "true"}
TAGGING = {"inputs": {**ALLOW, "tag": "true"}, "permissions": {"contents": "write", "pull-requests": "read"}}
APP = """import json, os, time, urllib.request
def answer(request):
    messages = [{{"role": "system", "content": f"{system}"}}, *request["messages"]]
    body = json.dumps({{"model": "gpt-6-luna", "messages": messages}}).encode()
    headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    call = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    text = json.load(urllib.request.urlopen(call))["choices"][0]["message"]["content"]
    return {result}
"""


def app(system="Be kind.", result="text"):
    return {"app.py": APP.format(system=system, result=result)}


def app_suite(**keys):
    keys = {"model": {"provider": "python", "name": "app.py:answer"}, "prompt": None, **keys}
    rule = {"runs": 2, "follow_up": 0}
    return {SUITE: suite(cases=cases("refund", "delivery"), pass_rule=rule, **keys)}


@pytest.fixture
def shop(site):
    site.push({**app(), **app_suite()})
    return site


def tags(site):
    return git(site.github.origin, "tag").split()


@pytest.mark.parametrize("system", ["It breaks refund.", "At {time.time_ns()} it breaks refund."])
def test_an_unrelated_push_keeps_an_acceptance_and_an_edit_of_the_prompt_ends_it(shop, system):
    pull = shop.open(app(system))
    assert pull.run(inputs=ALLOW).verdict == "needs_acceptance"
    assert shop.run(pull.label(), inputs=ALLOW).verdict == "accepted"
    assert shop.run(pull.push({"README.md": "More.\n"}), inputs=ALLOW).verdict == "accepted"
    assert "`refund`" in pull.comment
    assert shop.run(pull.push(app(f"{system[:-1]} badly.")), inputs=ALLOW).verdict == "needs_acceptance"
    assert pull.labels == []


def test_an_unrelated_push_earns_no_second_try(shop, model):
    pull = shop.open(app("It breaks refund."))
    pull.run(inputs=ALLOW)
    model.script = lambda asked: "ok"
    assert shop.run(pull.push({"README.md": "More.\n"}), inputs=ALLOW).verdict == "needs_acceptance"


def test_a_change_of_what_it_makes_of_an_answer_is_a_new_result(shop):
    pull = shop.open(app(result="'no' if 'refund' in str(request) else text"))
    pull.run(inputs=ALLOW)
    shop.run(pull.label(), inputs=ALLOW)
    assert shop.run(pull.push(app(result="text[:1]")), inputs=ALLOW).verdict == "needs_acceptance"
    assert shop.run(pull.push(app(result="text + '!'")), inputs=ALLOW).verdict == "pass"


def test_an_acceptance_holds_in_the_queue_and_after_the_merge_beside_other_files(shop):
    pull = shop.open(app("It breaks refund."))
    pull.run(inputs=ALLOW)
    shop.run(pull.label(), inputs=ALLOW)
    assert shop.run(pull.enqueue(ahead={"notes.txt": "One.\n"}), inputs=ALLOW).verdict == "accepted"
    shop.push({"other.txt": "Two.\n"})
    assert shop.run(pull.land(), inputs=ALLOW).verdict == "accepted"


def test_an_endpoints_pass_is_never_repeated(site):
    with FakeModel() as old, FakeModel() as new:
        old.respond = new.respond = lambda received: Reply(body={"text": "ok"})
        env = {"DESK_BASELINE_URL": old.url, "DESK_CANDIDATE_URL": new.url}
        endpoint = app_suite(model={"provider": "endpoint", "name": "desk"}, depends_on=["main.go"])
        site.push({"main.go": "old\n", **endpoint})
        pull = site.open({"main.go": "new\n"})
        assert pull.run(env=env).verdict == "pass"
        new.respond = lambda received: Reply(body={"text": "wrong"})
        assert pull.run(env=env).verdict == "needs_acceptance"


def test_a_fork_is_accepted_as_not_run_and_runs_in_the_queue(shop, tmp_path):
    mark = tmp_path / "ran"
    files = {"app.py": f"open({str(mark)!r}, 'w')\n" + app("It breaks refund.")["app.py"]}
    pull = shop.open(files, fork=True)
    assert pull.run(inputs=ALLOW).code == 3
    assert pull.dispatch(**ALLOW).verdict == "needs_acceptance"
    assert "Not run: support" in pull.comment
    assert shop.run(pull.label(), inputs=ALLOW).verdict == "accepted"
    assert not mark.exists()

    assert shop.run(pull.enqueue(), inputs=ALLOW).verdict == "needs_acceptance"
    assert "`refund`" in pull.comment and pull.labels == []


def test_a_forks_next_push_ends_the_acceptance_of_not_run(shop):
    pull = shop.open(app("Be brief."), fork=True)
    pull.dispatch(**ALLOW)
    shop.run(pull.label(), inputs=ALLOW)
    assert shop.run(pull.push(app("It breaks refund.")), inputs=ALLOW).code == 3


def test_a_maintainers_run_does_not_test_on_another_branchs_dependencies(shop):
    pull = shop.open({"requirements.txt": "chains==2\n"}, author="dependabot[bot]")
    ran = pull.dispatch(**ALLOW)
    assert (ran.verdict, ran.model_calls) == ("needs_acceptance", 0)
    assert "add any label" in pull.comment


def test_only_a_change_of_behaviour_needs_a_new_version_and_that_never_blocks(shop):
    shop.push(app_suite(version="1"))
    assert shop.open({"README.md": "More.\n"}).run(inputs=ALLOW).verdict == "pass"
    pull = shop.open(app("Be brief."))
    assert pull.run(inputs=ALLOW).verdict == "needs_acceptance"
    assert "version is still 1" in pull.comment
    assert shop.run(pull.push(app_suite(version="2", reason="Brief")), inputs=ALLOW).verdict == "pass"


def test_only_a_change_of_behaviour_gets_a_new_tag_and_drift_finds_the_last(shop, model):
    shop.run(shop.push({"README.md": "One.\n"}), **TAGGING)
    shop.run(shop.push({"README.md": "Two.\n"}), **TAGGING)
    assert tags(shop) == ["prompt/support/1"]
    shop.run(shop.push(app("Be brief.")), **TAGGING)
    shop.run(shop.push({"README.md": "Three.\n"}), **TAGGING)
    assert tags(shop) == ["prompt/support/1", "prompt/support/2"]

    assert shop.run(shop.on_branch("schedule"), inputs=ALLOW).verdict == "pass"
    model.script = lambda asked: "wrong"
    assert shop.run(shop.on_branch("schedule"), inputs=ALLOW).verdict == "needs_acceptance"


def test_after_a_merge_an_unrelated_pull_request_makes_no_call(shop):
    workflow = read_yaml(ROOT / "examples/workflows/application.yml")
    steps = workflow["jobs"]["prompttest"]["steps"]
    # The same action and cache steps, without the minute that installing takes.
    steps[:] = [step for step in steps if "run" not in step]
    steps[-2]["uses"] = "OWNER/prompttest-action@main"
    pull = shop.open(app("Be brief."))
    assert run_workflow(shop, pull.event(), workflow).model_calls == 8
    assert run_workflow(shop, pull.enqueue(), workflow).verdict == "pass"
    assert run_workflow(shop, pull.land(), workflow).verdict == "pass"
    unrelated = run_workflow(shop, shop.open({"README.md": "More.\n"}).event(), workflow)
    assert (unrelated.verdict, unrelated.model_calls) == ("pass", 0)


def test_an_acceptance_does_not_cover_what_a_later_push_does_beside_the_same_requests(shop):
    pull = shop.open(app("It breaks refund."))
    pull.run(inputs=ALLOW)
    shop.run(pull.label(), inputs=ALLOW)
    assert shop.run(pull.push({"uv.lock": "new\n"}), inputs=ALLOW).verdict == "needs_acceptance"


def test_a_tag_that_a_later_push_makes_names_who_accepted_that_behaviour(shop):
    shop.run(shop.push({"README.md": "One.\n"}), **TAGGING)
    accepted = shop.open(app("It breaks refund."))
    accepted.run(inputs=ALLOW)
    shop.run(accepted.label("mo"), inputs=ALLOW)
    accepted.land()
    unrelated = shop.open({"README.md": "Two.\n"})
    unrelated.run(inputs=ALLOW)
    shop.run(unrelated.land(), **TAGGING)
    made = record(shop, "prompt/support/2")
    assert (made.verdict, made.pull_request, made.accepted_by) == ("accepted", 1, "mo")
