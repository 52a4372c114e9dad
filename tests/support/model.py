"""A scripted model that speaks Chat Completions."""

import json
import threading
from collections import Counter
from dataclasses import dataclass

from tests.support.server import LoopbackServer, Reply

KEY = "sk-test-0123456789abcdef"


@dataclass
class Asked:
    body: dict
    headers: dict
    # How often this very request came before, and how many requests of any kind did.
    repeat: int
    number: int

    @property
    def model(self):
        return self.body["model"]

    @property
    def system(self):
        """Everything before the last message."""
        return "\n".join(str(message["content"]) for message in self.body["messages"][:-1])

    @property
    def input(self):
        return self.body["messages"][-1]["content"]


def completion(text, model="gpt-6-luna", finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return Reply(
        body={"id": "c", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
    )


def error(status, message="something went wrong", headers=None, **fields):
    return Reply(status, {"error": {"message": message, **fields}}, headers or {})


class FakeModel(LoopbackServer):
    """Set `script` to a function from Asked to the answer's text, or to a Reply."""

    def __init__(self):
        super().__init__()
        self.script = lambda asked: "ok"
        self.calls = []
        self.most_at_once = self.at_once = 0
        self._repeats, self._lock = Counter(), threading.Lock()

    @property
    def env(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}

    def respond(self, received):
        assert received.path == "/v1/chat/completions"
        key = json.dumps(received.body)
        with self._lock:
            asked = Asked(received.body, received.headers, self._repeats[key], len(self.calls))
            self._repeats[key] += 1
            self.calls.append(asked)
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            answer = self.script(asked)
        finally:
            with self._lock:
                self.at_once -= 1
        return answer if isinstance(answer, Reply) else completion(answer, asked.model)


def by_rates(rates):
    """A script that answers "ok" in so many of every five runs: {input: (on the old prompt, on the new)}."""

    def script(asked):
        passes = rates.get(asked.input, (5, 5))["NEW" in asked.system]
        return "ok" if asked.repeat % 5 < passes else "wrong"

    return script


def without(value, *names):
    """A result's JSON without the fields of these names, at any depth."""
    if isinstance(value, dict):
        return {key: without(each, *names) for key, each in value.items() if key not in names}
    if isinstance(value, list):
        return [without(each, *names) for each in value]
    return value
