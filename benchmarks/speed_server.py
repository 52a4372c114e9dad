"""The stand-in model for the speed benchmark. It runs on asyncio, to leave the CPU to the clients."""

import asyncio
import json
import random
import threading
from contextlib import suppress
from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Behaviour:
    answer_seconds: float = 0.0
    most_at_once: float = inf
    failing_share: float = 0.0


class StandIn:
    def __init__(self) -> None:
        self.reset(Behaviour())
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", backlog=1024))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reset(self, behaviour: Behaviour) -> None:
        self._behaviour, self._at_once = behaviour, 0
        # Seeded, so that every client meets the failures at the same places.
        self._chance = random.Random(0)
        self.calls = self.answers = 0

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
                headers = dict(line.split(": ", 1) for line in lines if ": " in line)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                status, reply = await self._reply(first, body)
                content = json.dumps(reply).encode()
                wait = "Retry-After: 1\r\n" if status == 429 else ""
                head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\n{wait}"
                writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        writer.close()

    async def _reply(self, request_line: str, body: bytes) -> tuple[int, object]:
        # This server is also every client's proxy, so that nothing else that they send leaves the machine.
        if not request_line.startswith("post /v1/chat/completions"):
            return 403, {"error": {"message": "only chat completions are served"}}
        self.calls += 1
        if self._at_once >= self._behaviour.most_at_once:
            return 429, {"error": {"message": "too many calls at once", "code": "rate_limit_exceeded"}}
        if self._chance.random() < self._behaviour.failing_share:
            return 500, {"error": {"message": "something broke", "type": "server_error"}}
        self._at_once += 1
        await asyncio.sleep(self._behaviour.answer_seconds)
        self._at_once -= 1
        self.answers += 1
        # No two answers are alike, so no client can check or price one for many.
        text = f"Your order is ok and should arrive within two working days. Reference {self.answers}."
        sent, received = len(body) // 4 + self.answers % 199, 20 + self.answers % 101
        return 200, {
            "id": f"chatcmpl-{self.answers}",
            "object": "chat.completion",
            "created": 0,
            "model": json.loads(body)["model"],
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            ],
            "usage": {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received},
        }
