"""GitHub's REST API, as far as the action uses it: paging, size limits, permissions and faults."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.project import git
from tests.support.server import LoopbackServer, Reply

REPOSITORY = "shop/prompts"
TOKEN, FORK_TOKEN = "ghs_writes0123456789", "ghs_reads0123456789"
BOT = "github-actions[bot]"
LABEL = "prompt-regression-accepted"
ROLES = {"admin": "admin", "maintainer": "maintain", "writer": "write", "triager": "triage"}
BASE_ROLES = {"maintain": "write", "triage": "read"}
# By method and path, as GitHub's description spells it: the method that serves it, and its permission.
ROUTES = {
    ("GET", "/pulls/{pull_number}"): ("get_pull", "pull-requests"),
    ("GET", "/issues/{issue_number}/comments"): ("list_comments", "pull-requests"),
    ("POST", "/issues/{issue_number}/comments"): ("post_comment", "pull-requests"),
    ("PATCH", "/issues/comments/{comment_id}"): ("edit_comment", "pull-requests"),
    ("GET", "/issues/{issue_number}/labels"): ("list_labels", "pull-requests"),
    ("DELETE", "/issues/{issue_number}/labels/{name}"): ("delete_label", "pull-requests"),
    ("GET", "/issues/{issue_number}/events"): ("list_events", "pull-requests"),
    ("GET", "/collaborators/{username}/permission"): ("get_permission", None),
    ("POST", "/check-runs"): ("post_check", "checks"),
    ("GET", "/commits/{ref}/check-runs"): ("list_checks", "checks"),
    ("GET", "/commits/{commit_sha}/pulls"): ("list_merged_pulls", "pull-requests"),
    ("GET", "/git/ref/{ref}"): ("get_ref", "contents"),
    ("GET", "/git/tags/{tag_sha}"): ("get_tag", "contents"),
    ("POST", "/git/tags"): ("post_tag", "contents"),
    ("POST", "/git/refs"): ("post_ref", "contents"),
}


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def refusal(status, message, headers=None):
    return Reply(status, {"message": message}, headers or {})


@dataclass
class PullRequest:
    number: int
    author: str = "writer"
    is_fork: bool = False
    base: str = "main"
    head: str = ""
    merge: str = ""
    merged_as: str | None = None
    comments: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)

    def as_json(self):
        origin = f"{self.author}/prompts" if self.is_fork else REPOSITORY
        return {
            "number": self.number,
            "state": "closed" if self.merged_as else "open",
            "merged_at": self.merged_as and "2027-01-01T00:00:00Z",
            "user": user(self.author),
            "head": {"sha": self.head, "repo": {"full_name": origin}},
            "base": {"ref": self.base},
            "merge_commit_sha": self.merged_as or self.merge,
        }


class FakeGitHub(LoopbackServer):
    """Its address ends in /api/v3, as Enterprise Server's does. Tags are made in the real `origin`."""

    def __init__(self, origin):
        super().__init__()
        self.origin, self.api_url = origin, f"{self.url}/api/v3"
        self.pulls, self.checks = {}, []
        self.permissions = {"contents": "write", "pull-requests": "write", "checks": "write"}
        # Each is (handler's name, reply, whether the request takes effect all the same), and is used once.
        self.faults = []
        # Each is (method, route, query, request's body, reply).
        self.exchanges = []
        # The clock stands still unless a test moves it, so that everything falls within one second.
        self.seconds = 1_800_000_000
        self._ids = count(1)

    @property
    def now(self):
        return datetime.fromtimestamp(self.seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def add_comment(self, pull, login, body):
        pull.comments.append(
            {"id": next(self._ids), "user": user(login), "body": body, "updated_at": self.now}
        )
        return pull.comments[-1]

    def set_label(self, pull, login, name, on):
        if on != (name in pull.labels):
            pull.labels.append(name) if on else pull.labels.remove(name)
            event = {
                "id": next(self._ids),
                "event": "labeled" if on else "unlabeled",
                "label": {"name": name},
            }
            pull.events.append({**event, "actor": user(login), "created_at": self.now})

    def respond(self, received):
        assert received.headers["x-github-api-version"] == "2022-11-28"
        address = urlsplit(received.path)
        path, query = address.path.removeprefix(f"/api/v3/repos/{REPOSITORY}"), parse_qs(address.query)
        token = received.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in (TOKEN, FORK_TOKEN):
            return refusal(401, "Bad credentials")
        for (method, route), (handler, permission) in ROUTES.items():
            pattern = re.sub(r"\{\w+\}", "(.+)" if route.endswith("{ref}") else "([^/]+)", route)
            if method == received.method and (match := re.fullmatch(pattern, path)):
                level = self.permissions.get(permission) if permission else "read"
                if not level or (method != "GET" and (level != "write" or token == FORK_TOKEN)):
                    return refusal(403, "Resource not accessible by integration")
                arguments = [*map(unquote, match.groups()), *([received.body] if received.body else [])]
                if fault := next((fault for fault in self.faults if fault[0] == handler), None):
                    self.faults.remove(fault)
                    if fault[2]:
                        getattr(self, handler)(*arguments)
                    return fault[1]
                reply = getattr(self, handler)(*arguments)
                if method == "GET" and isinstance(reply, list):
                    reply = self._page(reply, address.path, query)
                reply = reply if isinstance(reply, Reply) else Reply(201 if method == "POST" else 200, reply)
                self.exchanges.append((method, route, query, received.body, reply))
                return reply
        raise AssertionError(f"no such route: {received.method} {path}")

    def _page(self, items, path, query):
        size, page = min(100, int(query.get("per_page", [30])[0])), int(query.get("page", [1])[0])
        link = f'<{self.url}{path}?per_page={size}&page={page + 1}>; rel="next"'
        return Reply(
            200, items[(page - 1) * size : page * size], {"Link": link} if page * size < len(items) else {}
        )

    def get_pull(self, number):
        return self.pulls[int(number)].as_json()

    def list_comments(self, number):
        return self.pulls[int(number)].comments

    def post_comment(self, number, body):
        if len(body["body"]) > 65_536:
            return refusal(422, "Body is too long (maximum is 65536 characters)")
        return self.add_comment(self.pulls[int(number)], BOT, body["body"])

    def edit_comment(self, id, body):
        if len(body["body"]) > 65_536:
            return refusal(422, "Body is too long (maximum is 65536 characters)")
        for comment in (comment for pull in self.pulls.values() for comment in pull.comments):
            if comment["id"] == int(id):
                comment.update(body=body["body"], updated_at=self.now)
                return comment
        return refusal(404, "Not Found")

    def list_labels(self, number):
        return [{"name": name} for name in self.pulls[int(number)].labels]

    def delete_label(self, number, name):
        pull = self.pulls[int(number)]
        if name not in pull.labels:
            return refusal(404, "Label does not exist")
        self.set_label(pull, BOT, name, on=False)
        return self.list_labels(number)

    def list_events(self, number):
        return self.pulls[int(number)].events

    def get_permission(self, login):
        role = ROLES.get(login, "read")
        return {"permission": BASE_ROLES.get(role, role), "role_name": role}

    def post_check(self, body):
        if not body["output"]["title"] or len(body["output"]["summary"].encode()) > 65_535:
            return refusal(422, "Validation Failed")
        self.checks.append({"id": next(self._ids), **body})
        return self.checks[-1]

    def list_checks(self, sha):
        runs = [check for check in self.checks if check["head_sha"] == sha]
        return {"total_count": len(runs), "check_runs": runs}

    def list_merged_pulls(self, sha):
        return [pull.as_json() for pull in self.pulls.values() if pull.merged_as == sha]

    def get_ref(self, ref):
        for line in git(self.origin, "for-each-ref", "--format=%(refname) %(objecttype) %(objectname)").split(
            "\n"
        ):
            name, kind, sha = line.split()
            if name == f"refs/{ref}":
                return {"ref": name, "object": {"type": kind, "sha": sha}}
        return refusal(404, "Not Found")

    def get_tag(self, sha):
        return {"sha": sha, "message": git(self.origin, "cat-file", "tag", sha).partition("\n\n")[2]}

    def post_tag(self, body):
        header = f"object {body['object']}\ntype {body['type']}\ntag {body['tag']}\n"
        tagger = f"tagger bot <bot@example.invalid> {self.seconds} +0000\n"
        return {"sha": git(self.origin, "mktag", input=f"{header}{tagger}\n{body['message']}")}

    def post_ref(self, body):
        if isinstance(self.get_ref(body["ref"].removeprefix("refs/")), dict):
            return refusal(422, "Reference already exists")
        git(self.origin, "update-ref", body["ref"], body["sha"])
        return self.get_ref(body["ref"].removeprefix("refs/"))
