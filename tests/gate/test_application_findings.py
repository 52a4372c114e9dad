"""What the gate makes of an application's calls, beside the checks of its answers."""

import pytest

from tests.support.model import completion, error
from tests.support.project import SUITE, cases, suite_text

ASK = """import json, os, time, urllib.request
def ask(system, question, **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    body = json.dumps({"model": "gpt-6-luna", "messages": messages, **more}).encode()
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    call = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(call))["choices"][0]["message"]["content"]
def answer(request):
    q = request["messages"][-1]["content"]
"""
PLAIN = "return ask('Be kind.', q)"
CACHING = """file = os.path.expanduser('~/' + q)
if not os.path.exists(file): open(file, 'w').write(ask('Be kind!', q))
return open(file).read()"""


def app(body):
    return {"app.py": ASK + "".join(f"    {line}\n" for line in body.splitlines())}


def run_change(project, before, after, *options, ids=("order", "refund"), files=None, **keys):
    model = {"provider": "python", "name": "app.py:answer"}
    project.commit({**app(before), SUITE: suite_text(cases(*ids), model=model, prompt=None, **keys)})
    project.write({**app(after), **(files or {})})
    (project.scratch / "home").mkdir(exist_ok=True)
    return project.run(*options)


def test_a_candidate_that_caches_its_answers_is_undecided(project):
    ran = run_change(project, PLAIN, CACHING, "--concurrency", 1)
    assert ran.verdict == "undecided"
    assert "cache=False" in ran.output


def test_the_repair_of_a_cache_can_be_accepted(project):
    ran = run_change(project, CACHING, PLAIN, "--concurrency", 1)
    assert ran.verdict == "needs_acceptance"
    assert "accepted version called its model in some runs" in ran.findings[0]


def test_more_cut_off_calls_are_a_finding_though_the_checks_pass(project, model):
    model.script = lambda asked: completion(
        "ok", finish_reason="length" if "max_tokens" in asked.body else "stop"
    )
    ran = run_change(project, PLAIN, "return ask('Be kind.', q, max_tokens=3)")
    assert ran.verdict == "needs_acceptance"
    assert "in 10 runs, against 0 before" in ran.findings[0]


@pytest.mark.parametrize(("before", "verdict"), [("plain", "needs_acceptance"), ("probing", "pass")])
def test_a_rejected_call_counts_where_it_is_new(project, model, before, verdict):
    model.script = lambda asked: error(400, "Unsupported: top_k") if "top_k" in asked.body else "ok"
    probing = f"try: return ask('Be kind.', q, top_k=3)\nexcept OSError: {PLAIN}"
    ran = run_change(project, probing if before == "probing" else PLAIN, probing + " # Edited.")
    assert ran.verdict == verdict


@pytest.mark.parametrize("body", ["raise ValueError('no key')", "return ''"])
def test_only_crashes_or_empty_answers_on_both_versions_may_be_an_outage(project, body):
    broken = f"if q == 'order': {body}\n{PLAIN}"
    assert run_change(project, broken, broken + " # Edited.").verdict == "undecided"
    assert run_change(project, broken, broken + " # Edited.", known_failures=["order"]).verdict == "pass"


def test_the_diff_marks_the_time_and_keeps_a_word_that_is_also_an_input(project):
    text = "return ask(f'It is {{time.time_ns()}}.\\nName the order {}.', q)"
    diff = run_change(project, text.format("first"), text.format("last")).suite["prompt_diff"]
    edits = [line for line in diff.split("\n") if line.startswith(("+", "-"))]
    assert edits == ["-Name the order first.", "+Name the order last."]
    assert "It is {varies}" in diff


def test_tokens_do_not_stand_in_for_the_cost_of_another_model(project):
    ran = run_change(project, PLAIN, "return ask('Be kind.', q, model='huge-2027')", budget={"cost": "+20%"})
    assert ran.verdict == "needs_acceptance"
    assert "cost budget cannot be checked" in ran.findings[0]
