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
from prompttest.models.pinning import can_move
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
        # The models that have given this run's fresh answers.
        self._served: dict[HostedModel, set[str]] = defaultdict(set)
        # Why a name could not be asked who serves it.
        self._unreachable: dict[HostedModel, Missing] = {}
        self._probe_turns: dict[HostedModel, asyncio.Lock] = defaultdict(asyncio.Lock)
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
        self._under_way[key] = asyncio.Event()
        try:
            reply = self._replies.get(key) or self._from_cache(key, call)
            if isinstance(reply, Step) and reply.cached:
                reply = await self._if_current(key, call, reply)
            reply = reply or await self._from_model(key, call)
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
        today = self._served[self._hosted_model(call)]
        return bool(served_model and today) and served_model not in today

    def _hosted_model(self, call: Call) -> HostedModel:
        return self._transport_of(call).server, call.request.model.name

    async def _if_current(self, key: str, call: Call, cached: Step) -> Step | Missing | None:
        """Gives a cached reply if its model is still served. None means that the model must be asked."""
        served_model = cached.answer.served_model
        reply: Step | Missing | None = None
        if call.read_cache:
            probe = await self._probe(call, served_model)
            has_failed = isinstance(probe, Missing) or (probe is not None and not probe.served_model)
            if not has_failed and not self._is_outdated(call, served_model):
                return cached
            log.debug("%s: the cached answer is from %s, which may no longer be served", call, served_model)
            # The probe was this very call, so what came of it is the first attempt.
            reply = self._keep(key, call, probe) if isinstance(probe, Answer) else probe
        self._meter.count_cached(call.purpose, -1)
        return reply

    async def _probe(self, call: Call, served_model: str | None) -> Answer | Missing | None:
        """Makes a cached call afresh, if its name can move and no answer has yet shown who serves it."""
        is_at_vendor = not self._transport_of(call).capacity.may_queue
        if not served_model or not can_move(call.request.model, served_model, is_at_vendor):
            return None
        hosted = self._hosted_model(call)
        async with self._probe_turns[hosted]:
            if self._served[hosted]:
                return None
            if hosted in self._unreachable:
                return self._unreachable[hosted]
            log.debug("%s: asking afresh, to see whether %s is still served", call, served_model)
            answer = await self._send(call)
            if isinstance(answer, Missing) and not answer.permanent:
                self._unreachable[hosted] = answer
            return answer

    def _from_cache(self, key: str, call: Call) -> Step | None:
        if self._cache is None or not call.read_cache:
            return None
        entry = self._cache.get(key)
        if entry is None or not call.is_readable(entry.answer) or self._may_have_queued(entry, call):
            return None
        log.debug("%s: found in the cache", call)
        self._meter.count_cached(call.purpose, 1)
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
        if not call.is_timed or not self._transport_of(call).capacity.may_queue:
            return False
        return not entry.is_timed

    async def _from_model(self, key: str, call: Call) -> Step | Missing:
        answer = await self._send(call)
        return answer if isinstance(answer, Missing) else self._keep(key, call, answer)

    async def _send(self, call: Call) -> Answer | Missing:
        # No plan knows how many calls an agent or an application will make, so the limit holds here too.
        max_calls = self._settings.max_calls
        if self._calls_started >= max_calls:
            return Missing(f"max-calls ({max_calls:,}) is used up; raise it, and run again")
        self._calls_started += 1
        transport = self._transport_of(call)
        return await self._queue_for(call, transport).send(call, transport)

    def _keep(self, key: str, call: Call, answer: Answer) -> Step:
        cost_usd = cost_of(call.request.model, answer)
        if self._cache and call.write_cache:
            entry = CacheEntry(answer, self._settings.clock.time(), call.is_timed, cost_usd)
            if is_empty(answer):
                self._empty_answers[_question(call.request)].append((key, entry))
            else:
                self._cache.put(key, entry, is_applications=call.transport is not None)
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
        if answer.served_model:
            self._served[self._hosted_model(call)].add(answer.served_model)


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
