"""The machine's own limits: staying within them, and telling its faults from our bugs."""

import atexit
import gc
import os
import sys

from prompttest.core.errors import ServiceError

# What Python, numpy and scipy map.
MIN_ADDRESS_SPACE_BYTES = 300 << 20
OBJECTS_BETWEEN_COLLECTIONS = 100_000
# From glibc's malloc.h.
_M_ARENA_MAX = -8


def collect_garbage_rarely() -> None:
    """Nearly all that a command builds lives until it ends, so the search for cycles mostly costs time."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Python would search once more as it exits.
    atexit.register(gc.freeze)


def fit_memory_limit() -> None:
    """Under `ulimit -v` or `-d`, keeps threads from reserving memory that they never use.

    By default each thread reserves a 64 MB arena, and numpy starts one for each core.
    """
    if sys.platform != "linux":
        return
    import resource

    limits = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    if limits == {resource.RLIM_INFINITY}:
        return
    import ctypes

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        libc.mallopt(_M_ARENA_MAX, 1)


def require_address_space() -> None:
    """Refuses a `ulimit -v` that is too low. Below it, starting a thread or numpy can hang and not fail."""
    if sys.platform != "linux":
        return
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    needed = MIN_ADDRESS_SPACE_BYTES
    if limit != resource.RLIM_INFINITY and limit < needed:
        raise ServiceError(
            f"the machine allows {limit >> 20:,} MB of address space, and the run needs {needed >> 20:,} MB"
            "\n  help: raise ulimit -v"
        )


def describe_crash(error: BaseException) -> str:
    """A plain message for a fault of the machine, and a traceback for a bug of ours. It may hold keys."""
    # Python has no types for these two: a library that cannot be mapped, and a thread that cannot start.
    if isinstance(error, MemoryError) or (isinstance(error, ImportError) and "failed to map" in str(error)):
        return "the machine ran out of memory\n  help: raise its limit, or lower the concurrency"
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return "the machine allows no more threads\n  help: raise its limits on processes and memory"
    if isinstance(error, BrokenPipeError):
        return "the program that was reading the output closed it early"
    if isinstance(error, OSError) and error.strerror:
        place = f" ({error.filename})" if error.filename else ""
        return f"the system refused: {error.strerror}{place}\n  help: check the machine's disk and limits"
    import traceback

    trace = "".join(traceback.format_exception(error))
    return f"{trace}This is a bug in prompttest, and says nothing about the prompt. Please report it."
