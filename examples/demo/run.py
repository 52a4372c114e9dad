"""Show the gate catching a real regression, on a small local model and with no key.

The change rewords a support prompt and deletes its example exchanges. The rule "Start with the order
number" is still there, so the diff looks harmless, but this model follows examples rather than rules.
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

from model import NAME
from server import Server

HERE = Path(__file__).parent
PROMPT = "support-reply.yaml"
CHANGED_PROMPT = "support-reply.changed.yaml"
SUITE = "support-reply.prompttest.yaml"


def main() -> int:
    reports = report_arguments()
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
        repository, result = Path(scratch, "shop"), Path(scratch, "result.json")
        make_repository(repository, environment)
        print("\n$ git diff main", flush=True)
        git(repository, environment, "--no-pager", "diff", "main")
        print("\n$ prompttest run --base main", flush=True)
        command = [sys.executable, "-m", "prompttest", "run", "--base", "main", *reports]
        command += ["--json", str(result), "--cache-dir", str(Path(scratch, "cache"))]
        status = subprocess.run(command, cwd=repository, env=environment).returncode
        server.shutdown()
        regressed = regressed_cases(result) if status == 1 else []

    if not regressed:
        print(
            f"\nThe demo failed: the gate exited {status} without the expected regression.", file=sys.stderr
        )
        return 1
    print(f"\nThe gate stopped the change in {time.monotonic() - started:.0f} s.")
    print(f"Regressed: {', '.join(regressed)}. On a pull request, this report is the comment.")
    return 0


def report_arguments() -> list[str]:
    """The gate's flags for the reports to keep, with paths that outlive the temporary repository."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="save the pull request comment")
    parser.add_argument("--html", type=Path, metavar="FILE", help="save the full report")
    return [f"--{kind}={path.resolve()}" for kind, path in vars(parser.parse_args()).items() if path]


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


def regressed_cases(path: Path) -> list[str]:
    """A crash exits 1 too, so only the saved result proves that the gate saw the regression."""
    if not path.exists():
        return []
    result = json.loads(path.read_text(encoding="utf-8"))
    if result["verdict"] != "needs_acceptance":
        return []
    cases = [case for suite in result["suites"] for case in suite["cases"]]
    return [case["id"] for case in cases if case["outcome"] == "regressed"]


if __name__ == "__main__":
    sys.exit(main())
