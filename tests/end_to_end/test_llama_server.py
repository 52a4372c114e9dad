"""The gate against a real llama-server. It runs on request, and takes some minutes on a CPU.

PROMPTTEST_LLAMA_SERVER is the command that starts the server, as in `llama-server --model /tmp/demo.gguf`.
Any chat model will do; examples/demo/to_gguf.py writes the demo's. Add `--ctx-size 1024` for a quick run.
"""

import os
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
import requests

from tests.support.project import SUITE, cases, suite_text

COMMAND = shlex.split(os.environ.get("PROMPTTEST_LLAMA_SERVER", ""))
MAX_START_SECONDS = 120
RULE = "Answer each customer politely.\n"
# After so odd a prompt a small model may never stop, so a grammar leaves it one short answer.
MODEL = {"provider": "llamacpp", "name": "local", "params": {"grammar": 'root ::= "ok"'}}

pytestmark = pytest.mark.skipif(not COMMAND, reason="PROMPTTEST_LLAMA_SERVER is not set")


class LlamaServer:
    """It keeps its address when it is started again, as a user's server does."""

    def __init__(self, log):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{self.port}", log

    @contextmanager
    def running(self, *flags):
        command = [*COMMAND, "--host", "127.0.0.1", "--port", str(self.port), *flags]
        with self.log.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                self._wait_until_ready(process)
                yield
            finally:
                process.kill()

    def _wait_until_ready(self, process):
        deadline = time.monotonic() + MAX_START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(requests.ConnectionError):
                if requests.get(f"{self.url}/health").ok:
                    return
            time.sleep(0.1)
        pytest.fail(f"llama-server did not start:\n{self.log.read_text()}")

    def context_tokens(self):
        return requests.get(f"{self.url}/props").json()["default_generation_settings"]["n_ctx"]

    def prompt_of(self, tokens):
        tokens_per_rule = len(requests.post(f"{self.url}/tokenize", json={"content": RULE}).json()["tokens"])
        return RULE * (tokens // tokens_per_rule)


@pytest.fixture
def server(project, tmp_path):
    server = LlamaServer(tmp_path / "server.log")
    project.env["LLAMACPP_BASE_URL"] = f"{server.url}/v1"
    return server


def change_prompt(project, prompt):
    """Commits a suite with this prompt, and adds a harmless line in the working tree."""
    suite = suite_text(cases("Hello", "Thanks"), model=MODEL, pass_rule={"runs": 1})
    project.commit({"prompt.md": prompt, SUITE: suite})
    project.write({"prompt.md": prompt + "Be brief.\n"})


def answers(ran):
    versions = [case[version] for case in ran.cases.values() for version in ("baseline", "candidate")]
    return [answer for version in versions for answer in version["answers"]]


def test_prompts_over_half_the_shared_context_are_all_answered(project, server):
    with server.running():
        change_prompt(project, server.prompt_of(server.context_tokens() * 55 // 100))
        ran = project.run()
    assert ran.verdict == "pass", ran.output
    assert [answer["passed"] for answer in answers(ran)] == [True] * 4
    # The first calls overflow together. If later ones do too, the answers came by the luck of a retry.
    overflowed_calls = server.log.read_text().count("error: Context size has been exceeded")
    assert 0 < overflowed_calls <= 4


def test_a_refusal_for_length_is_not_cached(project, server):
    with server.running("--ctx-size", "256"):
        change_prompt(project, server.prompt_of(300))
        refused = project.run()
    assert refused.verdict == "needs_acceptance", refused.output
    assert all("exceeds the available context size" in answer["defect"] for answer in answers(refused))

    with server.running("--ctx-size", "2048"):
        answered = project.run()
        again = project.run()
    assert answered.verdict == "pass", answered.output
    assert [answer["passed"] for answer in answers(answered)] == [True] * 4

    # The cache was in use all along. One call asks which model is served.
    assert (again.verdict, again.result["usage"]["model"]["calls"]) == ("pass", 1)
