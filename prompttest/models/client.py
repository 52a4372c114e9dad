"""The one way to a model. Every suite, version, judge and follow-up goes through one client."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.core.serialize import digest
from prompttest.core.transcript import Step
from prompttest.models.cache import Cache, CacheEntry
from prompttest.models.calls import Call, Missing, MissingAnswerError, is_empty
from prompttest.models.cost import Usage, UsageMeter, cost_of
from prompttest.models.providers import resolve
from prompttest.models.server_queue import ServerQueue, SharedLimits
from prompttest.models.settings import Settings
from prompttest.models.transport import Transport
from prompttest.models.types import Model, Request

if TYPE_CHECKING:
    from prompttest.models.http import HttpClient

# A server, and the name of a model there.
HostedModel = tuple[str, str]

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
        self._shared = SharedLimits(settings.concurrency)
        self._queues: dict[tuple[str, str, bool], ServerQueue] = {}
        self._served = _ServedModels()
        self._meter = UsageMeter()
        self._calls_started = 0
        # The questions that have had an answer that is not empty.
        self._answered: set[int] = set()
        # By question: entries, with their keys, that wait for such an answer before they are cached.
        self._empty_answers: dict[int, list[tuple[str, CacheEntry]]] = defaultdict(list)
        # These two are by cache key.
        self._replies: dict[str, Step | Missing] = {}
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

            access = resolve(model, self._settings.env)
            self._transports[model.id] = HttpTransport(access, self._settings, self.http)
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
        if self._cache:
            self._cache_empty_answers(self._cache, call, reply.answer)
        return reply

    def _transport_of(self, call: Call) -> Transport:
        return call.transport or self.prepare(call.request.model)

    def _is_outdated(self, call: Call, served_model: str | None) -> bool:
        return self._served.is_outdated(self._hosted_model(call), served_model)

    def _hosted_model(self, call: Call) -> HostedModel:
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
        self._served.saw_cached(self._hosted_model(call), entry.answer.served_model, entry.stored_at)
        cost_usd = entry.cost_usd
        if cost_usd is None:
            cost_usd = cost_of(call.request.model, entry.answer)
        return _step(call, entry.answer, cost_usd, cached=True)

    def _cache_empty_answers(self, cache: Cache, call: Call, answer: Answer) -> None:
        """Caches a case's empty answers once it has another, so that running again gives no second chance.

        Where all of them are empty, that may be an outage, which the next run should not inherit.
        """
        question = _question(call.request)
        if not is_empty(answer):
            self._answered.add(question)
        if question in self._answered:
            for key, entry in self._empty_answers.pop(question, ()):
                cache.put(key, replace(entry, not_an_outage=True))

    def _may_have_queued(self, entry: CacheEntry, call: Call) -> bool:
        """Whether a latency check would get an answer that was not timed alone.

        Its time plays no part: to ask again only for the late answers would give them a second chance.
        """
        if call.latency_limit_seconds is None or not self._transport_of(call).capacity.may_queue:
            return False
        return entry.latency_limit_seconds is None

    async def _from_model(self, key: str, call: Call) -> Step | Missing:
        # No plan knows how many calls an agent or an application will make, so the limit holds here too.
        max_calls = self._settings.max_calls
        if self._calls_started >= max_calls:
            return Missing(f"max-calls ({max_calls:,}) is used up; raise it, and run again")
        self._calls_started += 1
        transport = self._transport_of(call)
        answer = await self._queue_for(call, transport).send(call, transport)
        if isinstance(answer, Missing):
            return answer
        cost_usd = cost_of(call.request.model, answer)
        if self._cache and call.write_cache:
            entry = CacheEntry(answer, self._settings.clock.time(), call.latency_limit_seconds, cost_usd)
            if is_empty(answer):
                self._empty_answers[_question(call.request)].append((key, entry))
            else:
                self._cache.put(key, entry)
        return _step(call, answer, cost_usd, cached=False)

    def _queue_for(self, call: Call, transport: Transport) -> ServerQueue:
        model, capacity = call.request.model, transport.capacity
        # A vendor limits each model apart. Other servers have one queue for all of theirs.
        key = (transport.server, "" if capacity.may_queue else model.name, model.is_flex)
        if key not in self._queues:
            timeout_seconds = self._settings.timeout_for(model)
            self._queues[key] = ServerQueue(
                capacity, self._settings, timeout_seconds, self._shared, self._secrets, self._count_paid
            )
        return self._queues[key]

    def _count_paid(self, call: Call, answer: Answer) -> None:
        self._meter.count_paid(call.purpose, answer, cost_of(call.request.model, answer))
        self._served.saw_live(self._hosted_model(call), answer.served_model)


class _ServedModels:
    """Which model is behind a name today, as far as the answers tell."""

    def __init__(self) -> None:
        self._live: dict[HostedModel, set[str]] = defaultdict(set)
        # With the time at which that answer was stored.
        self._newest_cached: dict[HostedModel, tuple[float, str]] = {}

    def saw_live(self, hosted: HostedModel, served_model: str | None) -> None:
        if served_model:
            self._live[hosted].add(served_model)

    def saw_cached(self, hosted: HostedModel, served_model: str | None, stored_at: float) -> None:
        if served_model:
            seen = (stored_at, served_model)
            self._newest_cached[hosted] = max(seen, self._newest_cached.get(hosted, seen))

    def is_outdated(self, hosted: HostedModel, served_model: str | None) -> bool:
        """Whether a cached answer is another model's than the live ones, or else than the newest cached."""
        if not served_model:
            return False
        if self._live[hosted]:
            return served_model not in self._live[hosted]
        return served_model != self._newest_cached[hosted][1]


def _question(request: Request) -> int:
    """A hash of what a case asks a model. It leaves out the model's own turns, which differ between runs."""
    asked = [message for message in request.messages if message["role"] not in ("assistant", "tool")]
    return hash((request.model.id, *((message["content"], str(message.get("media"))) for message in asked)))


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
