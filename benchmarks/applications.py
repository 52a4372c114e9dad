"""Time 400 runs through the example application against a bare client, with answers that take 500 ms.

    python benchmarks/applications.py

Both make 400 calls to the stand-in server of speed.py, up to 64 at once. The gate's time is the whole
command: 40 cases, 5 runs, two versions, an empty cache. It exits 1 if that is over twice the bare client's.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_clients as clients
import yaml
from speed_server import Behaviour, StandIn

CASES = 40
MAX_RATIO = 2
APPLICATION = Path(__file__).parents[1] / "examples/application/app.py"


def through_application(python: str, folder: Path, cases: int, concurrency: int | None) -> list[str]:
    """Commits speed.py's suite with the application in the model's place, and then edits its prompt."""
    source = APPLICATION.read_text().replace("HuggingFaceTB/SmolLM2-135M-Instruct", clients.MODEL)
    (folder / "app.py").write_text(source)
    command = clients.prompttest(python, folder, cases, concurrency)
    suite_file = folder / "shop.prompttest.yaml"
    suite = yaml.safe_load(suite_file.read_text())
    del suite["prompt"]
    suite_file.write_text(yaml.safe_dump({**suite, "model": {"provider": "python", "name": "app.py:answer"}}))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(
        [*git, "commit", "-qam", "Test the application"],
        cwd=folder,
        env={"PATH": os.environ["PATH"]},
        check=True,
    )
    (folder / "app.py").write_text(source.replace("in one sentence", "in one short sentence"))
    return command


def main() -> int:
    server, seconds = StandIn(), []
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for prepare in (clients.bare, through_application):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "work")
            folder.mkdir()
            command = prepare(sys.executable, folder, CASES, None)
            server.reset(Behaviour(answer_seconds=0.5))
            timing = clients.timed(command, folder, clients.environment(Path(scratch), server.url))
        assert (timing.exit_code, server.answers) == (0, 2 * clients.RUNS * CASES), (timing, server.answers)
        print(f"{prepare.__name__}: {timing.seconds:.2f} s")
        seconds.append(timing.seconds)
    ratio = seconds[1] / seconds[0]
    print(f"{ratio:.2f} times the bare client; the target is {MAX_RATIO}")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
