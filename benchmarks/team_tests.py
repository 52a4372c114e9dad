"""Time the gate on a pytest suite against one plain pass of the same command, with answers that take 500 ms.

    python benchmarks/team_tests.py [TESTS[:WORKERS]]...

The tests call the `openai` package. The gate makes five passes on each version, with an empty cache.
WORKERS is for xdist's -n. It exits 1 if 20 tests take over 1.5 times the plain pass.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_clients as clients
import yaml
from speed_server import Behaviour, StandIn

MAX_RATIO = 1.5
BOT = f"""from openai import OpenAI
client = OpenAI()
def reply(question):
    system = {{"role": "system", "content": "Answer in one sentence."}}
    messages = [system, {{"role": "user", "content": question}}]
    completion = client.chat.completions.create(model="{clients.MODEL}", messages=messages)
    return completion.choices[0].message.content
"""
TESTS = """import pytest
from bot import reply
@pytest.mark.parametrize("order", range({count}))
def test_reply(order):
    assert "ok" in reply(f"Where is order {{order}}?")
"""


def measure(count: int, workers: str, server: StandIn) -> tuple[float, float]:
    """Gives the seconds of the plain pass, and those of the gate."""
    # Only the plugin that the command needs, as in a team's own environment.
    command = [
        sys.executable,
        "-m",
        "pytest",
        "evals",
        "-q",
        *(["-p", "xdist", "-n", workers] if workers else []),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "work")
        (folder / "evals").mkdir(parents=True)
        (folder / "bot.py").write_text(BOT)
        (folder / ".gitignore").write_text("__pycache__\n")
        (folder / "evals/test_bot.py").write_text(TESTS.format(count=count))
        suite = {"tests": {"command": shlex.join(command), "files": ["evals/"]}}
        (folder / "evals.prompttest.yaml").write_text(yaml.safe_dump(suite))
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Add the tests"]):
            subprocess.run(
                ["git", *identity, *words], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True
            )
        (folder / "bot.py").write_text(BOT.replace("one sentence", "one short sentence"))

        env = clients.environment(Path(scratch), server.url) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        server.reset(Behaviour(answer_seconds=0.5))
        plain = clients.timed(command, folder, env)
        gate = clients.timed([sys.executable, "-m", "prompttest", "run"], folder, env)
        output = Path(scratch, "output.log").read_text()
    assert (plain.exit_code, gate.exit_code, server.answers) == (0, 0, 11 * count), (server.answers, output)
    return plain.seconds, gate.seconds


def main() -> int:
    server, ratios = StandIn(), {}
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for size in sys.argv[1:] or ["20", "500"]:
        count, _, workers = size.partition(":")
        plain, gate = measure(int(count), workers, server)
        ratios[size] = gate / plain
        print(f"{size} tests: one plain pass {plain:.1f} s, the gate {gate:.1f} s, {ratios[size]:.2f} times")
    return int(ratios.get("20", 0) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
