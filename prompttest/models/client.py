"""The one way to a model. Every suite, version, judge and follow-up goes through one client."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from math import inf

from prompttest.core.deadlines import Watchdog
from prompttest.core.secrets import Secrets
from prompttest.errors import input_error
from prompttest.hashing import digest
from prompttest.models.cache import Cache
from prompttest.models.calls import Call, Missing, Reply
from prompttest.models.cost import Usage, spend
from prompttest.models.lane import Job, Lane, Traffic
from prompttest.models.providers import resolve, variable_prefix
from prompttest.models.settings import Settings
from prompttest.models.transport import Transport
from prompttest.models.types import Answer, Model
from prompttest.models.user_code import FunctionTransport, UserCode

Receiver = Callable[[Reply | BaseException], None]
# An address and a model's name.
Place = tuple[str, str]


class Client:
    """Asks for each distinct call once. Safe to use from several threads."""

    def __init__(
        self, settings: Settings, code: Mapping[str, UserCode], secrets: Secrets, watchdog: Watchdog
    ) -> None:
        self.secrets, self._watchdog = secrets, watchdog
        self._settings, self._code = settings, code
        self._cache = Cache(settings.cache_dir, secrets) if settings.cache_dir else None
        self._traffic = Traffic(settings.concurrency, settings.timeout_seconds)
        self._lock = threading.RLock()
        self._transports: dict[tuple[str, str | None, str], Transport] = {}
        self._candidate_code: dict[str, set[str | None]] = defaultdict(set)
        self._lanes: dict[Place, Lane] = {}
        # By cache key: the reply, or those who wait for it.
        self._replies: dict[str, Reply | list[Receiver]] = {}
        # In these two, True stands for the judge.
        self._paid: dict[bool, list[tuple[Model, Answer]]] = {False: [], True: []}
        self._cached: dict[str, bool] = {}
        # What served a place in this run, and in the newest cached answer.
        self._served: dict[Place, set[str]] = defaultdict(set)
        self._last_served: dict[Place, tuple[float, str]] = {}

    def prepare(self, model: Model, side: str) -> Transport:
        """Raises InputError if the model has no address or key, or is code that may not run."""
        key = (model.settings, model.code, side if model.is_application else "")
        with self._lock:
            if key not in self._transports:
                self._transports[key] = self._connect(model, side)
            return self._transports[key]

    def _connect(self, model: Model, side: str) -> Transport:
        if model.provider == "python":
            return FunctionTransport(self._code[side], model.name)
        from prompttest.models.http import HttpTransport

        endpoint = resolve(model, side, self._settings.env)
        if model.provider == "endpoint":
            deployed = self._candidate_code[endpoint.address]
            if side == "candidate":
                deployed.add(model.code)
            elif deployed and model.code not in deployed:
                prefix = variable_prefix(model)
                raise input_error(
                    f"the code behind {model} changed, but both versions have the same address",
                    f"point {prefix}_BASELINE_URL at a deployment of the base commit",
                )
        return HttpTransport(endpoint, self._settings.headers, self._settings.timeout_seconds, self._watchdog)

    def _route(self, call: Call) -> tuple[Transport, Place]:
        model = call.request.model
        transport = self.prepare(model, call.side)
        name = f"{call.side} {model.name}" if model.provider == "python" else model.name
        return transport, (transport.address, name)

    def key_of(self, call: Call) -> str:
        return digest(self._route(call)[0].address, call.request.key, call.run)

    def submit(self, call: Call, done: Receiver) -> None:
        """Calls `done` once, from any thread: with the reply, or with the exception of a bug of ours."""
        transport, place = self._route(call)
        key = digest(transport.address, call.request.key, call.run)
        with self._lock:
            known = self._replies.get(key)
            if isinstance(known, list):
                known.append(done)
                return
            known = known or self._from_cache(key, call, transport, place)
            if known is None or (key in self._cached and self._is_outdated(place, known)):
                self._cached.pop(key, None)
                self._replies[key], known = [done], None
            lane = self._lane(transport, place)
        if known:
            done(known)
        else:
            paid, finish = partial(self._record, place, call), partial(self._finish, key, call)
            lane.submit(Job(call, transport, paid, finish))

    def _from_cache(self, key: str, call: Call, transport: Transport, place: Place) -> Answer | None:
        if not (entry := self._cache and self._cache.get(key)):
            return None
        allowed = call.latency_limit_seconds or inf
        # Nobody kept this answer's time in the server's queue under today's limit.
        if transport.capacity.may_queue and allowed < min(entry.answer.seconds, entry.latency_limit or inf):
            return None
        self._replies[key], self._cached[key] = entry.answer, call.readable is not None
        if served := entry.answer.served_model:
            self._last_served[place] = max(self._last_served.get(place, (0.0, "")), (entry.at, served))
        return entry.answer

    def _lane(self, transport: Transport, place: Place) -> Lane:
        # A vendor limits each model apart. Other servers have one queue for all of theirs.
        key = (place[0], "") if transport.capacity.may_queue else place
        if key not in self._lanes:
            self._lanes[key] = Lane(transport.capacity, self._traffic)
        return self._lanes[key]

    def is_outdated(self, call: Call, reply: Reply) -> bool:
        """Whether the reply came from the cache, and from another served model than today's."""
        with self._lock:
            return self._is_outdated(self._route(call)[1], reply)

    def _is_outdated(self, place: Place, reply: Reply) -> bool:
        if not isinstance(reply, Answer) or not reply.served_model:
            return False
        return reply.served_model not in (self._served[place] or {self._last_served[place][1]})

    def _record(self, place: Place, call: Call, answer: Answer) -> None:
        with self._lock:
            self._paid[call.readable is not None].append((call.request.model, answer))
            if answer.served_model:
                self._served[place].add(answer.served_model)

    def _finish(self, key: str, call: Call, reply: Reply | BaseException) -> None:
        if self._cache and isinstance(reply, Answer):
            self._cache.put(key, reply, call.latency_limit_seconds)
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
        with self._lock:
            cached, model, judge = Counter(self._cached.values()), [*self._paid[False]], [*self._paid[True]]
        return Usage(spend(model, cached[False]), spend(judge, cached[True]))

    def close(self) -> None:
        """Sends nothing more. Answers that have arrived are already in the cache."""
        self._traffic.stop("the run was stopped")
        for lane in list(self._lanes.values()):
            lane.retire()
