"""native/action.yml, by running its steps in bash.

The steps download the locked packages, so they run only with PROMPTTEST_NATIVE_INSTALL set.
"""

import json
import os
from pathlib import Path

import pytest

from tests.support.github_site import GOOD, REGRESSED, suite
from tests.support.github_workflow import read_yaml, run_workflow
from tests.support.project import ROOT, SUITE

pytest_plugins = ["tests.support.github_site"]
NATIVE = read_yaml(ROOT / "native/action.yml")
CHECK = """import json, os
def check(answer, variables):
    with open(os.environ["SEEN"], "w") as file:
        json.dump(dict(os.environ), file)
    return answer == "ok"
"""
FILES = {"rules.py": CHECK, "requirements.txt": "", SUITE: suite(every_case=[{"python": "rules.py:check"}])}


@pytest.fixture
def env(tmp_path):
    """The job's variables."""
    if not os.environ.get("PROMPTTEST_NATIVE_INSTALL"):
        pytest.skip("PROMPTTEST_NATIVE_INSTALL is not set")
    for_pip = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {"SEEN": str(tmp_path / "seen.json"), **for_pip}


def test_it_has_the_same_inputs_and_outputs_and_passes_each_on():
    container = read_yaml(ROOT / "action.yml")
    assert NATIVE["inputs"] == container["inputs"]
    assert NATIVE["outputs"] == {
        name: {**output, "value": f"${{{{ steps.gate.outputs.{name} }}}}"}
        for name, output in container["outputs"].items()
    }
    assert NATIVE["runs"]["steps"][-1]["env"] == {
        f"INPUT_{name.upper()}": f"${{{{ inputs.{name} }}}}" for name in container["inputs"]
    }


def test_the_example_gates_a_change_in_the_jobs_own_environment(site, env):
    shadows = dict.fromkeys(("pip.py", "venv.py", "yaml.py"), "raise SystemExit(9)\n")
    site.push(FILES | {f"lib/{name}": text for name, text in shadows.items()})
    workflow = read_yaml(ROOT / "examples/workflows/application.yml")
    gate = workflow["jobs"]["prompttest"]["steps"][-2]
    label = "$(touch ran) `touch ran` \"; touch ran; '"
    gate["with"] |= {"accept-label": label}
    gate["env"] |= {"PYTHONPATH": "lib"}
    pull = site.open(REGRESSED)
    ran = run_workflow(site, pull.event(), workflow, env=env)
    assert (ran.code, ran.outputs.get("verdict"), pull.check) == (1, "needs_acceptance", "failure"), ran.log
    assert label in pull.comment and not (ran.workspace / "ran").exists() and site.github.caches

    seen = json.loads(Path(env["SEEN"]).read_bytes())
    users_venv = f"{seen['RUNNER_TEMP']}/venv"
    assert seen["VIRTUAL_ENV"] == users_venv and seen["PATH"].startswith(f"{users_venv}/bin:")
    assert "prompttest-venv" not in seen["PATH"] and ran.token not in seen.values()


def test_a_forks_code_is_neither_installed_nor_run(site, env):
    site.push(FILES)
    pull = site.open({**GOOD, "requirements.txt": "--no-such-option\n"}, fork=True)
    ran = run_workflow(site, pull.event(), read_yaml(ROOT / "examples/workflows/application.yml"), env=env)
    assert (ran.code, ran.verdict, ran.model_calls) == (3, "undecided", 0)
    assert not Path(env["SEEN"]).exists()
