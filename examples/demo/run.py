"""Show the gate catching a real regression, on a small local model and with no key.

The change rewords a support prompt and deletes its example exchanges. The rule "Start with the order
number" is still there, so the diff looks harmless, but this model follows examples rather than rules.
A check catches the lost order number. The answers also lose the shop's email address, and grow longer.
No check covers that, so the gate lists it under "What else changed".
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from model import NAME
from server import Server

HERE = Path(__file__).parent
PROMPT = "support-reply.yaml"
CHANGED_PROMPT = "support-reply.changed.yaml"
SUITE = "support-reply.prompttest.yaml"
REPORTS = {"markdown": "the pull request comment", "html": "the full report", "json": "the result"}


def main() -> None:
    reports = read_report_paths()
    if not shutil.which("git"):
        raise SystemExit("The demo needs git, and it is not on the PATH.")
    print(f"Loading {NAME} (a 269 MB download the first time).", flush=True)
    try:
        server = Server()
    except OSError as error:
        raise SystemExit(f"Could not start the model server: {error}") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = isolated_environment(server.base_url)
    started = time.monotonic()

    with server, tempfile.TemporaryDirectory(prefix="prompttest-demo-") as scratch:
        repository = Path(scratch, "shop")
        result = reports.setdefault("json", Path(scratch, "result.json"))
        make_repository(repository, environment)
        print("\n$ git diff main", flush=True)
        git(repository, environment, "--no-pager", "diff", "main")
        print("\n$ prompttest run --base main", flush=True)
        command = [sys.executable, "-m", "prompttest", "run", "--base", "main"]
        command += [f"--{kind}={path}" for kind, path in reports.items()]
        command += ["--cache-dir", str(Path(scratch, "cache"))]
        status = subprocess.run(command, cwd=repository, env=environment).returncode
        server.shutdown()
        # Python itself exits 1 if it cannot start the gate, but then no result is written.
        if status != 1 or not result.exists():
            raise SystemExit(f"\nThe demo failed: the gate exited {status} without the expected regression.")
        (suite,) = json.loads(result.read_text(encoding="utf-8"))["suites"]

    summarize(suite, time.monotonic() - started)


def read_report_paths() -> dict[str, Path]:
    """Read where to keep each report. The paths are absolute, since the gate runs in a temporary folder."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for kind, description in REPORTS.items():
        parser.add_argument(f"--{kind}", type=Path, metavar="FILE", help=f"save {description}")
    return {kind: path.resolve() for kind, path in vars(parser.parse_args()).items() if path}


def isolated_environment(base_url: str) -> dict[str, str]:
    """The user's git hooks, commit signing and HTTP proxy must not reach the demo."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return inherited | {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "no_proxy": "127.0.0.1",
        "DEMO_BASE_URL": base_url,
    }


def make_repository(repository: Path, environment: dict[str, str]) -> None:
    """Commit the prompt and its suite on main, and the change on a branch."""
    repository.mkdir()
    git(repository, environment, "init", "--quiet", "--initial-branch=main")
    for name in (PROMPT, SUITE):
        shutil.copyfile(HERE / name, repository / name)
    git(repository, environment, "add", ".")
    git(repository, environment, "commit", "--quiet", "--message=Add the support prompt")
    git(repository, environment, "checkout", "--quiet", "-b", "tidy-prompt")
    shutil.copyfile(HERE / CHANGED_PROMPT, repository / PROMPT)
    git(repository, environment, "commit", "--quiet", "--all", "--message=Tidy the support prompt")


def git(repository: Path, environment: dict[str, str], *arguments: str) -> None:
    identity = ["-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=repository, env=environment, check=True)


def summarize(suite: dict[str, Any], seconds: float) -> None:
    """Say what the gate found, or fail if it missed any of what the demo is meant to show."""
    regressed = [case["id"] for case in suite["cases"] if case["outcome"] == "regressed"]
    if not (regressed and suite["causes"] and suite["changes"]):
        raise SystemExit("\nThe demo failed: it expects a regression, its cause, and what else changed.")
    cause = suite["causes"][0]
    print(f"\nThe gate stopped the change in {seconds:.0f} s. On a pull request, this report is the comment.")
    print(f"Regressed: {', '.join(regressed)}. The cause is the edit at {cause['path']}:{cause['line']}.")


if __name__ == "__main__":
    main()
