"""The script of the child process that runs JavaScript."""

import json
from pathlib import Path
from typing import Any

import quickjs  # type: ignore[import-untyped]

from prompttest.core.child import ended_after, serve

# Processor time, so that a busy machine does not reach the limits sooner.
MAX_SECONDS = 0.5
# The engine cannot interrupt one long call of a built-in function. The system ends the process then.
KILL_AFTER_SECONDS = 0.8
MAX_BYTES = 128_000_000
OUT_OF_LIMITS = {
    "outcome": "stopped",
    "detail": f"took over {MAX_SECONDS} s or {MAX_BYTES // 1_000_000} MB",
    "missing": [],
}
HARNESS = quickjs.Context().compile(Path(__file__).with_name("harness.js").read_text(encoding="utf-8"))


def reply_to(request: dict[str, Any]) -> Any:
    with ended_after(KILL_AFTER_SECONDS):
        try:
            result = run(json.dumps(request))
        except (quickjs.JSException, MemoryError):
            result = None
        return json.loads(result) if result else OUT_OF_LIMITS


def run(request: str) -> str | None:
    """Gives the result as JSON. The harness catches all that the code throws, but for the limits."""
    # A new context for each request, so that no run can leave anything for the next.
    context = quickjs.Context()
    context.set_memory_limit(MAX_BYTES)
    context.set_time_limit(MAX_SECONDS)
    read_result = context.eval_bytecode(HARNESS)(request)
    while context.execute_pending_job():
        pass
    result: str | None = read_result()
    return result


if __name__ == "__main__":
    serve(reply_to)
