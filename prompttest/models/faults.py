"""Reads a provider's error, and says what can be done about it."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from prompttest.nodes import clip, well_formed

LONGEST_WAIT_SECONDS = 120


class Kind(Enum):
    TEMPORARY = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()
    RATE_LIMIT = auto()
    UNREADABLE = auto()
    # The user's function raised or ended its process; or did not return.
    CRASHED = auto()
    HUNG = auto()
    # The request's content or length was refused: that is a failed run, not a missing one.
    REFUSED = auto()
    # This request can never work.
    REJECTED = auto()
    # No request to this model can work.
    NO_SUCH_MODEL = auto()
    # Nothing can work until a person acts: a refused key, spent quota.
    FATAL = auto()


@dataclass(eq=False)
class Fault(Exception):
    kind: Kind
    reason: str
    wait_seconds: float | None = None
    status: int | None = None
    # The provider says not to try again.
    is_final: bool = False


_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|usage_limit_exceeded|_spend_limit_exceeded"
    r"|enforced_spend_limit_reached|\"quotaId\": \"[^\"]*PerDay|credit balance is too low"
    r"|reached your specified (workspace )?API usage limits"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|API key expired|invalid_api_key")
_CONTENT = re.compile(
    r"content_filter|content_policy|invalid_prompt|ResponsibleAI|context_length_exceeded"
    r"|(input|prompt|content) was flagged|flagged_input|bio_policy|misalignment_policy"
    r"|string_above_max_length|request_too_large|exceed_context_size|prompt is too long|input is too long"
    r"|maximum context length|exceeds the (available )?context|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|not a valid model ID|model identifier is invalid", re.IGNORECASE
)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def classify(status: int, headers: Mapping[str, str], body: Any, key_variable: str) -> Fault:
    """`body` is parsed JSON or text. `status` may be 200, where the body holds an error."""
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    details = clip(json.dumps(error), 10_000)
    message = error.get("message", details) if isinstance(error, dict) else error
    said = well_formed(f"HTTP {status}: {clip(' '.join(str(message).split()), 300)}")
    if status in (200, 201):
        status = _status_meant(error, details)
    wait = _retry_after(headers, details)
    should_retry = headers.get("x-should-retry")

    if _SPENT.search(details) or (status == 402 and wait is None):
        return Fault(Kind.FATAL, f"the account's quota or credit is spent ({said})")
    if status == 413 or (status in (400, 403, 422) and _CONTENT.search(details)):
        return Fault(Kind.REFUSED, f"the request was refused for its content or length ({said})")
    if status in (404, 410) or (status < 500 and _NO_MODEL.search(details)):
        return Fault(Kind.NO_SUCH_MODEL, f"no such model at this address; it may be retired ({said})")
    if status in (401, 403) or _BAD_KEY.search(details):
        return Fault(Kind.FATAL, f"the key was refused; check {key_variable} ({said})")
    if 300 <= status < 400:
        return Fault(Kind.FATAL, f"the address redirects (HTTP {status}); set the final address instead")
    if status not in (402, 408, 409, 429) and status < 500 and should_retry != "true":
        return Fault(Kind.REJECTED, f"the request was rejected ({said})")
    if wait is not None and wait > LONGEST_WAIT_SECONDS:
        return Fault(Kind.FATAL, f"the provider asks us to wait {wait:,.0f} seconds; try later ({said})")
    kind = Kind.RATE_LIMIT if status in (402, 429, 529) else Kind.TEMPORARY
    return Fault(kind, said, wait, status, is_final=should_retry == "false")


def _status_meant(error: Any, details: str) -> int:
    """For an error that came inside a successful reply."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _CONTENT.search(details):
        return 400
    return 429 if "rate_limit" in details else 502


def _retry_after(headers: Mapping[str, str], details: str) -> float | None:
    if (milliseconds := seconds_until(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    in_body = re.search(r'"retryDelay": "([^"]+)"', details)
    return seconds_until(headers.get("retry-after") or (in_body[1] if in_body else None))


def seconds_until(value: str | None) -> float | None:
    """Reads the ways that providers name a wait: `1.5`, `2m0s`, an HTTP date, a timestamp."""
    if not value:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    if re.fullmatch(r"(\d+(\.\d+)?(ms|s|m|h))+", value):
        return sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", value))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(0.0, parse(value).timestamp() - time.time())
    return None


def pause_from(headers: Mapping[str, str], in_flight: int, tokens_per_call: int) -> float:
    """Seconds until the allowance is back, if the calls under way will use up what is left of it."""
    pause = 0.0
    for name, left in headers.items():
        name = name.lower()
        if "ratelimit" in name and "remaining" in name and left.isdecimal():
            needed = in_flight * (tokens_per_call if "tokens" in name else 1)
            if int(left) <= needed:
                pause = max(pause, seconds_until(headers.get(name.replace("remaining", "reset"))) or 0)
    # A longer wait is left to the provider's next refusal, which stops the run and says why.
    return pause if pause <= LONGEST_WAIT_SECONDS else 0.0
