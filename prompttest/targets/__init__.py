"""A case becomes a transcript: through a prompt on a model, or through the user's application."""

import pkgutil
import threading

from prompttest.models.calls import Side
from prompttest.models.transport import Transport
from prompttest.models.types import Model
from prompttest.targets.target import Resources, Target

# By provider; any other is a model. They are imported late, because the recorder's libraries load slowly.
TARGETS = {
    "command": "prompttest.targets.application:ApplicationTarget",
    "python": "prompttest.targets.application:ApplicationTarget",
    "javascript": "prompttest.targets.application:ApplicationTarget",
    "endpoint": "prompttest.targets.endpoint:EndpointTarget",
}
_PROMPT = "prompttest.targets.prompt:PromptTarget"


class Targets:
    """One session's targets. Safe to use from several threads."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._targets: dict[str, Target] = {}
        self._lock = threading.RLock()
        self._transports: dict[object, Transport] = {}

    def target_for(self, model: Model) -> Target:
        name = TARGETS.get(model.provider, _PROMPT)
        with self._lock:
            if name not in self._targets:
                self._targets[name] = pkgutil.resolve_name(name)(self._resources)
            return self._targets[name]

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
