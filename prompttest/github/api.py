"""What the action asks of GitHub, for one repository."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from prompttest.core.text import clip
from prompttest.gate.records import Record
from prompttest.github.http import GitHubError, Http
from prompttest.github.inputs import ROLES, Inputs
from prompttest.stored.comment_state import MARKER
from prompttest.stored.record import read_message, write_message

CHECK_NAME = "prompttest"
ACTIONS_BOT = "github-actions[bot]"
READ_PULLS, WRITE_PULLS = "pull-requests: read", "pull-requests: write"
PERSONAL_TOKEN_PREFIXES = ("ghp_", "github_pat_", "gho_", "ghu_")
RED_CONCLUSIONS = ("failure", "cancelled", "timed_out")


@dataclass(frozen=True)
class Pull:
    number: int
    head_sha: str
    base_ref: str
    # GitHub's test merge of the head into the base, where it has one.
    merge_sha: str | None
    # From a fork, or from a repository that has been deleted since.
    is_foreign: bool
    author: str
    is_open: bool
    is_merged: bool

    @classmethod
    def of(cls, data: Any, repository: str) -> "Pull":
        origin = (data["head"].get("repo") or {}).get("full_name", "")
        author = (data.get("user") or {}).get("login", "")
        return cls(
            number=data["number"],
            head_sha=data["head"]["sha"],
            base_ref=data["base"]["ref"],
            merge_sha=data.get("merge_commit_sha"),
            is_foreign=origin.lower() != repository.lower(),
            author=author,
            is_open=data.get("state") != "closed",
            is_merged=bool(data.get("merged_at")),
        )


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    updated_at: str


@dataclass(frozen=True)
class AcceptLabel:
    """The accept label, while it is on the pull request."""

    # How often it has been applied. The rest is about the last time, and empty where that is not known.
    labellings: int
    login: str = ""
    at: str = ""
    is_person: bool = False
    lacking_role: str | None = None


class GitHub:
    def __init__(self, http: Http, repository: str, inputs: Inputs) -> None:
        self._http, self._repository, self._inputs = http, repository, inputs
        self._root = f"/repos/{repository}"

    @cached_property
    def author(self) -> str:
        """The login that the token posts as. An app's token, as the workflow's is, cannot ask for it."""
        if self._inputs.comment_author:
            return self._inputs.comment_author
        if self._inputs.token.startswith(PERSONAL_TOKEN_PREFIXES):
            return str(self._http.call("GET", "/user", "a valid token")["login"])
        return ACTIONS_BOT

    def pull(self, number: int) -> Pull:
        return Pull.of(self._http.call("GET", f"{self._root}/pulls/{number}", READ_PULLS), self._repository)

    def merged_pull_number(self, sha: str) -> int | None:
        """The pull request that brought this commit into the default branch."""
        pulls = self._http.pages(f"{self._root}/commits/{sha}/pulls", READ_PULLS)
        return next((pull["number"] for pull in pulls if pull.get("merged_at")), None)

    @cached_property
    def labelled_comments(self) -> dict[int, Comment | None]:
        """Our comment on each of the last hundred pull requests that have the accept label, newest first."""
        terms = f'repo:{self._repository} is:pr label:"{self._inputs.label}"'
        query = urlencode({"q": terms, "sort": "created", "per_page": 100})
        found = self._http.call("GET", f"/search/issues?{query}", READ_PULLS)
        return {pull["number"]: self.our_comment(pull["number"]) for pull in found["items"]}

    def our_comment(self, number: int) -> Comment | None:
        """Finds the action's comment. Anyone can paste the marker, so the author has to match too."""
        for comment in self._http.pages(f"{self._root}/issues/{number}/comments", READ_PULLS):
            login = (comment.get("user") or {}).get("login", "")
            if login.lower() == self.author.lower() and (comment.get("body") or "").startswith(MARKER):
                return Comment(comment["id"], comment["body"], comment["updated_at"])
        return None

    def write_comment(self, number: int, existing: Comment | None, body: str) -> None:
        if existing:
            try:
                self._http.call(
                    "PATCH", f"{self._root}/issues/comments/{existing.id}", WRITE_PULLS, {"body": body}
                )
                return
            except GitHubError as error:
                if error.refused_with != 404:
                    raise
        path = f"{self._root}/issues/{number}/comments"
        posted = self._http.call("POST", path, WRITE_PULLS, {"body": body}, lambda: self.our_comment(number))
        # After a retry that found the comment, `posted` is that Comment, whose author is known to match.
        login = posted["user"]["login"] if isinstance(posted, dict) else self.author
        if login.lower() != self.author.lower():
            raise GitHubError(f"the next run will not find this comment; set comment-author: {login}")

    def has_label(self, number: int) -> bool:
        labels = self._http.pages(f"{self._root}/issues/{number}/labels", READ_PULLS)
        return any(self._is_ours(label) for label in labels)

    def _is_ours(self, label: Any) -> bool:
        return bool(label) and str(label["name"]).lower() == self._inputs.label.lower()

    def _label_events(self, number: int) -> list[Any]:
        """Oldest first."""
        events = self._http.pages(f"{self._root}/issues/{number}/events", READ_PULLS)
        return [event for event in events if self._is_ours(event.get("label"))]

    def count_labellings(self, number: int) -> int:
        return sum(event["event"] == "labeled" for event in self._label_events(number))

    def label(self, number: int) -> AcceptLabel | None:
        """The accept label and who added it, or None while it is off."""
        if not self.has_label(number):
            return None
        events = self._label_events(number)
        count = sum(event["event"] == "labeled" for event in events)
        # Where the events lag behind the labels, an earlier labeller must not get the credit.
        if not events or events[-1]["event"] != "labeled" or not events[-1].get("actor"):
            return AcceptLabel(count)
        actor = events[-1]["actor"]
        login = actor["login"]
        is_person = actor.get("type") != "Bot" and not login.endswith("[bot]")
        lacking_role = None if is_person and self._may_accept(login) else self._inputs.role
        return AcceptLabel(count, login, events[-1]["created_at"], is_person, lacking_role)

    def remove_label(self, number: int) -> None:
        try:
            path = f"{self._root}/issues/{number}/labels/{quote(self._inputs.label, safe='')}"
            self._http.call("DELETE", path, WRITE_PULLS)
        except GitHubError as error:
            if error.refused_with != 404:
                raise

    def _may_accept(self, login: str) -> bool:
        path = f"{self._root}/collaborators/{quote(login, safe='')}/permission"
        access = self._http.find(path, "metadata: read") or {}
        # `role_name` is exact but may be a custom role; `permission` is the base role under it.
        held = [
            ROLES.index(role) for role in (access.get("role_name"), access.get("permission")) if role in ROLES
        ]
        return max(held, default=-1) >= ROLES.index(self._inputs.role)

    def post_check(self, sha: str, conclusion: str, title: str, summary: str) -> None:
        """Posts a new check run: the token cannot change the conclusion of an earlier run's."""
        external_id = secrets.token_hex(8)
        output = {"title": clip(title, 200), "summary": summary}
        body = {
            "name": CHECK_NAME,
            "head_sha": sha,
            "external_id": external_id,
            "status": "completed",
            "conclusion": conclusion,
            "output": output,
        }

        def went_through() -> bool:
            with suppress(GitHubError):
                return any(check.get("external_id") == external_id for check in self._checks(sha))
            return False

        self._http.call("POST", f"{self._root}/check-runs", "checks: write", body, went_through)

    def _checks(self, sha: str) -> Any:
        """The commit's check runs of our name: those that we posted, and the jobs' own."""
        path = f"{self._root}/commits/{sha}/check-runs?check_name={CHECK_NAME}&filter=all&per_page=100"
        return self._http.call("GET", path, "checks: write")["check_runs"]

    def has_red_check(self, sha: str) -> bool:
        return any(check["conclusion"] in RED_CONCLUSIONS for check in self._checks(sha))

    def red_runs(self, workflow_file: str, head_sha: str) -> list[int]:
        """The ids of the workflow's runs for a pull request's head that ended red, oldest first."""
        query = f"head_sha={head_sha}&event=pull_request&per_page=100"
        path = f"{self._root}/actions/workflows/{quote(workflow_file, safe='')}/runs?{query}"
        runs = self._http.call("GET", path, "actions: write")["workflow_runs"]
        return sorted(run["id"] for run in runs if run["conclusion"] in RED_CONCLUSIONS)

    def rerun(self, run_id: int) -> None:
        self._http.call("POST", f"{self._root}/actions/runs/{run_id}/rerun-failed-jobs", "actions: write", {})

    def tag_ref(self, tag: str) -> Any:
        return self._http.find(f"{self._root}/git/ref/tags/{quote(tag)}", "contents: read")

    def tags_under(self, prefix: str) -> list[str]:
        """The rest of each tag's name that starts with the prefix."""
        refs = self._http.find(f"{self._root}/git/matching-refs/tags/{quote(prefix)}", "contents: read")
        return [ref["ref"].removeprefix(f"refs/tags/{prefix}") for ref in refs or []]

    def record(self, tag: str) -> Record | None:
        ref = self.tag_ref(tag)
        if not ref or ref["object"]["type"] != "tag":
            return None
        annotation = self._http.call("GET", f"{self._root}/git/tags/{ref['object']['sha']}", "contents: read")
        return read_message(annotation["message"])

    def write_record(self, tag: str, record: Record) -> None:
        body = {"tag": tag, "message": write_message(record), "object": record.commit, "type": "commit"}
        annotation = self._http.call("POST", f"{self._root}/git/tags", "contents: write", body)
        ref = {"ref": f"refs/tags/{tag}", "sha": annotation["sha"]}
        try:
            self._http.call(
                "POST", f"{self._root}/git/refs", "contents: write", ref, lambda: self.tag_ref(tag)
            )
        except GitHubError as error:
            if error.refused_with != 403:
                raise
            # The annotation was written, so the token does have "contents: write".
            raise GitHubError(
                f"GitHub refused the tag {tag}, as it does if a workflow changed after the commit; "
                'run this job again with a github-token that has the "workflows" permission, '
                "or let the next push make the tag",
                403,
            ) from None
