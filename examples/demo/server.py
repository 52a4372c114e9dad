"""Serve a small model on this machine through OpenAI's Chat Completions API, with no key.

To try a suite of your own on it, give the suite `provider: demo` and run:

    .venv-demo/bin/python examples/demo/server.py --port 8135
    DEMO_BASE_URL=http://127.0.0.1:8135/v1 .venv-demo/bin/prompttest run --all
"""

import argparse
import contextlib
import json
import queue
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, Literal

import numpy as np
from model import NAME, Floats, Model, Span
from pydantic import BaseModel, ConfigDict, Field, ValidationError

DEFAULT_MAX_TOKENS = 256
CACHE_BYTES = 750_000_000
BATCH_JOBS = 32
# Long prompts go through in pieces, since attention takes memory by the square of the length.
SPAN_TOKENS = 256

Stop = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    finish_reason: str


@dataclass
class _Node:
    """One token in the tree of texts seen so far. Only a token that was sampled from keeps its logits."""

    memory: Floats | None = None
    logits: Floats | None = None
    children: dict[int, "_Node"] = field(default_factory=dict)


@dataclass
class _Job:
    tokens: list[int]
    prompt_tokens: int
    max_tokens: int
    temperature: float
    stop: Sequence[str]
    random: np.random.Generator
    memory: Floats
    # The first `known` tokens are in `memory`, and `node` is the last of them.
    node: _Node
    known: int = 0
    answer: Future[Answer] = field(default_factory=Future)


class Sampler:
    """Samples many answers at once, and computes each distinct run of tokens only once.

    A gate repeats its requests, so prompts and the openings of answers recur. The cache holds the
    model's probabilities, never an answer: every request still makes its own random draws.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._root = _Node()
        self._cached_bytes = 0
        self._waiting: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def sample(
        self, prompt: list[int], *, max_tokens: int, temperature: float, stop: Sequence[str], seed: int | None
    ) -> Answer:
        """Wait for one answer. Calls from several threads are batched."""
        job = _Job(
            tokens=list(prompt),
            prompt_tokens=len(prompt),
            max_tokens=max_tokens,
            temperature=temperature,
            stop=stop,
            random=np.random.default_rng(seed),
            memory=self.model.new_memory(len(prompt) + max_tokens),
            node=self._root,
        )
        self._waiting.put(job)
        return job.answer.result()

    def _work(self) -> None:
        jobs: list[_Job] = []
        while True:
            while not jobs or (len(jobs) < BATCH_JOBS and not self._waiting.empty()):
                jobs.append(self._waiting.get())
            try:
                for job in jobs:
                    self._follow_cache(job)
                self._extend_cache([job for job in jobs if not job.answer.done()])
            except Exception as error:  # The callers would otherwise wait for ever.
                for job in jobs:
                    if not job.answer.done():
                        job.answer.set_exception(error)
            jobs = [job for job in jobs if not job.answer.done()]

    def _follow_cache(self, job: _Job) -> None:
        """Take the job as far as it goes without running the model."""
        while not job.answer.done():
            node = job.node.children.get(job.tokens[job.known])
            is_last = job.known == len(job.tokens) - 1
            if node is None or (is_last and node.logits is None):
                return
            job.memory[:, :, :, job.known] = node.memory
            job.node = node
            job.known += 1
            if is_last and node.logits is not None:
                job.tokens.append(_draw(node.logits, job.temperature, job.random))
                if answer := self._finished_answer(job):
                    job.answer.set_result(answer)

    def _extend_cache(self, jobs: list[_Job]) -> None:
        # Of the jobs that stand at the same gap in the tree, one fills it for all.
        leaders = list({(id(job.node), job.tokens[job.known]): job for job in jobs}.values())
        if not leaders:
            return
        spans = [Span(job.tokens[job.known :][:SPAN_TOKENS], job.known, job.memory) for job in leaders]
        for job, span, logits in zip(leaders, spans, self.model.predict(spans), strict=True):
            node = job.node
            for position, token in enumerate(span.tokens, span.start):
                node = node.children.setdefault(token, _Node())
                node.memory = job.memory[:, :, :, position].copy()
                self._cached_bytes += node.memory.nbytes
            node.logits = logits.copy()
            self._cached_bytes += logits.nbytes
        if self._cached_bytes > CACHE_BYTES:
            # Running jobs keep their own branches alive.
            self._root, self._cached_bytes = _Node(), 0

    def _finished_answer(self, job: _Job) -> Answer | None:
        tokens = job.tokens[job.prompt_tokens :]
        text = self.model.decode(tokens)
        if stops := [text.index(stop) for stop in job.stop if stop in text]:
            return Answer(text[: min(stops)], len(tokens), "stop")
        if tokens[-1] == self.model.end_token:
            return Answer(text, len(tokens), "stop")
        return Answer(text, len(tokens), "length") if len(tokens) >= job.max_tokens else None


def _draw(logits: Floats, temperature: float, random: np.random.Generator) -> int:
    if temperature < 1e-4:
        return int(logits.argmax())
    totals = np.exp((logits - logits.max()) / temperature).cumsum(dtype=np.float64)
    return int(totals.searchsorted(random.random() * totals[-1]))


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class ChatRequest(BaseModel):
    # Ignoring a parameter would make a test of that parameter pass for no reason.
    model_config = ConfigDict(extra="forbid")

    model: str = NAME
    messages: list[Message] = Field(min_length=1)
    temperature: float = Field(default=1.0, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    stop: Stop | list[Stop] | None = None
    seed: int | None = Field(default=None, ge=0)
    stream: Literal[False] = False


class Server(ThreadingHTTPServer):
    """Listens on loopback, unless given another host. Port 0 picks a free port."""

    request_queue_size = 128

    def __init__(self, port: int = 0, host: str = "127.0.0.1") -> None:
        super().__init__((host, port), _Handler)
        self.base_url = f"http://{host}:{self.server_port}/v1"
        self.sampler = Sampler(Model())


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        status, reply = self._complete()
        body = json.dumps(reply).encode()
        with contextlib.suppress(ConnectionError):  # The client gave up waiting.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each call would bury the gate's report."""

    def _complete(self) -> tuple[HTTPStatus, dict[str, Any]]:
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(int(length)) if length.isdecimal() else b""
        if self.path != "/v1/chat/completions":
            return HTTPStatus.NOT_FOUND, _error("not_found", "Only /v1/chat/completions is served.")
        try:
            request = ChatRequest.model_validate_json(body)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in error.errors()
            )
            return HTTPStatus.BAD_REQUEST, _error("invalid_request", "; ".join(faults))

        model = self.server.sampler.model
        prompt = model.encode_chat([(message.role, message.content) for message in request.messages])
        room = model.context_tokens - len(prompt)
        if room < 1:
            message = f"The prompt has {len(prompt)} tokens; the context length is {model.context_tokens}."
            return HTTPStatus.BAD_REQUEST, _error("context_length_exceeded", message)
        answer = self.server.sampler.sample(
            prompt,
            max_tokens=min(room, request.max_completion_tokens or request.max_tokens or DEFAULT_MAX_TOKENS),
            temperature=request.temperature,
            stop=[request.stop] if isinstance(request.stop, str) else request.stop or [],
            seed=request.seed,
        )
        return HTTPStatus.OK, {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": NAME,
            "choices": [
                {
                    "index": 0,
                    "message": {"role": "assistant", "content": answer.text},
                    "finish_reason": answer.finish_reason,
                }
            ],
            "usage": {
                "prompt_tokens": len(prompt),
                "completion_tokens": answer.tokens,
                "total_tokens": len(prompt) + answer.tokens,
            },
        }


def _error(code: str, message: str) -> dict[str, Any]:
    return {"error": {"type": "invalid_request_error", "code": code, "message": message}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8135, help="0 picks a free port (default: 8135)")
    parser.add_argument("--host", default="127.0.0.1", help="an address that a container can reach")
    try:
        server = Server(**vars(parser.parse_args()))
    except (OSError, OverflowError) as error:
        raise SystemExit(f"Could not start the model server: {error}") from error
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving {NAME}. Set DEMO_BASE_URL={server.base_url}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
