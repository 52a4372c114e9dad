"""The child process: a request in on each line, a result out on each line, until its input ends.

It runs as a script with an empty environment, and imports nothing of prompttest.
"""

import json
import signal
import sys
from pathlib import Path
from typing import Any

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


def serve() -> None:
    import quickjs  # type: ignore[import-untyped]

    harness = quickjs.Context().compile(Path(__file__).with_name("harness.js").read_text(encoding="utf-8"))
    print("ready", flush=True)
    for request in sys.stdin:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, KILL_AFTER_SECONDS)
        try:
            # A new context for each request, so that no run can leave anything for the next.
            result = run(quickjs.Context(), harness, request)
        except (quickjs.JSException, MemoryError):
            result = None
        print(result or json.dumps(OUT_OF_LIMITS), flush=True)


def run(context: Any, harness: bytes, request: str) -> str | None:
    """Gives the result as JSON. The harness catches all that the code throws, but for the limits."""
    context.set_memory_limit(MAX_BYTES)
    context.set_time_limit(MAX_SECONDS)
    read_result = context.eval_bytecode(harness)(request)
    while context.execute_pending_job():
        pass
    result = read_result()
    # Escaped, since the pipe's encoding depends on the system.
    return json.dumps(json.loads(result)) if result else None


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    serve()
