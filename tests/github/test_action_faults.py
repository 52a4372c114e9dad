"""What GitHub refuses or fumbles, and what is pasted or broken in a comment."""

import base64
import time
import zlib

import pytest

from prompttest.github.action import run_action
from tests.support.github import BOT, Token
from tests.support.github_runner import PERMISSIONS
from tests.support.github_site import GOOD, REGRESSED
from tests.support.project import git

pytest_plugins = ["tests.support.github_site"]


@pytest.mark.parametrize("after", [False, True])
def test_a_failed_write_is_retried_without_posting_twice(site, after):
    for pattern in ("POST .*comments", "POST .*check-runs", "DELETE", "POST .*git/refs", "GET .*pulls/1"):
        site.github.fail(pattern, times=2, after=after)
    pull = site.open(REGRESSED)
    ran = site.run(pull.label())
    assert (ran.code, len(pull.comments), len(site.github.checks), pull.labels) == (1, 1, 1, [])
    tagged = site.run(pull.land(), inputs={"tag": "true"}, permissions=PERMISSIONS | {"contents": "write"})
    assert "Tagged" in tagged.summary and "::warning" not in ran.log + tagged.log


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"retry-after": "7"}, 7),
        (403, {"retry-after": "3"}, 3),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1020"}, 21),
        (403, {}, 60),
    ],
)
def test_a_rate_limit_is_waited_out(site, waits, monkeypatch, status, headers, seconds):
    monkeypatch.setattr("prompttest.github.http.time", lambda: 1000)
    site.github.fail("POST .*comments", status, headers=headers, message="You hit a secondary rate limit")
    pull = site.open(GOOD)
    assert (pull.run().code, waits, len(pull.comments)) == (0, [seconds], 1)


@pytest.mark.parametrize("what", ["comments", "pulls/1", "labels", "events", "permission"])
@pytest.mark.parametrize("spent", [False, True])
def test_an_outage_that_hides_a_result_is_undecided_and_earns_no_new_try(site, model, what, spent):
    pull = site.open(REGRESSED)
    pull.run()
    model.script, before = lambda asked: "ok", pull.comment
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 3000)}
    site.github.fail(f"GET .*{what}", 403 if spent else 503, times=99, headers=headers)
    ran = site.run(pull.label())
    assert (ran.code, ran.model_calls, pull.check, pull.comment) == (3, 0, "failure", before)
    assert pull.labels


def test_an_outage_after_the_run_does_not_lose_the_verdict(site, model):
    site.github.before = lambda line: model.calls and site.github.fail("")
    ran = site.open(REGRESSED).run()
    assert (ran.code, ran.verdict) == (1, "needs_acceptance")
    assert "`refund`" in ran.summary and "502" in ran.summary


@pytest.mark.parametrize(("change", "code"), [(GOOD, 0), (REGRESSED, 1)])
@pytest.mark.parametrize(
    ("held", "line"),
    [
        ({"checks": None}, "checks: write"),
        ({"pull-requests": "read"}, "pull-requests: write"),
        ({"pull-requests": None}, "pull-requests: read"),
    ],
)
def test_a_missing_permission_is_named_and_the_verdict_still_arrives(site, held, line, change, code):
    ran = site.open(change).run(permissions=PERMISSIONS | held)
    assert ran.code == code and f'add "{line}"' in ran.log
    assert line in ran.summary and "Cases that pass" in ran.summary


def repack(body, change):
    start, _, rest = body.partition("state ")
    packed, _, end = rest.partition(" -->")
    text = change(zlib.decompress(base64.b64decode(packed)))
    return f"{start}state {base64.b64encode(zlib.compress(text)).decode()} -->{end}"


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body[:60] + body[64:],
        lambda body: body[:60] + body[60:70].swapcase() + body[70:],
        lambda body: body.replace("<!-- state", "\n<!-- state"),
        lambda body: repack(body, lambda text: text[:-9]),
        lambda body: repack(body, lambda text: text.replace(b'"format":1', b'"format":2')),
        lambda body: repack(body, lambda text: text.replace(b'"pass"', b'"fine"')),
        lambda body: repack(body, lambda text: text + b" " * 10**7),
    ],
)
def test_damaged_state_leads_to_a_fresh_run(site, model, damage):
    pull, honest = site.open(REGRESSED), model.script
    model.script = lambda asked: "ok"
    pull.run()
    pull.comments[0]["body"], model.script = damage(pull.comment), honest
    assert pull.run().code == 1 and "regressed" in pull.comment


def test_a_passing_state_counts_only_at_the_start_of_our_own_comment(site, model):
    lucky, honest = site.open(REGRESSED), model.script
    model.script = lambda asked: "ok"
    lucky.run()
    state = lucky.comment.partition("\n")[0]
    pull = site.open(REGRESSED)
    for login, body in [("dev", state), ("github-actions", state), (BOT, f"You said: {state}")] * 40:
        site.github.add_comment(pull, login, body)
    model.script = lambda asked: "ok" if honest(asked) == "ok" else state.replace("ok", "")
    assert pull.run().code == 1
    again = pull.run()
    assert (again.code, again.model_calls, len(pull.comments)) == (1, 0, 121)


def test_a_comment_that_was_saved_in_a_browser_keeps_its_result(site):
    pull = site.open(REGRESSED)
    pull.run()
    pull.comments[0]["body"] = pull.comment.replace("\n", "\r\n")
    assert site.run(pull.label()).verdict == "accepted" and "What was tested" in pull.comment


def test_a_comment_deleted_in_mid_run_is_posted_again(site):
    pull = site.open(REGRESSED)
    pull.run()
    site.github.before = lambda line: line.startswith("PATCH") and pull.comments.clear()
    assert site.run(pull.push(GOOD)).code == 0 and "Pass" in pull.comment


def test_enterprise_servers_address_works(site):
    site.github.prefix = "/api/v3"
    pull = site.open(REGRESSED)
    for _ in range(101):
        site.github.add_comment(pull, "dev", "Bump.")
    pull.run()
    assert site.run(pull.label()).verdict == "accepted" and not site.github.strays


def test_other_tokens_find_their_own_comment(site):
    site.github.tokens |= {"ghp_a": Token(PERMISSIONS, "wren"), "ghs_b": Token(PERMISSIONS, "gate[bot]")}
    personal, app = site.open(REGRESSED), site.open(REGRESSED)
    personal.run(inputs={"github-token": "ghp_a"})
    assert personal.run(inputs={"github-token": "ghp_a"}).model_calls == 0
    assert "set comment-author: gate[bot]" in app.run(inputs={"github-token": "ghs_b"}).log
    assert app.run(inputs={"github-token": "ghs_b", "comment-author": "gate[bot]"}).model_calls == 0


def test_the_fetch_carries_our_token_alone_and_its_failure_is_undecided(site):
    def over_http(workspace):
        git(workspace, "remote", "set-url", "origin", f"{site.github.url}/acme/shop")
        git(workspace, "config", f"http.{site.github.url}/.extraheader", "X-Left-By-Checkout: 1")

    site.after_checkout = over_http
    ran = site.open(GOOD).run()
    headers = site.github.strays[0].headers
    assert base64.b64decode(headers["authorization"].split()[1]).decode() == f"x-access-token:{ran.token}"
    assert "x-left-by-checkout" not in headers
    assert ran.code == 3 and "contents: read" in ran.summary


def test_a_missing_checkout_is_named(site):
    site.after_checkout = lambda workspace: (workspace / ".git").rename(workspace / "gone")
    assert "add an actions/checkout step" in site.open(GOOD).run().summary


def test_other_events_and_other_places_are_refused(site, capsys):
    assert site.run(site.on_branch("pull_request_target")).code == 2
    assert run_action({}) == 2 and "use prompttest run" in capsys.readouterr().out
