"""The comment's layout, and the decided results that it carries as hidden state. A stored format."""

import base64
import re
import zlib
from dataclasses import dataclass, replace

from prompttest.gate.result import Verdict
from prompttest.github.api import MARKER, Comment
from prompttest.stored import from_json, to_json

FORMAT = 1
DIVIDER = "\n\n<!-- prompttest details -->\n\n"
MOST_FINDINGS = 12
FINDING_CHARACTERS = 120
MOST_BYTES = 100_000
_STATE = re.compile(re.escape(MARKER) + r"<!-- state ([A-Za-z0-9+/=]+) -->")


@dataclass(frozen=True)
class Decided:
    fingerprint: str
    # Never `accepted`: that is read from the label on every run.
    verdict: Verdict
    headline: str
    findings: list[str]
    # How often the label had been applied when this was reported, and GitHub's time of the report.
    # The time is known only afterwards, so until the next edit it is the comment's own.
    labellings: int = 0
    reported_at: str | None = None
    accepted_by: str | None = None


@dataclass(frozen=True, kw_only=True)
class State:
    format: int = FORMAT
    # The run that last wrote the comment, and the head that it tested.
    run_id: int = 0
    head: str = ""
    own: Decided | None = None
    # A different result that the merge queue got, with other changes ahead of this one.
    queue: Decided | None = None
    # Why the label last accepted nothing, as markdown.
    refusal: str = ""

    def find(self, fingerprint: str) -> Decided | None:
        return next(
            (each for each in (self.own, self.queue) if each and each.fingerprint == fingerprint), None
        )


def write_body(state: State, lead: str, details: str) -> str:
    packed = base64.b64encode(zlib.compress(to_json(state).encode())).decode()
    return f"{MARKER}<!-- state {packed} -->\n{lead}{DIVIDER}{details}"


def read_body(comment: Comment | None) -> tuple[State, str]:
    """The state and the details. A state that is damaged in any way is no state."""
    match = _STATE.match(comment.body) if comment else None
    if not comment or not match:
        return State(), ""
    try:
        unpacker = zlib.decompressobj()
        state = from_json(State, unpacker.decompress(base64.b64decode(match[1], validate=True), MOST_BYTES))
    except (ValueError, zlib.error):
        return State(), ""
    if not unpacker.eof or state.format != FORMAT:
        return State(), ""
    own, queue = (
        each and replace(each, reported_at=each.reported_at or comment.updated_at)
        for each in (state.own, state.queue)
    )
    return replace(state, own=own, queue=queue), comment.body.replace("\r\n", "\n").partition(DIVIDER)[2]
