"""What was seen of an application during one run, beside its answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ApplicationTrace:
    # How many of its calls to a model passed the recorder.
    recorded_calls: int = 0
