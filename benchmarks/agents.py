"""Time an agent's suite against a bare client, and measure the memory that runs and images take.

    python benchmarks/agents.py

agents.md has the results. It exits 1 if the gate takes over 1.2 times as long as the bare client.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_clients as clients
import yaml
from speed_server import Behaviour, StandIn

MODEL = "gpt-4o-2024-08-06"
CASES = 40
TARGET = 1.2
TOOLS = [{"name": "look_up", "description": "Finds an order."}]


class AgentStandIn(StandIn):
    """Calls a tool until the conversation has had `steps` model calls."""

    steps = 1

    async def _reply(self, request_line: str, body: bytes) -> tuple[int, object]:
        status, reply = await super()._reply(request_line, body)
        if status == 200 and body.count(b'"tool_call_id"') + 1 < self.steps:
            function = {"name": "look_up", "arguments": "{}"}
            call = {"id": f"call_{self.answers}", "type": "function", "function": function}
            reply["choices"][0]["message"] = {"role": "assistant", "content": None, "tool_calls": [call]}
        return status, reply


def commit_and_change_prompt(folder: Path) -> None:
    (folder / "prompt.md").write_text(clients.PROMPTS[0])
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in ("init -q -b main", "add -A", "commit -q -m suite"):
        subprocess.run([*git, *words.split()], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)
    (folder / "prompt.md").write_text(clients.PROMPTS[1])


class Bench:
    def __init__(self) -> None:
        self._server = AgentStandIn()

    def gate(
        self, cases: int, steps: int, seconds: float = 0, runs: int = clients.RUNS, image: bytes = b""
    ) -> tuple[clients.Timing, int]:
        """Runs the real command on a changed prompt. Gives what it took, and the calls that it made."""
        attach = {"attach": "photo.png"} if image else {}
        suite = {
            "prompt": "prompt.md",
            "model": {"provider": "openai", "name": MODEL},
            "tools": TOOLS,
            "tool_results": {"look_up": {"returns": "shipped"}},
            "pass_rule": {"runs": runs},
            "every_case": [{"contains": "ok"}],
            "cases": [{"input": f"Where is order {number}?", **attach} for number in range(cases)],
        }
        with tempfile.TemporaryDirectory() as home:
            folder = Path(home, "work")
            folder.mkdir()
            (folder / "shop.prompttest.yaml").write_text(yaml.safe_dump(suite))
            (folder / "photo.png").write_bytes(image)
            commit_and_change_prompt(folder)
            return self._time(
                [sys.executable, "-m", "prompttest", "run", "--json", "../r.json"], folder, steps, seconds
            )

    def bare(self, steps: int, seconds: float) -> tuple[clients.Timing, int]:
        with tempfile.TemporaryDirectory() as home:
            folder = Path(home, "work")
            folder.mkdir()
            inputs = [f"Where is order {number}?" for number in range(CASES)]
            tools = [{"type": "function", "function": tool} for tool in TOOLS]
            work = {"model": MODEL, "runs": clients.RUNS, "prompts": clients.PROMPTS, "inputs": inputs}
            (folder / "work.json").write_text(json.dumps({**work, "tools": tools}))
            command = [sys.executable, str(Path(__file__).with_name("agents_bare.py").resolve())]
            return self._time(command, folder, steps, seconds)

    def _time(
        self, command: list[str], folder: Path, steps: int, seconds: float
    ) -> tuple[clients.Timing, int]:
        self._server.reset(Behaviour(answer_seconds=seconds))
        self._server.steps = steps
        timing = clients.timed(command, folder, clients.environment(folder.parent, self._server.url))
        if timing.exit_code:
            sys.exit((folder.parent / "output.log").read_text()[-3000:])
        return timing, self._server.calls


def main() -> int:
    bench = Bench()
    # Fills the disk cache and compiles byte code, as any second run finds them.
    bench.gate(1, 2)
    load = os.getloadavg()[0]
    (ours, our_calls), (bare, bare_calls) = bench.gate(CASES, 4, 0.5), bench.bare(4, 0.5)
    ratio = ours.seconds / bare.seconds
    loads = f"load {load:.1f} before and {os.getloadavg()[0]:.1f} after"
    print(f"{CASES} cases of 4 steps, 500 ms answers, {loads}:")
    print(f"  prompttest {ours.seconds:.2f} s for {our_calls} calls")
    print(f"  bare client {bare.seconds:.2f} s for {bare_calls} calls; ratio {ratio:.2f}")

    print("Peak memory:")
    for steps in (4, 8, 16):
        timing, calls = bench.gate(CASES, steps)
        print(f"  {CASES} cases of {steps} steps, {calls} calls: {timing.megabytes:.0f} MB")
    for size in (100, 3_000_000):
        timing, calls = bench.gate(200, 1, 0.5, runs=1, image=b"\x89PNG\r\n\x1a\n" + random.randbytes(size))
        print(f"  200 cases with one image of {size:,} bytes, {calls} calls: {timing.megabytes:.0f} MB")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
