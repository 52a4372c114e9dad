"""A case becomes a transcript: through a prompt on a model, or through the user's application."""

import threading

from prompttest.models.calls import Side
from prompttest.models.transport import Transport
from prompttest.models.types import Model
from prompttest.targets.endpoint import EndpointTarget
from prompttest.targets.prompt import PromptTarget
from prompttest.targets.python import PythonTarget
from prompttest.targets.target import Resources, Target

# By the `provider` that a suite names. Any other provider serves a model.
APPLICATION_TARGETS: dict[str, type[Target]] = {"python": PythonTarget, "endpoint": EndpointTarget}


class Targets:
    """One session's targets. Safe to use from several threads."""

    def __init__(self, resources: Resources) -> None:
        self._prompt = PromptTarget(resources)
        self._applications = {provider: kind(resources) for provider, kind in APPLICATION_TARGETS.items()}
        self._lock = threading.Lock()
        self._transports: dict[tuple[str, str | None, Side], Transport] = {}

    def target_for(self, model: Model) -> Target:
        return self._applications.get(model.provider, self._prompt)

    def connect(self, model: Model, side: Side) -> Transport:
        """Connects once, and gives the same transport from then on. Raises InputError."""
        key = (model.id, model.code, side)
        with self._lock:
            if key not in self._transports:
                self._transports[key] = self.target_for(model).connect(model, side)
            return self._transports[key]
