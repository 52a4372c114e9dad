"""The runner's checkout: one commit deep, perhaps without a token, and not ours."""

import base64
import os
from pathlib import Path

from prompttest.errors import InputError, ServiceError, input_error
from prompttest.suite.git import Repository


class Checkout(Repository):
    def __init__(self, root: Path, server_url: str, token: str) -> None:
        super().__init__(root, trust=True)
        self._server_url, self._token = server_url, token

    def fetch(self, what: str) -> str:
        """The commit that an id or a remote ref names."""
        if not (self.root / ".git").exists():
            raise input_error("there is no checkout", "add an actions/checkout step before this one")
        if not what.startswith("refs/") and self.find_commit(what):
            return what
        options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"]
        # A depth would cut a full clone short for the steps that follow.
        if self.attempt("rev-parse", "--is-shallow-repository") == "true":
            options.append("--depth=1")
        try:
            self.run("fetch", *options, "--", "origin", what, env=self._credentials())
            return self.commit("FETCH_HEAD")
        except InputError as error:
            remedy = 'check that the job has "contents: read", and that the pull request has no conflict'
            raise ServiceError(f"cannot fetch {what}; {remedy} ({error.problems[0].message})") from None
        finally:
            self.hand_back(self.root / ".git")

    def _credentials(self) -> dict[str, str]:
        """In the environment, where no process listing shows them."""
        if not self._token:
            return {}
        header = f"http.{self._server_url}/.extraheader"
        encoded = base64.b64encode(f"x-access-token:{self._token}".encode()).decode()
        return {
            "GIT_CONFIG_COUNT": "2",
            # An empty value drops the header that actions/checkout may have left.
            "GIT_CONFIG_KEY_0": header,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_KEY_1": header,
            "GIT_CONFIG_VALUE_1": f"AUTHORIZATION: basic {encoded}",
        }

    def hand_back(self, path: Path) -> None:
        """The container writes as root, and the runner's own user must be able to clean up after it."""
        owner = self.root.stat()
        if hasattr(os, "geteuid") and os.geteuid() == 0 and owner.st_uid != 0 and path.exists():
            folders = [folder for folder in path.resolve().parents if folder.is_relative_to(self.root)]
            for each in (*folders, path, *path.rglob("*")):
                os.lchown(each, owner.st_uid, owner.st_gid)

    def report_path(self, written: Path) -> Path:
        path = self.root / written
        # A pull request could commit a link there, and have us write wherever it points.
        if any(step.is_symlink() for step in (path, *path.parents) if step.is_relative_to(self.root)):
            raise input_error(f"{written} is a symbolic link", "remove it, or write the report elsewhere")
        return path
