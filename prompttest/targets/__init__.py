"""A case becomes a transcript: through a prompt on a model, or through the user's application."""

import threading

from prompttest.models.calls import Side
from prompttest.models.transport import Transport
from prompttest.models.types import Model
from prompttest.targets.endpoint import EndpointTarget
from prompttest.targets.prompt import PromptTarget
from prompttest.targets.target import Resources, Target


class Targets:
    """One session's targets. Safe to use from several threads."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._prompt, self._endpoint = PromptTarget(resources), EndpointTarget(resources)
        self._application: Target | None = None
        self._lock = threading.RLock()
        self._transports: dict[object, Transport] = {}

    def target_for(self, model: Model) -> Target:
        if not model.is_application:
            return self._prompt
        if model.provider == "endpoint":
            return self._endpoint
        with self._lock:
            if self._application is None:
                # Imported late, with the recorder and its libraries.
                from prompttest.targets.application import ApplicationTarget

                self._application = ApplicationTarget(self._resources, self.connect)
            return self._application

    def connect(self, model: Model, side: Side) -> Transport:
        """Connects once, and gives the same transport from then on. Raises InputError."""
        key = model.origin or (model.id, model.code, model.record, side)
        with self._lock:
            if key not in self._transports:
                self._transports[key] = self._new_transport(model, side)
            return self._transports[key]

    def _new_transport(self, model: Model, side: Side) -> Transport:
        if not model.origin:
            return self.target_for(model).connect(model, side)
        from prompttest.models.http import HttpClient
        from prompttest.targets.recorder.forwarding import ForwardingTransport

        settings = self._resources.settings
        http = HttpClient(model.origin, settings, self._resources.watchdog)
        return ForwardingTransport(model.origin, http, settings)
