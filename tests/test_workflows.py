"""The workflows that users paste agree with the action."""

import pytest
import yaml

from prompttest import __version__
from tests.support.github_runner import DECLARED
from tests.support.project import ROOT

EXAMPLES = ROOT / "examples/workflows"


def test_init_writes_the_least_workflow():
    assert (EXAMPLES / "least.yml").read_bytes() == (ROOT / "prompttest/onboard/workflow.yml").read_bytes()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yml")), ids=lambda path: path.name)
def test_each_example_is_fit_to_be_a_required_check(path):
    workflow = yaml.load(path.read_bytes(), yaml.BaseLoader)
    assert {"synchronize", "edited", "labeled", "unlabeled"} <= set(workflow["on"]["pull_request"]["types"])
    assert workflow["permissions"] == {}
    assert (workflow["concurrency"]["cancel-in-progress"], workflow["concurrency"]["queue"]) == (
        "false",
        "max",
    )
    job = workflow["jobs"]["prompttest"]
    assert job["name"] == "prompttest"
    assert job["permissions"] == {"contents": "read", "pull-requests": "write", "checks": "write"}
    ours = [
        step
        for job in workflow["jobs"].values()
        for step in job["steps"]
        if "prompttest-action" in step["uses"]
    ]
    assert ours and all(step["uses"].endswith(f"@v{__version__}") for step in ours)
    assert all(step.get("with", {}).keys() <= DECLARED["inputs"].keys() for step in ours)
