"""Ollama, as a fake and as the real server. The same tests run against both."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import requests

from tests.support.server import LoopbackServer, Reply

NAME = "demo:1"
CONTEXT_TOKENS = 256
MAX_START_SECONDS = 60


class FakeOllama(LoopbackServer):
    """It takes a word for a token. Set `script` to a function from a request's body to the message."""

    def __init__(self):
        super().__init__()
        self.script = lambda body: {"content": '"ok"'}
        self.bodies, self.version = [], "0.24.0"
        self._digest = "a" * 64

    def give_tag_to_another_model(self):
        self._digest = "b" * 64

    def respond(self, received):
        if received.path == "/api/version":
            return Reply(body={"version": self.version})
        if received.path == "/api/tags":
            return Reply(body={"models": [{"name": NAME, "model": NAME, "digest": self._digest}]})
        assert received.path == "/api/chat"
        body = received.body
        self.bodies.append(body)
        if body["model"] != NAME:
            return Reply(404, {"error": f"model '{body['model']}' not found"})
        context = body["options"].get("num_ctx", CONTEXT_TOKENS)
        tokens = sum(len(message["content"].split()) for message in body["messages"])
        if tokens > context and body.get("truncate") is False:
            return Reply(400, {"error": "the input length exceeds the context length"})
        return Reply(
            body={
                "model": NAME,
                "message": {"role": "assistant", **self.script(body)},
                "done": True,
                "done_reason": "length" if body["options"].get("num_predict") == 1 else "stop",
                "prompt_eval_count": min(tokens, context),
                "eval_count": 3,
            }
        )


class RealOllama:
    def __init__(self, program, model_file, directory):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.url = f"http://127.0.0.1:{probe.getsockname()[1]}"
        self._program, self._model_file, self._directory = program, model_file, directory
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "OLLAMA_HOST": self.url,
            "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
            "OLLAMA_NO_CLOUD": "1",
        }
        self._models_made = 0

    def give_tag_to_another_model(self):
        self._models_made += 1
        recipe = self._directory / "Modelfile"
        recipe.write_text(
            f"FROM {self._model_file}\nPARAMETER num_thread 1\nPARAMETER seed {self._models_made}\n"
        )
        subprocess.run(
            [self._program, "create", NAME, "-f", recipe], env=self._env, check=True, capture_output=True
        )

    @contextmanager
    def running(self):
        command = [self._program, "serve"]
        with (
            (self._directory / "server.log").open("wb") as log,
            subprocess.Popen(command, env=self._env, stdout=log, stderr=log) as process,
        ):
            try:
                self._wait_until_ready()
                self.give_tag_to_another_model()
                yield self
            finally:
                process.terminate()

    def _wait_until_ready(self):
        deadline = time.monotonic() + MAX_START_SECONDS
        while time.monotonic() < deadline:
            with suppress(requests.ConnectionError):
                requests.get(self.url)
                return
            time.sleep(0.1)
        raise TimeoutError("Ollama did not start")
