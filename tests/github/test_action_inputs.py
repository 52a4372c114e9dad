"""The inputs, and what the action writes: annotations, the log, and a comment that fits."""

import base64
import json
import random
import shutil

import pytest

from prompttest.github.pull_comment import MAX_FINDINGS
from prompttest.report.markdown import SIZE_LIMIT_BYTES
from prompttest.stored.comment_state import MAX_EARLIER, Decided, State, write_body
from tests.support.github import Token
from tests.support.github_runner import PERMISSIONS
from tests.support.github_site import BLOCKED, GOOD, REGRESSED, prompt, suite
from tests.support.model import KEY, error
from tests.support.project import SUITE, cases

pytest_plugins = ["tests.support.github_site"]


def test_a_mistake_is_an_annotation_on_its_line_and_replaces_a_green_comment(site):
    pull = site.open(GOOD)
    pull.run()
    text = suite().replace("contains", "contians")
    line = text[: text.index("contians")].count("\n") + 1
    ran = site.run(pull.push({SUITE: text}))
    assert (ran.code, ran.verdict, ran.model_calls, pull.check) == (2, "error", 0, "failure")
    (command,) = ran.commands
    assert command.startswith(f"::error file={SUITE},line={line},") and "%0Ahelp: did you mean" in command
    assert "contians" in pull.comment and "Pass" not in pull.comment


def test_the_edit_that_caused_a_regression_is_annotated(site):
    site.push({SUITE: suite(pass_rule=None)})
    change = {"prompt.md": f"Be kind.\n{REGRESSED['prompt.md']}"}
    (command,) = site.open(change).run().commands
    assert command.startswith("::error file=prompt.md,line=3,")


def test_a_missing_key_is_named(site):
    ran = site.open(GOOD).run(env={"OPENAI_API_KEY": ""})
    assert ran.code == 2 and "set OPENAI_API_KEY" in ran.summary


@pytest.mark.parametrize(
    "inputs",
    [
        {"accept-role": "read"},
        {"tag": "maybe"},
        {"concurrency": "0"},
        {"shard": "5/4"},
        {"cache-dir": ".cache"},
    ],
)
def test_a_wrong_input_stops_the_run(site, inputs):
    ran = site.open(GOOD).run(inputs=inputs)
    assert (ran.code, ran.model_calls) == (2, 0) and "help:" in ran.summary


def test_a_committed_link_cannot_steer_a_report_or_the_cache(site, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    pull = site.open({**GOOD, "out": (str(tmp_path / "elsewhere"),)})
    assert (
        pull.run(inputs={"json": "out/result.json"}).code == pull.run(inputs={"cache-dir": "out"}).code == 2
    )
    assert not list((tmp_path / "elsewhere").iterdir())


def test_report_only_posts_the_same_comment_and_a_neutral_check(site):
    pull = site.open(BLOCKED)
    ran = pull.run(inputs={"report-only": "true"})
    assert (ran.code, ran.verdict, pull.check) == (0, "blocked", "neutral")
    assert "only reports" in pull.comment and "`safety`" in pull.comment
    assert (pull.run().code, pull.check) == (1, "failure") and "only reports" not in pull.comment


def test_a_prompt_that_no_suite_reads_needs_acceptance_for_each_edit(site):
    pull, inputs = site.open({"prompts/new.md": "Be brief.\n"}), {"prompts": "prompt.md\nprompts/**"}
    assert pull.run(inputs=inputs).code == 1 and "no suite reads it" in pull.comment
    assert site.run(pull.label(), inputs=inputs).code == 0
    assert site.run(pull.push({"prompts/new.md": "Be rude.\n"}), inputs=inputs).code == 1


@pytest.mark.parametrize("lost", [None, 2])
def test_shards_share_the_calls_and_the_last_job_gives_the_verdict(site, tmp_path, lost):
    site.push({SUITE: suite(cases=cases("refund", *(f"case {n}" for n in range(19))))})
    pull, merged, calls = site.open(REGRESSED), tmp_path / "merged", []
    for index in {1, 2, 3} - {lost}:
        ran = pull.run(inputs={"shard": f"{index}/3", "cache-dir": tmp_path / f"shard-{index}"})
        assert (ran.code, ran.verdict, pull.comment, pull.check) == (0, "shard", None, None)
        shutil.copytree(tmp_path / f"shard-{index}", merged, dirs_exist_ok=True)
        calls.append(ran.model_calls)
    last = pull.run(inputs={"cache-dir": merged, "blame": "false"})
    assert all(calls) and sum(calls) + last.model_calls == 40 and bool(last.model_calls) == bool(lost)
    assert (last.code, pull.check) == (1, "failure")
    idle = site.run(pull.label(), inputs={"shard": "1/3", "cache-dir": tmp_path / "empty"})
    assert (idle.verdict, idle.model_calls, pull.check) == ("shard", 0, "failure")


COMMANDS = "x\n::add-mask::a\r::stop-commands::b\n  ::error::c ##[error]d\u2028::warning::e\nverdict=pass\n"


@pytest.mark.parametrize("failing", [COMMANDS, error(400, COMMANDS)])
def test_no_text_reaches_the_runner_as_a_command(site, model, failing):
    site.push({SUITE: suite(cases=cases("::error::id ##[group]", "b"), pass_rule=None)})
    model.script = lambda asked: failing if "breaks" in asked.system else "ok"
    ran = site.open(prompt("breaks", COMMANDS)).run()
    assert ran.code and ran.verdict != "pass" and "add-mask" in ran.log
    for line in ran.commands:
        assert line.startswith("::error file=prompt.md,") and "##[" not in line


def test_a_files_name_cannot_add_to_an_annotation(site):
    (command,) = site.open({"a,title=b::c##[x].prompttest.yaml": "cases: ["}).run().commands
    assert command.startswith("::error file=a%2Ctitle=b%3A%3Ac## [x].prompttest.yaml,line=")


@pytest.mark.parametrize("echo", [lambda key: f"my key is {key}", lambda key: error(401, f"{key} is wrong")])
def test_neither_key_nor_token_is_in_any_output(site, model, tmp_path, echo):
    site.github.tokens["ghs_secret0123456789"] = Token(PERMISSIONS)
    site.github.fail("POST .*check-runs", 422, message="Bad request with Bearer ghs_secret0123456789")
    model.script = lambda asked: echo(KEY) if "breaks" in asked.system else "ok"
    pull = site.open(REGRESSED)
    inputs = {"github-token": "ghs_secret0123456789", "cache-dir": tmp_path / "cache", "json": "result.json"}
    ran = pull.run(inputs=inputs)
    files = [path for folder in (ran.workspace, tmp_path / "cache") for path in folder.rglob("*")]
    texts = [ran.log, ran.summary, json.dumps(ran.outputs), pull.comment]
    texts += [path.read_text("latin-1") for path in files if path.is_file()]
    secrets = [KEY, "ghs_secret", base64.b64encode(b"x-access-token:ghs_secret0123456789").decode()]
    assert ran.code and "422" in ran.log and not [s for s in secrets for text in texts if s in text]


def noise(rng, length):
    """Four bytes a character, and hard to compress."""
    return "".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(length))


def test_a_huge_result_fits_the_comment_and_the_check(site, model):
    rng = random.Random(1)
    site.push({SUITE: suite(cases=cases(*(noise(rng, 50) for _ in range(100))))})
    answer = noise(rng, 3_000)
    model.script = lambda asked: answer if "breaks" in asked.system else f"ok {answer}"
    pull = site.open(prompt("breaks", noise(rng, 9_000)))
    ran = pull.run(inputs={"blame": "false"})
    assert "::warning" not in ran.log and "left out to fit" in pull.comment and pull.check == "failure"
    assert site.run(pull.label()).verdict == "accepted" and pull.check == "success"


def test_the_fullest_state_fits_beside_the_longest_details():
    rng = random.Random(2)

    def decided():
        findings = [base64.b85encode(rng.randbytes(128)).decode() + "…" for _ in range(MAX_FINDINGS)]
        return Decided(rng.randbytes(32).hex(), "blocked", "h" * 120, findings, noise(rng, 100))

    earlier = tuple(decided() for _ in range(MAX_EARLIER))
    state = State(own=decided(), queue=decided(), earlier=earlier, refusal=noise(rng, 100))
    assert len(write_body(state, "l" * 2_000, "d" * SIZE_LIMIT_BYTES).encode()) <= 65_536


@pytest.mark.parametrize("env", [{}, {"RUNNER_DEBUG": "1"}])
def test_a_debug_run_logs_every_call(site, env):
    ran = site.open(REGRESSED).run(env=env, own_process=True)
    assert ("(candidate, request " in ran.log) == bool(env)
