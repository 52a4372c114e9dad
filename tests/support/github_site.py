"""A repository on the fake GitHub: real commits and merges, and the events that people's actions cause.

PYTEST_DONT_REWRITE
"""

import copy
import itertools
import subprocess

import pytest

from tests.support.github import BOT, REPOSITORY, FakeGitHub, PullData
from tests.support.github_runner import Event, run_job
from tests.support.project import CLEAN_ENV, OLD_PROMPT, SUITE, cases, git, suite_text

LABEL = "prompt-regression-accepted"
RULE = {"runs": 1, "follow_up": 0}


def suite(**keys):
    every = keys.pop("cases", None) or cases("refund", "delivery", "safety", critical=["safety"])
    return suite_text(every, **{"pass_rule": RULE, **keys})


def prompt(*words):
    """The files of a prompt change. With "breaks refund" in it, the model gets that case wrong."""
    return {"prompt.md": f"{OLD_PROMPT}{' '.join(words)}\n"}


GOOD, REGRESSED, BLOCKED = prompt("politely"), prompt("breaks refund"), prompt("breaks safety")


def obey(asked):
    return "wrong" if f"breaks {asked.input}" in asked.system else "ok"


class Site:
    def __init__(self, directory, github, model):
        self.directory, self.github, self.model = directory, github, model
        self.branches, self.files = {}, {None: {}}
        self.after_checkout = lambda workspace: None
        self._serial = itertools.count(1)
        model.script = obey
        git(directory, "init", "-q", "--bare", "--template=", "-b", "main", str(github.origin))
        git(github.origin, "config", "uploadpack.allowAnySHA1InWant", "true")
        self.push({"prompt.md": OLD_PROMPT, SUITE: suite(), "README.md": "A shop.\n"})

    def commit(self, ref, parents, changes):
        """None deletes a file, and a tuple holds a link's target."""
        files = {path: text for path, text in (self.files[parents[0]] | changes).items() if text is not None}
        stream = [
            f"commit {ref}\nmark :1\ncommitter a <a@example.invalid> {next(self._serial)} +0000\ndata 0"
        ]
        stream += [f"{word} {sha}" for word, sha in zip(("from", "merge"), parents, strict=False) if sha]
        script = "\n".join([*stream, "deleteall", ""]).encode()
        for path, content in files.items():
            mode, data = (120000, *content) if isinstance(content, tuple) else (644, content)
            if isinstance(data, str):
                data = data.encode()
            script += f"M {mode} inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
        script += b"\nget-mark :1\n"
        command = ["git", "fast-import", "--quiet", "--force"]
        sha = subprocess.check_output(command, cwd=self.github.origin, env=CLEAN_ENV, input=script)
        self.files[sha.decode().strip()] = files
        return sha.decode().strip()

    def event(self, name, sha, ref, payload, **more):
        return Event(name, copy.deepcopy(payload), sha, ref, next(self._serial), **more)

    def push(self, changes, branch="main", merging=None):
        before = self.branches.get(branch)
        parents = [before or self.branches.get("main"), merging]
        sha = self.branches[branch] = self.commit(f"refs/heads/{branch}", parents, changes)
        for pull in self.github.pulls.values():
            if pull.state == "open" and pull.base_ref == branch:
                pull.remerge()
        return self.event("push", sha, f"refs/heads/{branch}", {"before": before or "0" * 40})

    def on_branch(self, name, branch="main"):
        return self.event(name, self.branches[branch], f"refs/heads/{branch}", {})

    def open(self, changes, author="dev", fork=False, base="main"):
        number = len(self.github.pulls) + 1
        pull = self.github.pulls[number] = Pull(
            number, author, base, f"{author}/shop" if fork else REPOSITORY
        )
        pull.site, pull.changes, pull.head = self, {}, self.branches[base]
        pull.first_base = pull.head
        pull.push(changes)
        return pull

    def run(self, event, **options):
        return run_job(self, event, **options)

    def finish_reruns(self):
        """Runs what the action has asked GitHub to run again, and whatever those runs ask for."""
        finished = []
        while self.github.queued_runs:
            finished.append(self.github.queued_runs.pop(0).rerun())
        return finished

    def land_together(self, pulls, method="merge"):
        """One push for several pull requests, as the merge queue makes."""
        events = [pull.land(method) for pull in pulls]
        events[-1].payload["before"] = events[0].payload["before"]
        return events[-1]

    def check(self, sha):
        """The conclusion of the newest check that the action posted on the commit."""
        return next((c["conclusion"] for c in reversed(self.github.checks) if c["head_sha"] == sha), None)


class Pull(PullData):
    def push(self, changes):
        self.changes |= changes
        self.head = self.site.commit(f"refs/pull/{self.number}/head", [self.head], changes)
        self.remerge()
        return self.event()

    def also_against(self, base):
        """Opens another pull request with the same head commit."""
        twin = self.site.open(self.changes, self.author, self.origin != REPOSITORY, base)
        twin.head = self.head
        git(self.site.github.origin, "update-ref", f"refs/pull/{twin.number}/head", self.head)
        twin.remerge()
        return twin

    def remerge(self):
        parents = [self.site.branches[self.base_ref], self.head]
        self.merge = self.site.commit(f"refs/pull/{self.number}/merge", parents, self.changes)

    def event(self, actor=None):
        payload = {**self.as_json(), "merged": bool(self.merged_at)}
        # It lags on GitHub too.
        payload["base"]["sha"] = self.first_base
        return self.site.event(
            "pull_request",
            self.merge,
            f"refs/pull/{self.number}/merge",
            {"pull_request": payload},
            actor=actor or self.author,
            is_from_fork=self.origin != REPOSITORY,
        )

    def run(self, **options):
        return self.site.run(self.event(), **options)

    def label(self, by="wren", name=LABEL, on=True):
        self.site.github.set_label(self, name, by, on)
        return self.event(by)

    def dispatch(self, commit=None, **inputs):
        inputs |= {"pull-request": self.number, "commit": self.head if commit is None else commit}
        return self.site.run(self.site.on_branch("workflow_dispatch"), inputs=inputs)

    def enqueue(self, ahead=None):
        """`ahead` is the change of the pull request in front of this one."""
        base = self.site.branches[self.base_ref]
        base = self.site.commit("refs/heads/ahead", [base], ahead) if ahead else base
        ref = f"refs/heads/gh-readonly-queue/{self.base_ref}/pr-{self.number}-{base}"
        head = self.site.commit(ref, [base, self.head], self.changes)
        group = {
            "head_sha": head,
            "head_ref": ref,
            "base_sha": base,
            "base_ref": f"refs/heads/{self.base_ref}",
        }
        return self.site.event("merge_group", head, ref, {"merge_group": group})

    def land(self, method="merge"):
        """With "rebase", each changed file comes in a commit of its own."""
        self.state, self.merged_at = "closed", self.site.github.now
        commits = (
            [dict([change]) for change in self.changes.items()] if method == "rebase" else [self.changes]
        )
        merging = self.head if method == "merge" else None
        events = [self.site.push(changes, self.base_ref, merging) for changes in commits]
        self.landed = [event.sha for event in events]
        self.merge = self.landed[-1]
        events[-1].payload["before"] = events[0].payload["before"]
        return events[-1]

    @property
    def comment(self):
        """The text of the action's one comment."""
        bodies = [comment["body"] for comment in self.comments if comment["user"]["login"] == BOT]
        assert len(bodies) <= 1
        return bodies[0] if bodies else None

    @property
    def check(self):
        return self.site.check(self.head)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the action, in this process, would have waited for GitHub."""
    asked = []
    monkeypatch.setattr("prompttest.github.http.sleep", asked.append)
    return asked


@pytest.fixture
def site(tmp_path, model, waits, no_waiting):
    with FakeGitHub(tmp_path / "origin.git") as github:
        yield Site(tmp_path, github, model)
