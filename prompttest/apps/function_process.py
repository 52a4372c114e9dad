"""One process of a script in hosts/, which calls the user's Python or JavaScript functions.

It reads lines of JSON: first its options, then calls, each with `id`, `function` and `arguments` (null
only loads the function). It answers each with a line that starts with a record separator and has
the `id` and an `outcome`: loaded, returned (with `value` and `seconds`) or raised (with `cause`).
"""

import json
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from prompttest.apps.processes import Process
from prompttest.core import limits
from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError

_REPLY_MARK = b"\x1e"


@dataclass(frozen=True)
class Returned:
    value: Any
    seconds: float
    # The call changed what a module holds, so calls at the same time could disturb one another.
    keeps_state: bool = False


class FunctionProcess:
    """Safe to use from several threads. No method waits for the process."""

    def __init__(self, process: Process, options: dict[str, Any], secrets: Secrets) -> None:
        self._process, self._secrets = process, secrets
        # What it has read so far, from the root or in full.
        self.opened_files: frozenset[str] = frozenset()
        self.has_ended = False
        self._lock = threading.Lock()
        # By id: what to put before an error, whether the call only loads, and its future.
        self._waiting: dict[str, tuple[str, bool, Future[Returned]]] = {}
        self._why_ended = "ended its process"
        self._lines: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._lines.put(options)
        for work in (self._write_lines, self._read_replies):
            threading.Thread(target=work, daemon=True).start()

    def load(self, function: str) -> Future[Returned]:
        return self.call(function, None, id=f"load {function}")

    def call(self, function: str, arguments: Any, id: str = "") -> Future[Returned]:
        """Calls `path:name`. The future may give CodeError."""
        future: Future[Returned] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.has_ended:
                future.set_exception(CodeError(f"{function} {self._why_ended}"))
            else:
                self._waiting[id] = (function, arguments is None, future)
                self._lines.put({"id": id, "function": function, "arguments": arguments})
        return future

    def kill(self, why: str = "was stopped") -> None:
        """Ends the process. The calls under way fail with this reason, and the end of what it printed."""
        self._why_ended = why
        self._process.kill()

    def _write_lines(self) -> None:
        for line in iter(self._lines.get, None):
            self._process.send(json.dumps(line).encode())

    def _read_replies(self) -> None:
        threading.Thread(target=self._kill_leftovers, daemon=True).start()
        with self._process.stdout as stream:
            while line := stream.readline(limits.REPLY_BYTES):
                printed, mark, reply = line.rpartition(_REPLY_MARK)
                if mark and not reply.endswith(b"\n") and len(line) == limits.REPLY_BYTES:
                    self.kill(f"returned over {limits.REPLY_BYTES:,} bytes")
                    break
                self._process.add_output(printed if mark and self._settle(reply) else line)
        tail = self._process.end()
        if self._process.has_flooded:
            self._why_ended = "flooded its output"
        with self._lock:
            self.has_ended = True
        self._lines.put(None)
        for function, only_loads, future in self._waiting.values():
            future.set_exception(CodeError(f"{function} {self._why_ended}{tail}", permanent=only_loads))

    def _kill_leftovers(self) -> None:
        """A process that it started could keep the pipe open for ever."""
        self._process.wait()
        self._process.kill()

    def _settle(self, line: bytes) -> bool:
        """Gives False for a line that is no reply."""
        try:
            reply = json.loads(line)
            function, only_loads, future = self._waiting.pop(reply["id"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return False
        # The code may have loaded keys of its own, as from a .env file.
        self._secrets.add(keys_in_environment(reply["new_variables"]))
        self.opened_files |= set(reply.get("opened", ()))
        self._process.pass_on_output()
        if reply["outcome"] == "raised":
            cause = clip(self._secrets.hide(well_formed(reply["cause"])), 300)
            what = "cannot be loaded:" if only_loads else "raised"
            future.set_exception(CodeError(f"{function} {what} {cause}", permanent=only_loads))
        else:
            future.set_result(
                Returned(reply.get("value"), reply.get("seconds", 0), reply.get("keeps_state", False))
            )
        return True
