"""The git commands that we need."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from prompttest.core.errors import ServiceError, input_error


class Running:
    """A git command that has started, so that other work can go on until its output is needed."""

    def __init__(self, name: str, process: "subprocess.Popen[bytes]") -> None:
        self._name, self._process = name, process

    @cached_property
    def _printed(self) -> tuple[bytes, bytes]:
        return self._process.communicate()

    def wait(self) -> None:
        _ = self._printed

    def output(self) -> str:
        """Waits for the command to end. Raises InputError if it failed."""
        output, complaint = self._printed
        if self._process.returncode:
            said = complaint.decode(errors="replace").strip()
            raise input_error(f"git {self._name} failed: {said}", "check that the commits are fetched")
        return output.decode(errors="replace")


class Repository:
    def __init__(self, root: Path, trust: bool = False, env: Mapping[str, str] | None = None) -> None:
        """`trust` is for the action, which runs as root in a checkout that root does not own."""
        self.root = root
        self._env = env or {}
        self._options = ["-c", f"safe.directory={root.as_posix()}"] if trust else []

    @classmethod
    def around(cls, directory: Path) -> "Repository":
        root = cls(directory).attempt("rev-parse", "--show-toplevel")
        if not root:
            raise input_error(
                f"{directory} is not in a git repository that git trusts", "run git status there"
            )
        return cls(Path(root))

    def start(self, *arguments: str, env: Mapping[str, str] | None = None) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        variables |= {**self._env, **(env or {})}
        try:
            command = ["git", *self._options, *arguments]
            return subprocess.Popen(
                command, cwd=self.root, env=variables, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except FileNotFoundError:
            raise input_error("git was not found", "install git, and put it on the PATH") from None

    def run_in_background(self, *arguments: str, env: Mapping[str, str] | None = None) -> Running:
        return Running(arguments[0], self.start(*arguments, env=env))

    def run(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        return self.run_in_background(*arguments, env=env).output()

    def attempt(self, *arguments: str) -> str | None:
        """The trimmed output, or None where git says no."""
        process = self.start(*arguments)
        output, _ = process.communicate()
        return None if process.returncode else output.decode(errors="replace").strip()

    def find_commit(self, ref: str) -> str | None:
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def commit(self, ref: str) -> str:
        if not (sha := self.find_commit(ref)):
            remote = f"origin/{ref}"
            remedy = f"use {remote}" if self.find_commit(remote) else "check its spelling, or fetch it first"
            raise input_error(f'"{ref}" is not a commit here', remedy)
        return sha

    def parents(self, sha: str) -> list[str]:
        """Read from the commit itself, because `sha^1` fails in a shallow clone."""
        header = self.run("cat-file", "commit", sha).partition("\n\n")[0]
        return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]

    def default_branch(self) -> str:
        candidates = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
        for ref in candidates:
            if self.find_commit(ref):
                return self.attempt("rev-parse", "--abbrev-ref", ref) or ref
        raise input_error("cannot tell which branch holds the accepted version", "name it with --base")

    def merge_base(self, base_ref: str, head: str | None) -> str:
        """Where `head` left `base_ref`. None is the working tree, which may hold an unfinished merge."""
        heads = [head or "HEAD"]
        if not head and self.find_commit("MERGE_HEAD"):
            heads.append("MERGE_HEAD")
        if not (sha := self.attempt("merge-base", self.commit(base_ref), *heads)):
            raise input_error(
                f'"{base_ref}" shares no history with the head',
                "in a shallow clone, run git fetch --unshallow",
            )
        return sha

    def start_diff(self, base: str, head: str | None) -> Running:
        """Lists the changed paths, each ended by a zero byte, with both names of a renamed file.

        A `head` of None is the working tree, without its untracked files.
        """
        options = ("--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty", "-z")
        commits = [base, head] if head else [base]
        # With two processors, git's threads would only take the one that we are working on meanwhile.
        settings = ("-c", "core.preloadIndex=false") if os.cpu_count() in (1, 2) else ()
        return Running("diff", self.start(*settings, "diff", *options, *commits, "--"))

    def files_containing(self, texts: Sequence[str], commit: str | None) -> list[str]:
        """The text files with any of these one-line texts. A `commit` of None is the working tree."""
        options = ("--fixed-strings", "--files-with-matches", "-I", "-z", "--no-color", "-f", "-")
        process = self.start("grep", "--no-recurse-submodules", *options, commit or "--untracked", "--")
        output, complaint = process.communicate("\n".join(texts).encode())
        # Status 1 only says that no file matches. A search that failed must not pass for that.
        if process.returncode not in (0, 1):
            raise ServiceError(f"git grep failed: {complaint.decode(errors='replace').strip()}")
        return [path.removeprefix(f"{commit}:") for path in output.decode(errors="replace").split("\0")[:-1]]
