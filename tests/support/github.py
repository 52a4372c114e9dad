"""GitHub's REST API for one repository, as far as the action uses it, with its limits and its refusals."""

import itertools
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.project import git
from tests.support.server import LoopbackServer, Reply

REPOSITORY = "acme/shop"
BOT = "github-actions[bot]"
ROLES = {"ada": "admin", "mo": "maintain", "wren": "write", "tria": "triage", "cass": "release-captain"}
BASE_ROLES = {
    "admin": "admin",
    "maintain": "write",
    "write": "write",
    "triage": "read",
    "release-captain": "write",
}
# How GitHub may judge several checks of one name on a commit. Public reports support each.
RULES = ("newest check", "newest run", "every run")
ROUTES = {}
OUTSIDE_THE_REPOSITORY = ("/user", "/search/issues")


def route(method, template, permission):
    def register(handler):
        ROUTES[method, template] = (permission, handler)
        return handler

    return register


def refuse(status, message, headers=None):
    return Reply(status, {"message": message}, headers or {})


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


@dataclass
class Token:
    permissions: dict
    login: str = BOT

    def allows(self, permission):
        scope, level = permission.split(":")
        return scope == "metadata" or self.permissions.get(scope) in (level, "write")


@dataclass
class Fault:
    """Answers the next `times` matching requests. With `after`, the request takes effect all the same."""

    pattern: str
    reply: Reply
    times: int
    after: bool


@dataclass
class Exchange:
    method: str
    template: str
    query: dict
    body: object
    headers: dict
    token: Token
    path: str
    reply: Reply | None = None


@dataclass
class WorkflowRun:
    """The latest attempt. Its one job is called prompttest, and so has a check of that name."""

    event: object
    head_sha: str
    rerun: object
    conclusion: str | None = None
    created: int = 0
    workflow_file: str = "prompts.yml"


@dataclass
class PullData:
    number: int
    author: str
    base_ref: str
    origin: str | None
    head: str = ""
    merge: str | None = None
    state: str = "open"
    merged_at: str | None = None
    # The commits that it brought to its base branch.
    landed: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    def as_json(self):
        return {
            "number": self.number,
            "state": self.state,
            "user": user(self.author),
            "head": {"sha": self.head, "repo": self.origin and {"full_name": self.origin}},
            "base": {"ref": self.base_ref},
            "merge_commit_sha": self.merge,
            "merged_at": self.merged_at,
        }


class FakeGitHub(LoopbackServer):
    def __init__(self, origin):
        super().__init__()
        self.origin, self.prefix = origin, ""
        self.tokens, self.pulls, self.roles = {}, {}, dict(ROLES)
        self.checks, self.faults, self.exchanges, self.strays = [], [], [], []
        # `checks` are those that were posted; the jobs' own are only in `all_checks`. Both are oldest first.
        self.all_checks, self.runs, self.queued_runs = [], {}, []
        # Folders, by ref and key.
        self.caches = {}
        # Called with each request before it is answered, to stage a race.
        self.before = lambda line: None
        self.seconds = 1_800_000_000
        self._ids = itertools.count(1000)

    @property
    def now(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.seconds))

    def fail(self, pattern, status=502, times=1, after=False, headers=None, message="Server Error"):
        self.faults.append(Fault(pattern, refuse(status, message, headers), times, after))

    def add_comment(self, pull, login, body):
        comment = {"id": next(self._ids), "user": user(login), "body": body, "updated_at": self.now}
        pull.comments.append(comment)
        return comment

    def set_label(self, pull, name, login, on):
        if (name in pull.labels) != on:
            (pull.labels.append if on else pull.labels.remove)(name)
            kind = "labeled" if on else "unlabeled"
            event = {"event": kind, "actor": user(login), "label": {"name": name}, "created_at": self.now}
            pull.events.append(event)

    def finish_run(self, run, conclusion):
        run.conclusion = conclusion
        check = {"id": next(self._ids), "head_sha": run.head_sha, "conclusion": conclusion}
        self.all_checks.append({**check, "check_suite": {"id": run.event.run_id}})

    def is_green(self, sha, rule):
        """Whether the required check is met, under one of RULES."""
        checks = [check for check in self.all_checks if check["head_sha"] == sha]
        latest_by_run = {check["check_suite"]["id"]: check for check in checks}
        deciding = {
            "newest check": checks[-1:],
            "newest run": [latest_by_run[max(latest_by_run)]],
            "every run": latest_by_run.values(),
        }[rule]
        return all(check["conclusion"] in ("success", "neutral") for check in deciding)

    def respond(self, received):
        address = urlsplit(received.path)
        line = f"{received.method} {address.path}"
        self.before(line)
        fault = next((each for each in self.faults if each.times and re.search(each.pattern, line)), None)
        if not fault:
            return self._dispatch(received, address)
        fault.times -= 1
        if fault.after:
            self._dispatch(received, address)
        return fault.reply

    def _dispatch(self, received, address):
        # GitHub's own links name the repository by its id.
        path = address.path.replace("/repositories/1/", f"/repos/{REPOSITORY}/")
        for (method, template), (permission, handler) in ROUTES.items():
            pattern = re.sub(r"{\w+}", "([^/]+)", template.replace("{ref*}", "(.+)"))
            root = "" if template in OUTSIDE_THE_REPOSITORY else f"/repos/{REPOSITORY}"
            pattern = self.prefix + root + pattern
            if method != received.method or not (match := re.fullmatch(pattern, path)):
                continue
            if not (token := self.tokens.get(received.headers.get("authorization", "").split(" ")[-1])):
                return refuse(401, "Bad credentials")
            if not token.allows(permission):
                return refuse(403, "Resource not accessible by integration")
            query = {name: values[0] for name, values in parse_qs(address.query).items()}
            asked = Exchange(method, template, query, received.body, received.headers, token, path)
            asked.reply = handler(self, asked, *map(unquote, match.groups()))
            self.exchanges.append(asked)
            return asked.reply
        self.strays.append(received)
        return refuse(404, "Not Found")

    def _page(self, asked, items):
        size, page = min(100, int(asked.query.get("per_page", 30))), int(asked.query.get("page", 1))
        address = self.url + asked.path.replace(f"/repos/{REPOSITORY}/", "/repositories/1/")
        links = {"prev": page > 1 and page - 1, "next": page * size < len(items) and page + 1}
        link = ", ".join(f'<{address}?per_page={size}&page={n}>; rel="{to}"' for to, n in links.items() if n)
        return Reply(200, items[(page - 1) * size : page * size], {"Link": link} if link else {})

    @route("GET", "/user", "metadata:read")
    def _user(self, asked):
        if asked.token.login.endswith("[bot]"):
            return refuse(403, "Resource not accessible by integration")
        return Reply(200, user(asked.token.login))

    @route("GET", "/search/issues", "pull-requests:read")
    def _search(self, asked):
        label = re.fullmatch(f'repo:{REPOSITORY} is:pr label:"(.+)"', asked.query["q"])[1]
        found = [{"number": pull.number} for pull in reversed(self.pulls.values()) if label in pull.labels]
        return Reply(200, {"total_count": len(found), "items": self._page(asked, found).body})

    @route("GET", "/pulls/{pull_number}", "pull-requests:read")
    def _pull(self, asked, number):
        pull = self.pulls.get(int(number))
        return Reply(200, pull.as_json()) if pull else refuse(404, "Not Found")

    @route("GET", "/commits/{commit_sha}/pulls", "pull-requests:read")
    def _pulls_of(self, asked, sha):
        return self._page(asked, [p.as_json() for p in self.pulls.values() if sha in p.landed])

    @route("GET", "/issues/{issue_number}/comments", "pull-requests:read")
    def _comments(self, asked, number):
        return self._page(asked, self.pulls[int(number)].comments)

    @route("POST", "/issues/{issue_number}/comments", "pull-requests:write")
    def _post_comment(self, asked, number):
        if len(asked.body["body"]) > 65_536:
            return refuse(422, "Body is too long (maximum is 65536 characters)")
        return Reply(201, self.add_comment(self.pulls[int(number)], asked.token.login, asked.body["body"]))

    @route("PATCH", "/issues/comments/{comment_id}", "pull-requests:write")
    def _edit_comment(self, asked, comment_id):
        if len(asked.body["body"]) > 65_536:
            return refuse(422, "Body is too long (maximum is 65536 characters)")
        for comment in (comment for pull in self.pulls.values() for comment in pull.comments):
            if comment["id"] == int(comment_id):
                comment.update(body=asked.body["body"], updated_at=self.now)
                return Reply(200, comment)
        return refuse(404, "Not Found")

    @route("GET", "/issues/{issue_number}/labels", "pull-requests:read")
    def _labels(self, asked, number):
        return self._page(asked, [{"name": name} for name in self.pulls[int(number)].labels])

    @route("DELETE", "/issues/{issue_number}/labels/{name}", "pull-requests:write")
    def _remove_label(self, asked, number, name):
        pull = self.pulls[int(number)]
        if not (held := next((label for label in pull.labels if label.lower() == name.lower()), None)):
            return refuse(404, "Label does not exist")
        self.set_label(pull, held, asked.token.login, on=False)
        return Reply(200, [{"name": name} for name in pull.labels])

    @route("GET", "/issues/{issue_number}/events", "pull-requests:read")
    def _events(self, asked, number):
        return self._page(asked, self.pulls[int(number)].events)

    @route("GET", "/collaborators/{username}/permission", "metadata:read")
    def _permission(self, asked, login):
        role = self.roles.get(login, "read")
        return Reply(200, {"permission": BASE_ROLES.get(role, "read"), "role_name": role})

    @route("POST", "/check-runs", "checks:write")
    def _post_check(self, asked):
        if not asked.token.login.endswith("[bot]"):
            return refuse(403, "You must authenticate via a GitHub App.")
        output = asked.body["output"]
        if not output["title"] or not 0 < len(output["summary"].encode()) <= 65_535:
            return refuse(422, "Validation Failed")
        # It joins the commit's first workflow run. At worst that is another workflow's, and clears no job.
        self.checks.append({"id": next(self._ids), "check_suite": {"id": 0}, **asked.body})
        self.all_checks.append(self.checks[-1])
        return Reply(201, self.checks[-1])

    @route("GET", "/commits/{ref}/check-runs", "checks:read")
    def _checks_of(self, asked, sha):
        runs = [check for check in reversed(self.all_checks) if check["head_sha"] == sha]
        return Reply(200, {"total_count": len(runs), "check_runs": self._page(asked, runs).body})

    @route("GET", "/actions/workflows/{workflow_id}/runs", "actions:read")
    def _runs(self, asked, file):
        wanted = (file, asked.query["head_sha"], asked.query["event"])
        runs = [
            {"id": id, "conclusion": run.conclusion}
            for id, run in sorted(self.runs.items(), reverse=True)
            if (run.workflow_file, run.head_sha, run.event.name) == wanted
        ]
        return Reply(200, {"total_count": len(runs), "workflow_runs": self._page(asked, runs).body})

    @route("POST", "/actions/runs/{run_id}/rerun-failed-jobs", "actions:write")
    def _rerun(self, asked, run_id):
        run = self.runs[int(run_id)]
        if not run.conclusion:
            return refuse(403, "This workflow is already running")
        if self.seconds - run.created > 30 * 86_400:
            return refuse(403, "Unable to retry this workflow run because it was created over a month ago")
        run.conclusion, run.event.triggering_actor = None, asked.token.login
        self.queued_runs.append(run)
        return Reply(201, {})

    @route("GET", "/git/ref/{ref*}", "contents:read")
    def _ref(self, asked, ref):
        listing = git(self.origin, "for-each-ref", "--format=%(refname) %(objecttype) %(objectname)")
        for name, kind, sha in map(str.split, listing.splitlines()):
            if name == f"refs/{ref}":
                return Reply(200, {"ref": name, "object": {"type": kind, "sha": sha}})
        return refuse(404, "Not Found")

    @route("GET", "/git/matching-refs/{ref*}", "contents:read")
    def _matching_refs(self, asked, ref):
        names = git(self.origin, "for-each-ref", "--format=%(refname)").split()
        return Reply(200, [{"ref": name} for name in names if name.startswith(f"refs/{ref}")])

    @route("POST", "/git/refs", "contents:write")
    def _post_ref(self, asked):
        if self._ref(asked, asked.body["ref"].removeprefix("refs/")).status == 200:
            return refuse(422, "Reference already exists")
        commit = f"{asked.body['sha']}^{{commit}}"
        workflows_differ = git(self.origin, "diff", commit, "main", "--", ".github/workflows")
        if workflows_differ and not asked.token.allows("workflows:write"):
            return refuse(403, "Resource not accessible by integration")
        git(self.origin, "update-ref", asked.body["ref"], asked.body["sha"])
        return Reply(201, {"ref": asked.body["ref"]})

    @route("GET", "/git/tags/{tag_sha}", "contents:read")
    def _tag(self, asked, sha):
        message = git(self.origin, "cat-file", "tag", sha).partition("\n\n")[2]
        return Reply(200, {"sha": sha, "message": message})

    @route("POST", "/git/tags", "contents:write")
    def _post_tag(self, asked):
        header = "object {object}\ntype {type}\ntag {tag}\n".format(**asked.body)
        text = f"{header}tagger bot <bot@example.invalid> {self.seconds} +0000\n\n{asked.body['message']}"
        return Reply(201, {"sha": git(self.origin, "mktag", input=text)})
