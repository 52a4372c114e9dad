"""A server that any client can talk to, replies in each vendor's format, and helpers for scripted faults."""

import threading
from contextlib import contextmanager

from tests.support.project import SUITE, cases, suite_text
from tests.support.server import LoopbackServer, Reply

# Only a test that is about to fail waits this long.
PATIENCE_SECONDS = 60


class Recorder(LoopbackServer):
    """Set `script` to a function from Received to a Reply, or to the body of one."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.received = []
        self.script = lambda received: chat_reply()

    def respond(self, received):
        self.received.append(received)
        reply = self.script(received)
        return reply if isinstance(reply, Reply) else Reply(body=reply)


def chat_reply(finish_reason="stop", **message):
    message = {"role": "assistant", "content": "ok", **message}
    return {
        "model": "served",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 20,
            "total_tokens": 120,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            "completion_tokens_details": {"reasoning_tokens": 15},
        },
    }


def output_message(*parts):
    content = [{"type": "output_text", "text": p} if not isinstance(p, dict) else p for p in parts]
    return {"type": "message", "role": "assistant", "content": content}


def responses_reply(*output, incomplete=None):
    return {
        "model": "served",
        "status": "incomplete" if incomplete else "completed",
        "incomplete_details": incomplete and {"reason": incomplete},
        "error": None,
        "output": list(output),
        "usage": {
            "input_tokens": 100,
            "output_tokens": 20,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            "output_tokens_details": {"reasoning_tokens": 15},
        },
    }


def anthropic_reply(*blocks, stop_reason="end_turn"):
    return {
        "type": "message",
        "model": "served",
        "content": [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks],
        "stop_reason": stop_reason,
        "usage": {
            "input_tokens": 10,
            "output_tokens": 20,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 30,
        },
    }


def gemini_reply(*parts, **candidate):
    content = {"role": "model", "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}
    return {
        "modelVersion": "served",
        "candidates": [{"finishReason": "STOP", **({"content": content} if parts else {}), **candidate}],
        "usageMetadata": {
            "promptTokenCount": 93,
            "toolUsePromptTokenCount": 7,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 5,
            "thoughtsTokenCount": 15,
            "totalTokenCount": 120,
        },
    }


def ask_once(project, model, prompt="Be brief.", question="Where is it?"):
    """The real command on one run of one case, with no baseline."""
    project.commit({})
    suite = suite_text([{"id": "a", "input": question}], model=model, pass_rule={"runs": 1})
    project.write({"prompt.md": prompt, SUITE: suite})
    return project.run()


def numbered(count, **more):
    return cases(*(f"c{number}" for number in range(count)), **more)


def cache_entries(project):
    return sorted((project.scratch / "home/.cache/prompttest").glob("*/*.json"))


def answers(ran, side="candidate"):
    return [answer for case in ran.cases.values() for answer in case[side]["answers"]]


def runs_kept(ran):
    """The first runs that were scored, on both versions."""
    sides = [case[side] for case in ran.cases.values() for side in ("baseline", "candidate")]
    return sum(side["runs"] for side in sides if side)


class Hold:
    """Keeps the calls that enter it from being answered."""

    def __init__(self):
        self.held = 0
        self._released = False
        self._changed = threading.Condition()

    def enter(self, until_held=None):
        """With `until_held`, all go on once that many are here."""
        with self._changed:
            self.held += 1
            self._released |= self.held == until_held
            self._changed.notify_all()
            assert self._changed.wait_for(lambda: self._released, PATIENCE_SECONDS), f"{self.held} calls came"
        return "ok"

    def wait_for(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: self.held >= count, PATIENCE_SECONDS)

    def release(self):
        with self._changed:
            self._released = True
            self._changed.notify_all()


@contextmanager
def holding():
    hold = Hold()
    try:
        yield hold
    finally:
        hold.release()
