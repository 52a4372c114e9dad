"""A private repository over git's HTTP protocol, and what actions/checkout does with it."""

import base64
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.github import REPOSITORY
from tests.support.project import CLEAN_ENV, git
from tests.support.server import LoopbackServer


def basic(token):
    return "basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


class GitServer(LoopbackServer):
    """Serves fetches, but only to one of the fake GitHub's tokens. Its own handler reads bytes, not JSON."""

    def __init__(self, github):
        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                request = self.rfile.read(int(self.headers.get("content-length") or 0))
                is_signed_in = self.headers.get("authorization") in map(basic, github.tokens)
                self.send_response(200 if is_signed_in else 401)
                kind = "advertisement" if self.command == "GET" else "result"
                self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
                self.end_headers()
                if is_signed_in:
                    options = ["--advertise-refs"] if self.command == "GET" else []
                    command = ["git", "upload-pack", "--stateless-rpc", *options, github.origin]
                    env = {**CLEAN_ENV, "GIT_PROTOCOL": "version=2"}
                    self.wfile.write(subprocess.check_output(command, input=request, env=env))

            do_GET = do_POST = serve

            def log_message(self, *arguments):
                pass

        git(github.origin, "config", "uploadpack.allowFilter", "true")
        self.errors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def check_out(self, workspace, sha, token, options):
        """`options` are the inputs of actions/checkout."""
        folder = workspace / options.get("path", "")
        folder.mkdir(exist_ok=True)
        header = f"http.{self.url}/.extraheader"
        git(folder, "init", "-q", "--template=")
        git(folder, "remote", "add", "origin", f"{self.url}/{REPOSITORY}")
        git(folder, "config", header, f"AUTHORIZATION: {basic(token)}")
        is_filtered = "sparse-checkout" in options or "filter" in options
        filters = ["--filter=blob:none"] if is_filtered else []
        git(folder, "fetch", "-q", "--no-tags", "--no-auto-gc", "--depth=1", *filters, "origin", sha)
        if "sparse-checkout" in options:
            git(folder, "sparse-checkout", "set", options["sparse-checkout"])
        git(folder, "checkout", "-q", sha)
        if options.get("persist-credentials") == "false":
            git(folder, "config", "--unset", header)
        if "ssh-key" in options:
            origin = f"{options.get('ssh-user', 'git')}@127.0.0.1:{REPOSITORY}.git"
            git(folder, "remote", "set-url", "origin", origin)
            # The image has no ssh.
            git(folder, "config", "core.sshCommand", "false")
