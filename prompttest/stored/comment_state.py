"""The comment's layout, and the decided results that it carries as hidden state. A stored format."""

import base64
import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Protocol

from prompttest.core.serialize import from_json, to_json
from prompttest.gate.findings import Verdict

FORMAT = 1
# Our comment starts with this.
MARKER = "<!-- prompttest -->"
DIVIDER = "\n\n<!-- prompttest details -->\n\n"
RED = ("blocked", "needs_acceptance")
MAX_EARLIER = 20
# With the longest details and the verdict's section, this stays under GitHub's 65,536.
MAX_PACKED_CHARACTERS = 11_000
MAX_UNPACKED_BYTES = 300_000
_STATE = re.compile(re.escape(MARKER) + r"<!-- state ([A-Za-z0-9+/=]+) -->")


class PostedComment(Protocol):
    @property
    def body(self) -> str: ...

    @property
    def updated_at(self) -> str: ...


@dataclass(frozen=True)
class Decided:
    fingerprint: str
    # Never `accepted`: that is read from the label on every run.
    verdict: Verdict
    headline: str
    findings: list[str]
    # The run whose summary holds the whole report.
    run_url: str
    # How often the label had been applied when this was reported, and GitHub's time of the report.
    # The time is known only afterwards, so until the next edit it is the comment's own.
    labellings: int = 0
    reported_at: str | None = None
    # The headline once the label accepts it. The default is for comments that do not store one.
    accepted_headline: str = "Accepted"
    # With an application: what the versions sent and did. Other files may well come to the same.
    behaviour: str | None = None
    # A key for each version that the change brings, by which a tag that is made later finds this result.
    versions: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class State:
    format: int = FORMAT
    own: Decided | None = None
    # A different result that the merge queue got, with other changes ahead of this one.
    queue: Decided | None = None
    # Red results that were replaced, newest first: pushing away and back must not earn another try.
    earlier: tuple[Decided, ...] = ()
    # The fingerprint of the result that the comment's details describe.
    detailed: str = ""
    # Why the label last accepted nothing, as markdown.
    refusal: str = ""

    @property
    def current(self) -> list[Decided]:
        return [each for each in (self.own, self.queue) if each]

    @property
    def shown(self) -> Decided | None:
        """The result that the comment describes: the queue's if that is red, and otherwise its own."""
        if self.queue and self.queue.verdict != "pass":
            return self.queue
        return self.own or self.queue

    def find(self, fingerprint: str) -> Decided | None:
        """The result with this fingerprint. An undecided one is left out, so that it runs again."""
        known = (each for each in (*self.current, *self.earlier) if each.verdict != "undecided")
        return next((each for each in known if each.fingerprint == fingerprint), None)

    def carried_over(self, behaviour: str | None, fingerprint: str) -> "State":
        """Lets a red result stand for other files, where both versions behave just as they did for it."""

        def carry(decided: Decided) -> Decided:
            if behaviour and decided.behaviour == behaviour and decided.verdict in RED:
                return replace(decided, fingerprint=fingerprint)
            return decided

        state = replace(
            self,
            own=self.own and carry(self.own),
            queue=self.queue and carry(self.queue),
            earlier=tuple(map(carry, self.earlier)),
        )
        if state.shown != self.shown and self.shown and self.detailed == self.shown.fingerprint:
            return replace(state, detailed=fingerprint)
        return state

    def with_result(self, decided: Decided, in_queue: bool) -> "State":
        """Adds a result. A new result of the pull request's own makes the queue's out of date."""
        if self.own and self.own.fingerprint == decided.fingerprint:
            return self._holding(decided, None if in_queue else self.queue)
        if in_queue:
            return self._holding(self.own, decided)
        return self._holding(decided, None)

    def without_result(self) -> "State":
        return self._holding(None, None)

    def _holding(self, own: Decided | None, queue: Decided | None) -> "State":
        """Makes these the current results, and remembers the red ones that they replace."""
        held = {each.fingerprint for each in (own, queue) if each}
        earlier = [
            each
            for each in (*self.current, *self.earlier)
            if each.fingerprint not in held and each.verdict in RED
        ]
        refusal = self.refusal if (own, queue) == (self.own, self.queue) else ""
        return replace(self, own=own, queue=queue, earlier=tuple(earlier[:MAX_EARLIER]), refusal=refusal)


def write_body(state: State, top: str, details: str) -> str:
    """The comment's text. Where the state would not fit, its oldest results are dropped."""
    packed = base64.b64encode(zlib.compress(to_json(state).encode())).decode()
    if len(packed) > MAX_PACKED_CHARACTERS and state.earlier:
        return write_body(replace(state, earlier=state.earlier[:-1]), top, details)
    return f"{MARKER}<!-- state {packed} -->\n{top}{DIVIDER}{details}"


def read_body(comment: PostedComment | None) -> tuple[State, str, str]:
    """The comment's state, top and details. A comment whose state is damaged counts as empty."""
    nothing = State(), "", ""
    match = _STATE.match(comment.body) if comment else None
    if not comment or not match:
        return nothing
    try:
        unpacker = zlib.decompressobj()
        packed = base64.b64decode(match[1], validate=True)
        state = from_json(State, unpacker.decompress(packed, MAX_UNPACKED_BYTES))
    except (ValueError, zlib.error):
        return nothing
    if not unpacker.eof or state.format != FORMAT:
        return nothing
    state = replace(state, own=_dated(state.own, comment), queue=_dated(state.queue, comment))
    top, _, details = comment.body[match.end() :].replace("\r\n", "\n").partition(DIVIDER.rstrip())
    return state, top.strip(), details.strip()


def _dated(decided: Decided | None, comment: PostedComment) -> Decided | None:
    """A result without a time was reported by the comment's last edit."""
    if decided and not decided.reported_at:
        return replace(decided, reported_at=comment.updated_at)
    return decided
