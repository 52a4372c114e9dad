"""Reads a provider's error, and says what can be done about it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from prompttest.core.retries import MAX_WAIT_SECONDS, retry_after, seconds_until
from prompttest.core.text import clip, well_formed


class FaultKind(Enum):
    TEMPORARY = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()
    RATE_LIMIT = auto()
    UNREADABLE = auto()
    # The calls in flight share one context on the server, and have filled it.
    CONTEXT_FULL = auto()
    # The request, or the model's answer to it, was refused: that is a failed run, not a missing one.
    REFUSED = auto()
    # This request can never work.
    REJECTED = auto()
    # No request to this model can work.
    NO_SUCH_MODEL = auto()
    # Nothing can work until a person acts: a refused key, spent quota.
    FATAL = auto()


@dataclass(eq=False)
class Fault(Exception):
    kind: FaultKind
    reason: str
    wait_seconds: float | None = None
    status: int | None = None
    # The provider says not to try again.
    is_final: bool = False


# 402 is OpenRouter's, 498 is Groq's for a busy flex tier, and 529 is Anthropic's.
_RATE_LIMITS = (402, 429, 498, 529)
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|usage_limit_exceeded|_spend_limit_exceeded"
    r"|enforced_spend_limit_reached|\"quotaId\": \"[^\"]*PerDay|credit balance is too low"
    r"|reached your specified (workspace )?API usage limits"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|API key expired|invalid_api_key")
_EXPIRED = re.compile(r"token.{0,40}expired", re.IGNORECASE)
_NO_PERMISSION = re.compile(r"is not authorized to perform: bedrock:InvokeModel")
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
# From Anthropic, Groq (two), Ollama and Bedrock.
_BAD_ANSWER = re.compile(
    r"Output blocked by content filtering|tool_use_failed|\"failed_generation\"|error parsing tool call"
    r"|Model produced invalid sequence"
)
# From llama-server, whose slots share one context by default.
_CONTEXT_FULL = re.compile(r"Context size has been exceeded")
_OVER_OLLAMAS_CONTEXT = re.compile(
    r"input length .*exceeds the .*context length|prompt is longer than the context"
)


def classify(status: int, headers: Mapping[str, str], body: Any, key_variable: str, now: float) -> Fault:
    """Makes a fault of an error reply. `body` is parsed JSON or text; `status` may be 200."""
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    details = clip(json.dumps(error), 10_000)
    message = error
    if isinstance(error, dict):
        # AWS writes it with a capital in some errors.
        message = error.get("message", error.get("Message", details))
    said = well_formed(f"HTTP {status}: {clip(' '.join(str(message).split()), 300)}")
    if status in (200, 201):
        status = _status_meant(error, details)
    wait = _wait_asked_for(headers, details, now)
    should_retry = headers.get("x-should-retry")

    # First, because such an error quotes the model's answer, which may hold any of the words below.
    if _BAD_ANSWER.search(details):
        return Fault(FaultKind.REFUSED, f"the provider rejected the model's answer ({said})")
    if _CONTEXT_FULL.search(details):
        return Fault(FaultKind.CONTEXT_FULL, f"the request does not fit the server's context ({said})")
    if _OVER_OLLAMAS_CONTEXT.search(details):
        remedy = "shorten it, or raise num_ctx in params and in your application"
        return Fault(FaultKind.REFUSED, f"the prompt does not fit Ollama's context; {remedy} ({said})")
    if _SPENT.search(details) or (status == 402 and wait is None):
        return Fault(FaultKind.FATAL, f"the account's quota or credit is spent ({said})")
    # Older releases of llama-server send this one with status 500.
    is_too_long = status == 413 or "exceed_context_size_error" in details
    if is_too_long or (status in (400, 403, 422) and _CONTENT.search(details)):
        return Fault(FaultKind.REFUSED, f"the request was refused for its content or length ({said})")
    if status in (404, 410) or (status < 500 and _NO_MODEL.search(details)):
        return Fault(FaultKind.NO_SUCH_MODEL, f"no such model at this address; it may be retired ({said})")
    if status == 403 and _NO_PERMISSION.search(details):
        return Fault(FaultKind.FATAL, f"the role lacks a permission; allow it bedrock:InvokeModel ({said})")
    if status in (401, 403) and _EXPIRED.search(details):
        return Fault(
            FaultKind.FATAL, f"the credentials in {key_variable} have expired; sign in again ({said})"
        )
    if status in (401, 403) or _BAD_KEY.search(details):
        return Fault(FaultKind.FATAL, f"the key was refused; check {key_variable} ({said})")
    if 300 <= status < 400:
        return Fault(FaultKind.FATAL, f"the address redirects (HTTP {status}); set the final address instead")
    if status not in (*_RATE_LIMITS, 408, 409) and status < 500 and should_retry != "true":
        return Fault(FaultKind.REJECTED, f"the request was rejected ({said})")
    if wait is not None and wait > MAX_WAIT_SECONDS:
        return Fault(FaultKind.FATAL, f"the provider asks us to wait {wait:,.0f} seconds; try later ({said})")
    kind = FaultKind.RATE_LIMIT if status in _RATE_LIMITS else FaultKind.TEMPORARY
    return Fault(kind, said, wait, status, is_final=should_retry == "false")


def _status_meant(error: Any, details: str) -> int:
    """For an error that came inside a successful reply."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _CONTENT.search(details):
        return 400
    return 429 if "rate_limit" in details else 502


def _wait_asked_for(headers: Mapping[str, str], details: str, now: float) -> float | None:
    seconds = retry_after(headers, now)
    # Gemini names it in the body.
    in_body = re.search(r'"retryDelay": "([^"]+)"', details)
    if seconds is None and in_body:
        return seconds_until(in_body[1], now)
    return seconds
