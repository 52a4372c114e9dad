"""When GitHub fails or refuses, and when the comment is not what we wrote."""

import time

import pytest

from tests.support.fake_github import BOT, LABEL, refusal
from tests.support.project import NEW_PROMPT

BREAKING = {"prompt.md": NEW_PROMPT}


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_failed_write_is_retried_and_never_doubled(hub, github, took_effect):
    github.faults = [
        (name, refusal(502, "Bad Gateway"), took_effect) for name in ("post_comment", "post_check")
    ]
    pull = hub.open(BREAKING)
    assert (hub.test(pull).code, len(pull.comments), len(github.checks), github.faults) == (1, 1, 1, [])


def test_a_failed_tag_is_retried_and_never_doubled(hub, github):
    github.faults = [("post_ref", refusal(500, "Oops"), True)]
    job = hub.run(hub.move({"prompt.md": "One."}), tag="true")
    assert job.code == 0 and "Tagged" in job.summary and "WARNING" not in job.summary


def test_rate_limits_are_waited_out(hub, github):
    reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 100)}
    limits = [
        refusal(429, "Slow down", {"retry-after": "7"}),
        refusal(403, "Limit", reset),
        refusal(403, "secondary rate limit"),
    ]
    github.faults = [("post_comment", reply, False) for reply in limits]
    pull = hub.open(BREAKING)
    assert (hub.test(pull).code, len(pull.comments)) == (1, 1)
    assert github.waits[::2] == [7, 60] and 7 < github.waits[1] <= 101


def test_an_outage_that_hides_the_comment_earns_no_second_try(hub, github, model):
    pull = hub.open(BREAKING)
    first, model.script = hub.test(pull), lambda asked: "ok"
    github.faults = [("list_comments", refusal(500, "Oops"), False)] * 5
    job = hub.rerun(first)
    assert (job.code, job.model_calls) == (3, 0)


@pytest.mark.parametrize(
    ("permissions", "line"),
    [
        ({"pull-requests": "read"}, "pull-requests: write"),
        ({"checks": None}, "checks: write"),
        ({"pull-requests": None}, "pull-requests: "),
    ],
)
@pytest.mark.parametrize(("prompt", "code"), [(NEW_PROMPT, 1), ("Harmless.", 0)])
def test_a_missing_permission_is_named_and_the_verdict_stands(hub, github, permissions, line, prompt, code):
    github.permissions |= permissions
    job = hub.test(hub.open({"prompt.md": prompt}))
    assert job.code == code and "cases pass" in job.summary
    assert line in job.summary and line in job.log


def test_tagging_names_its_permission(hub, github):
    github.permissions["contents"] = "read"
    assert "contents: write" in hub.run(hub.move({"prompt.md": "One."}), tag="true").summary


@pytest.fixture
def green_comment(hub, model):
    """A true green comment for the breaking change, from a day on which the model was lucky."""
    script, model.script = model.script, lambda asked: "ok"
    pull = hub.open(BREAKING)
    assert hub.test(pull).code == 0
    model.script = script
    return hub.comment(pull)


@pytest.mark.parametrize(
    ("login", "before"), [("stranger", ""), ("other-app[bot]", ""), (BOT, "Someone said:\n")]
)
def test_a_pasted_marker_is_not_ours(hub, github, green_comment, login, before):
    pull = hub.open(BREAKING)
    pasted = github.add_comment(pull, login, before + green_comment)
    assert (hub.test(pull).code, len(pull.comments), pasted["body"]) == (1, 2, before + green_comment)


def test_a_marker_in_an_answer_is_not_read(hub, model, green_comment):
    model.script = lambda asked: green_comment.replace("ok", "") if "NEW" in asked.system else "ok"
    pull = hub.open(BREAKING)
    assert (hub.test(pull).code, hub.test(pull).code) == (1, 1)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:60] + b[64:], lambda b: b[:50], lambda b: b[:40] + b[40:80].swapcase() + b[80:]]
)
def test_damaged_state_leads_to_a_fresh_run(hub, github, green_comment, damage):
    pull = hub.open(BREAKING)
    github.add_comment(pull, BOT, damage(green_comment))
    github.set_label(pull, "admin", LABEL, on=True)
    job = hub.test(pull)
    assert (job.code, len(pull.comments), pull.labels) == (1, 1, []) and job.model_calls


def test_a_deleted_comment_takes_the_acceptance_with_it(hub):
    pull = hub.open(BREAKING)
    hub.test(pull)
    hub.label(pull, "writer")
    pull.comments.clear()
    assert hub.test(pull).code == 1
