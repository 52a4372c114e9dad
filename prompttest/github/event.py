"""What started the job, as the runner's variables describe it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from prompttest.core.errors import input_error

DEPENDABOT = "dependabot[bot]"


@dataclass(frozen=True)
class Event:
    name: str
    payload: Any
    repository: str
    sha: str
    ref: str
    # Who caused the event, which decides the job's secrets. A re-run keeps the first attempt's.
    actor: str
    # Who started this attempt.
    triggering_actor: str
    workflow_file: str
    run_id: int
    attempt: int
    server_url: str
    api_url: str

    @property
    def run_url(self) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{self.run_id}/attempts/{self.attempt}"

    @property
    def is_on_default_branch(self) -> bool:
        # A schedule runs nowhere else, and its payload may lack the repository.
        if self.name == "schedule":
            return True
        repository = self.payload.get("repository") or {}
        return self.ref == f"refs/heads/{repository.get('default_branch')}"


def read_event(env: Mapping[str, str]) -> Event:
    """Raises InputError outside GitHub Actions."""
    for name in ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_REPOSITORY", "GITHUB_SHA"):
        if name not in env:
            raise input_error(f"{name} is not set", "outside GitHub Actions, use prompttest run")
    # As in acme/shop/.github/workflows/prompttest.yml@refs/heads/main
    workflow_path = env.get("GITHUB_WORKFLOW_REF", "prompttest.yml").partition("@")[0]
    return Event(
        name=env["GITHUB_EVENT_NAME"],
        payload=json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()),
        repository=env["GITHUB_REPOSITORY"],
        sha=env["GITHUB_SHA"],
        ref=env.get("GITHUB_REF", ""),
        actor=env.get("GITHUB_ACTOR", ""),
        triggering_actor=env.get("GITHUB_TRIGGERING_ACTOR", ""),
        workflow_file=PurePosixPath(workflow_path).name,
        run_id=int(env.get("GITHUB_RUN_ID") or 0),
        attempt=int(env.get("GITHUB_RUN_ATTEMPT") or 1),
        server_url=env.get("GITHUB_SERVER_URL") or "https://github.com",
        api_url=env.get("GITHUB_API_URL") or "https://api.github.com",
    )
