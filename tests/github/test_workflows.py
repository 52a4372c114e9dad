"""The workflows that users paste agree with the action, and our own are pinned and release rightly."""

import re
import subprocess
import sys

import pytest
import yaml

from prompttest import __version__
from prompttest.github.inputs import DEFAULT_LABEL
from tests.support.github_runner import DECLARED, PERMISSIONS
from tests.support.github_workflow import fill, read_yaml
from tests.support.project import CLEAN_ENV, ROOT, cases
from tests.support.suites import examples

EXAMPLES = ROOT / "examples/workflows"


def test_init_writes_the_least_workflow():
    assert (EXAMPLES / "least.yml").read_bytes() == (ROOT / "prompttest/onboard/workflow.yml").read_bytes()


def test_init_writes_the_workflow_that_an_application_needs(project):
    project.write({"app.py": "def answer(request):\n    return 'hello'\n"})
    output = project.cli("init", "--provider", "python", "--model", "app.py:answer").output
    written = project.root / ".github/workflows/prompttest.yml"
    assert written.read_bytes() == (EXAMPLES / "application.yml").read_bytes()
    assert "installs dependencies" in output


def test_init_names_the_default_branch_for_pushes(project):
    project.commit({"prompt.md": "You are a support assistant for a shop. Be brief."})
    project.git("update-ref", "refs/remotes/origin/develop", "HEAD")
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/develop")
    project.cli("init")
    assert read_yaml(project.root / ".github/workflows/prompttest.yml")["on"]["push"] == {
        "branches": ["develop"]
    }


def test_init_ends_with_the_steps_that_are_left(project):
    project.write({"prompt.md": "You are a support assistant for a shop. Be brief."})
    steps = project.cli("init").output.partition("Next:")[2]
    for words in (
        "OWNER",
        "private",
        "OPENAI_API_KEY",
        DEFAULT_LABEL,
        "required check",
        "up to date",
        "queue",
    ):
        assert words in steps


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yml")), ids=lambda path: path.name)
def test_each_example_is_fit_to_be_a_required_check(path):
    workflow = read_yaml(path)
    assert {"synchronize", "edited", "labeled", "unlabeled"} <= set(workflow["on"]["pull_request"]["types"])
    assert workflow["on"]["workflow_dispatch"]["inputs"].keys() == {"pull-request", "commit"}
    assert workflow["permissions"] == {}
    assert workflow["concurrency"].items() >= {"cancel-in-progress": "false", "queue": "max"}.items()
    job = workflow["jobs"]["prompttest"]
    # The default branch's tip may be the head of a pull request, whose red check its jobs must not cover.
    required = [
        on for on in workflow["on"] if fill({0: job["name"]}, {"github.event_name": on})[0] == "prompttest"
    ]
    assert required == ["pull_request", "merge_group"]
    assert workflow["on"]["push"] == {"branches": ["main", "master"]}
    assert job["permissions"].items() >= PERMISSIONS.items() and job["permissions"]["contents"] == "read"
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    ours = [step for step in steps if "prompttest-action" in step.get("uses", "")]
    # A plain copy of this repository has no release, and its branch builds the Dockerfile.
    assert ours and all(step["uses"].endswith("@main") for step in ours)
    assert DECLARED["runs"]["image"] == "Dockerfile"
    assert all(step.get("with", {}).keys() <= DECLARED["inputs"].keys() for step in ours)


@pytest.mark.parametrize(("source", "verdict"), [("1", 0), ("2", 1)], ids=["own branch", "fork"])
def test_the_gitlab_example_runs_nothing_of_a_forks(project, model, source, verdict):
    project.change_prompt(cases("a"))
    base = project.git("rev-parse", "HEAD")
    project.commit({})
    script = yaml.safe_load(examples("other-ci.md")[".gitlab-ci.yml"])["prompttest"]["script"]
    stand_ins = f'pip() {{ :; }}; prompttest() {{ "{sys.executable}" -m prompttest "$@"; }}'
    env = {
        **CLEAN_ENV,
        **model.env,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "CI_MERGE_REQUEST_PROJECT_ID": "1",
        "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": source,
    }
    done = subprocess.run(["bash", "-ec", "\n".join([stand_ins, *script])], cwd=project.root, env=env)
    assert (done.returncode, bool(model.calls)) == (verdict, verdict == 0)


def test_every_action_that_we_run_is_pinned_by_hash():
    files = [*ROOT.glob(".github/workflows/*.yml"), ROOT / "native/action.yml"]
    used = [action for file in files for action in re.findall(r"uses: (?!\./)(.*)", file.read_text())]
    assert (
        used and [action for action in used if not re.fullmatch(r"\S+@[0-9a-f]{40} # v[\d.]+", action)] == []
    )


# Shell functions in the place of the real programs. They print their arguments.
STAND_INS = """
gh() { echo gh "$@"; }
jq() { echo sha256:index; }
docker() { echo docker "$@"; [ "${2-}" != imagetools ] || "$IS_PUBLIC"; }
"""


@pytest.mark.parametrize(
    ("prebuilt", "is_public", "image"),
    [
        (True, "true", "docker://ghcr.io/acme/gate@sha256:index"),
        (True, "false", None),
        (False, "", "Dockerfile"),
    ],
)
def test_a_release_names_only_an_image_that_every_runner_can_pull(project, prebuilt, is_public, image):
    project.commit({"action.yml": (ROOT / "action.yml").read_bytes(), "CHANGELOG.md": ""})
    project.write({".venv/bin/python": f"#!/bin/sh\necho {__version__}\n"})
    (project.root / ".venv/bin/python").chmod(0o755)
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    steps = read_yaml(ROOT / ".github/workflows/release.yml")["jobs"]["release"]["steps"]
    scripts = [step["run"] for step in steps if "env" in step and (prebuilt or "if" not in step)]
    env = {
        **CLEAN_ENV,
        "GITHUB_REPOSITORY": "Acme/gate",
        "RUNNER_TEMP": project.scratch,
        "IS_PUBLIC": is_public,
    }
    command = ["bash", "-ec", "\n".join([STAND_INS, *scripts])]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert ("--platform linux/amd64,linux/arm64" in done.stdout) == prebuilt
    if image:
        assert done.returncode == 0 and f"image: {image}" in project.git("show", f"v{__version__}:action.yml")
    else:
        assert done.returncode == 1 and "public" in done.stdout and not project.git("tag")


def test_the_imports_that_the_image_makes_all_work():
    """GitHub builds the image for each job, so one module that cannot be imported would stop every user."""
    dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")
    programs = re.findall(r'python -c "([^"]+)"', dockerfile)
    assert len(programs) == 2
    for program in programs:
        subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, stdin=subprocess.DEVNULL)
