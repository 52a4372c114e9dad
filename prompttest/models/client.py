"""The one way to a model. Every suite, version, judge and follow-up goes through one client."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from prompttest.hashing import digest
from prompttest.models.cache import Cache
from prompttest.models.cost import Usage, spend
from prompttest.models.lane import Job, Lane, Traffic
from prompttest.models.providers import resolve
from prompttest.models.settings import Settings
from prompttest.models.transport import HttpTransport, Transport
from prompttest.models.types import Answer, Call, Missing, Model, Reply
from prompttest.models.user_code import FunctionTransport, UserCode

Receiver = Callable[[Reply | BaseException], None]


class Client:
    """Asks for each distinct call once. Safe to use from several threads."""

    def __init__(self, settings: Settings, code: Mapping[str, UserCode]) -> None:
        self._settings, self._code = settings, code
        self._cache = Cache(settings.cache_dir) if settings.cache_dir else None
        self._traffic = Traffic(settings.concurrency, settings.timeout_seconds)
        self._lock = threading.RLock()
        self._transports: dict[tuple[str, str], Transport] = {}
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._replies: dict[str, Reply | list[Receiver]] = {}
        self._paid: dict[bool, list[tuple[Model, Answer]]] = {False: [], True: []}
        self._cached: dict[str, bool] = {}
        # By address and model name: what served it in this run, and in the newest cached answer.
        self._served: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._last_served: dict[tuple[str, str], tuple[float, str]] = {}

    def prepare(self, model: Model, side: str) -> Transport:
        """Raises InputError if the model has no address or key, or is code that may not run."""
        key = (model.settings, side if model.is_application else "")
        with self._lock:
            if key not in self._transports:
                settings = self._settings
                if model.provider == "python":
                    self._transports[key] = FunctionTransport(self._code[side], model.name)
                else:
                    endpoint = resolve(model, side, settings.env)
                    self._transports[key] = HttpTransport(
                        endpoint, settings.headers, settings.timeout_seconds
                    )
            return self._transports[key]

    def _route(self, call: Call) -> tuple[Transport, tuple[str, str], str]:
        model = call.request.model
        transport = self.prepare(model, call.side)
        lane = (transport.address, model.name if model.provider != "python" else f"{call.side} {model.name}")
        return transport, lane, digest(transport.address, call.request.key, call.run)

    def submit(self, call: Call, done: Receiver) -> None:
        """Calls `done` once, from any thread: with the reply, or with the exception of a bug of ours."""
        transport, lane, key = self._route(call)
        with self._lock:
            known = self._replies.get(key)
            if isinstance(known, list):
                known.append(done)
                return
            if known is None and self._cache and (entry := self._cache.get(key)):
                known = self._replies[key] = entry[0]
                self._cached[key] = call.readable is not None
                if served := entry[0].served_model:
                    self._last_served[lane] = max(self._last_served.get(lane, (0.0, "")), (entry[1], served))
            if known is None or (key in self._cached and self.is_outdated(call, known)):
                self._cached.pop(key, None)
                self._replies[key] = [done]
                if lane not in self._lanes:
                    self._lanes[lane] = Lane(transport, self._traffic, partial(self._record, lane))
                job = Job(call, partial(self._finish, key))
            else:
                job = None
        if job:
            self._lanes[lane].submit(job)
        elif known:
            done(known)

    def is_outdated(self, call: Call, reply: Reply) -> bool:
        """Whether the reply came from the cache, and from another served model than today's."""
        if not isinstance(reply, Answer) or not reply.served_model:
            return False
        lane = self._route(call)[1]
        with self._lock:
            return reply.served_model not in (self._served[lane] or {self._last_served[lane][1]})

    def _record(self, lane: tuple[str, str], call: Call, answer: Answer) -> None:
        with self._lock:
            self._paid[call.readable is not None].append((call.request.model, answer))
            if answer.served_model:
                self._served[lane].add(answer.served_model)

    def _finish(self, key: str, reply: Reply | BaseException) -> None:
        if self._cache and isinstance(reply, Answer):
            self._cache.put(key, reply)
        with self._lock:
            waiting = self._replies[key]
            self._replies[key] = Missing(repr(reply)) if isinstance(reply, BaseException) else reply
        for done in waiting if isinstance(waiting, list) else []:
            done(reply)

    @property
    def stop_reason(self) -> str | None:
        """Set once nothing more will be sent."""
        return self._traffic.reason or None

    def usage(self) -> Usage:
        cached = Counter(self._cached.values())
        return Usage(spend(self._paid[False], cached[False]), spend(self._paid[True], cached[True]))

    def close(self) -> None:
        """Sends nothing more. Answers that have arrived are already in the cache."""
        self._traffic.stop("the run was stopped")
        for lane in list(self._lanes.values()):
            lane.retire()
