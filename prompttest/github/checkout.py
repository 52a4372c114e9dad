"""The runner's checkout: one commit deep, perhaps sparse, and usually left without a token."""

import base64
import re
from pathlib import Path
from urllib.parse import urlsplit

from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.repo.git import Repository


class Checkout(Repository):
    def fetch(self, what: str) -> str:
        """Gives the id of the commit that an id or a remote ref names, fetching it if need be."""
        if not (self.root / ".git").exists():
            remedy = (
                "add an actions/checkout step before this one; if it has a path, repeat it as checkout-path"
            )
            raise input_error("there is no checkout", remedy)
        if not what.startswith("refs/") and self.find_commit(what):
            return what
        options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"]
        # In a full clone, a depth would cut the history short for the steps that follow.
        if self.attempt("rev-parse", "--is-shallow-repository") == "true":
            options.append("--depth=1")
        try:
            self.run("fetch", *options, "--", "origin", what)
            return self.commit("FETCH_HEAD")
        except InputError as error:
            remedy = 'check that the job has "contents: read", and that the pull request has no conflict'
            raise ServiceError(f"cannot fetch {what}; {remedy} ({error.problems[0].message})") from None

    def pulls_at(self, sha: str) -> list[int]:
        """The numbers of the pull requests, open or closed, whose head is this commit.

        Git lists them all at once. The API would take a request for every hundred.
        """
        listing = self.attempt("ls-remote", "origin", "refs/pull/*/head")
        if listing is None:
            raise ServiceError('cannot list the pull requests; check that the job has "contents: read"')
        return [int(number) for number in re.findall(rf"{sha}\trefs/pull/(\d+)/head", listing)]


def open_checkout(root: Path, server_url: str, token: str) -> Checkout:
    """Signs in every git process, since in a sparse checkout even reading a file fetches it.

    The token travels in the environment, where no process listing shows it.
    """
    if not token or not (root / ".git").exists():
        return Checkout(root, trust=True)
    header = f"http.{server_url}/.extraheader"
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value drops the header that actions/checkout may have left.
    config = [(header, ""), (header, f"AUTHORIZATION: basic {credentials}")]

    # With ssh-key, actions/checkout makes origin an SSH address. We have neither that key nor ssh.
    origin = Repository(root, trust=True).attempt("config", "remote.origin.url") or ""
    ssh_prefix = re.match(r"[^@/]+@([^:/]+):", origin)
    if ssh_prefix and ssh_prefix[1] == urlsplit(server_url).hostname:
        config.append((f"url.{server_url}/.insteadOf", ssh_prefix[0]))

    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config):
        env[f"GIT_CONFIG_KEY_{index}"] = key
        env[f"GIT_CONFIG_VALUE_{index}"] = value
    return Checkout(root, trust=True, env=env)
