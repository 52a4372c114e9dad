"""The one way to a model. Every suite, version, judge and follow-up goes through one client."""

import asyncio
import logging
from math import inf
from typing import TYPE_CHECKING

from prompttest.core.answer import Answer
from prompttest.core.ids import digest
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Step
from prompttest.models.cache import Cache
from prompttest.models.cache_entry import Entry
from prompttest.models.calls import Call, Missing, MissingAnswerError
from prompttest.models.cost import Usage, UsageMeter, cost_of
from prompttest.models.providers import resolve
from prompttest.models.served import Place, ServedModels
from prompttest.models.server_queue import ServerQueue
from prompttest.models.settings import Settings
from prompttest.models.shared_limits import SharedLimits
from prompttest.models.transport import Transport
from prompttest.models.types import Model

if TYPE_CHECKING:
    from prompttest.models.http import HttpClient

Reply = Step | Missing

log = logging.getLogger(__name__)


class Client:
    """Makes each distinct call once."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._http: HttpClient | None = None
        # By the model's id.
        self._transports: dict[str, Transport] = {}
        # By model and served model: one of the calls that the cache has answered.
        self._cached_calls: dict[tuple[str, str | None], Call] = {}
        self._settings, self._secrets = settings, secrets
        self._cache = Cache(settings.cache_dir, secrets, settings.clock) if settings.cache_dir else None
        self._limits = SharedLimits(settings.concurrency)
        self._queues: dict[Place, ServerQueue] = {}
        self._served = ServedModels()
        self._meter = UsageMeter()
        self._calls_started = 0
        # These two are by cache key.
        self._replies: dict[str, Reply] = {}
        self._under_way: dict[str, asyncio.Event] = {}

    @property
    def http(self) -> "HttpClient":
        """The connections, for a transport of any kind."""
        from prompttest.models.http import HttpClient

        self._http = self._http or HttpClient(self._settings)
        return self._http

    def prepare(self, model: Model) -> Transport:
        """Finds the way to a model. Raises InputError if it has no address or key."""
        if model.id not in self._transports:
            from prompttest.models.http import HttpTransport

            endpoint = resolve(model, self._settings.env)
            self._transports[model.id] = HttpTransport(endpoint, self._settings, self.http)
        return self._transports[model.id]

    def key_of(self, call: Call) -> str:
        """The cache key."""
        return digest(self._transport_of(call).address, call.request.key, call.repeat_id)

    def take_outdated(self) -> bool:
        """Whether a cached answer that was used has since turned out to be another served model's.

        It says so once. The same calls then get fresh answers in the place of those.
        """
        outdated = any(self._is_outdated(call, served) for (_, served), call in self._cached_calls.items())
        if outdated:
            self._cached_calls.clear()
        return outdated

    def usage(self) -> Usage:
        return self._meter.usage()

    async def close(self) -> None:
        """Also frees the replies, so that the reports can use their memory. `usage` still works."""
        if self._http:
            await self._http.close()
        self._replies.clear()

    async def ask(self, call: Call) -> Step:
        """Gives the reply that this run already has, or else the cache's, or else the model's.

        Raises MissingAnswerError.
        """
        key = self.key_of(call)
        while key in self._under_way:
            await self._under_way[key].wait()
        reply = self._replies.get(key) or self._from_cache(key, call)
        if isinstance(reply, Step) and reply.cached and not self._may_reuse(call, reply.answer):
            self._meter.count_cached(call.purpose, -1)
            reply = None
        if reply is None:
            self._under_way[key] = asyncio.Event()
            try:
                reply = await self._from_model(key, call)
            finally:
                self._under_way.pop(key).set()
        self._replies[key] = reply
        if isinstance(reply, Missing):
            raise MissingAnswerError(reply)
        if reply.cached:
            self._cached_calls[call.request.model.id, reply.answer.served_model] = call
        return reply

    def _transport_of(self, call: Call) -> Transport:
        return call.transport or self.prepare(call.request.model)

    def _is_outdated(self, call: Call, served_model: str | None) -> bool:
        return self._served.is_outdated(self._place_of(call), served_model)

    def _place_of(self, call: Call) -> Place:
        return self._transport_of(call).server, call.request.model.name

    def _may_reuse(self, call: Call, cached: Answer) -> bool:
        if not call.read_cache:
            return False
        if self._is_outdated(call, cached.served_model):
            log.debug("%s: the cached answer is from %s, which is outdated", call, cached.served_model)
            return False
        return True

    def _from_cache(self, key: str, call: Call) -> Step | None:
        if self._cache is None or not call.read_cache:
            return None
        entry = self._cache.get(key)
        if entry is None or not call.is_readable(entry.answer) or self._may_have_queued(entry, call):
            return None
        log.debug("%s: found in the cache", call)
        self._meter.count_cached(call.purpose, 1)
        self._served.saw_cached(self._place_of(call), entry.answer.served_model, entry.stored_at)
        cost_usd = entry.cost_usd
        if cost_usd is None:
            cost_usd = cost_of(call.request.model, entry.answer)
        return _step(call, entry.answer, cost_usd, cached=True)

    def _may_have_queued(self, entry: Entry, call: Call) -> bool:
        """Whether the answer is too late for today's latency check, and was not paced to meet that check."""
        limit = call.latency_limit_seconds
        if limit is None or not self._transport_of(call).capacity.may_queue:
            return False
        return entry.answer.seconds > limit and (entry.latency_limit_seconds or inf) > limit

    async def _from_model(self, key: str, call: Call) -> Reply:
        # No plan knows how many calls an agent or an application will make, so the limit holds here too.
        max_calls = self._settings.max_calls
        if self._calls_started >= max_calls:
            return Missing(f"max-calls ({max_calls:,}) is used up; raise it, and run again")
        self._calls_started += 1
        transport = self._transport_of(call)
        answer = await self._queue_for(call, transport).send(call, transport, self._count_paid)
        if isinstance(answer, Missing):
            return answer
        cost_usd = cost_of(call.request.model, answer)
        if self._cache and call.write_cache:
            now = self._settings.clock.time()
            self._cache.put(key, Entry(answer, now, call.latency_limit_seconds, cost_usd))
        return _step(call, answer, cost_usd, cached=False)

    def _queue_for(self, call: Call, transport: Transport) -> ServerQueue:
        server, name = self._place_of(call)
        # A vendor limits each model apart. Other servers have one queue for all of theirs.
        place = (server, "" if transport.capacity.may_queue else name)
        if place not in self._queues:
            self._queues[place] = ServerQueue(transport.capacity, self._settings, self._limits, self._secrets)
        return self._queues[place]

    def _count_paid(self, call: Call, answer: Answer) -> None:
        self._meter.count_paid(call.purpose, answer, cost_of(call.request.model, answer))
        self._served.saw_live(self._place_of(call), answer.served_model)


def _step(call: Call, answer: Answer, cost_usd: float | None, cached: bool) -> Step:
    tokens = answer.tokens
    return Step(
        call.request.messages,
        answer,
        input_tokens=tokens.input if tokens else None,
        output_tokens=tokens.output if tokens else None,
        cost_usd=cost_usd,
        seconds=answer.seconds,
        cached=cached,
    )
