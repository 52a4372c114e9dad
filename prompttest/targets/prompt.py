"""A prompt on a provider's model."""

from prompttest.core.transcript import Transcript
from prompttest.models.calls import Side
from prompttest.models.providers import resolve
from prompttest.models.transport import Transport
from prompttest.models.types import Model, Request
from prompttest.suite.types import Case
from prompttest.targets.target import Resources, RunCalls, Target
from prompttest.targets.tool_loop import run_tool_loop


class PromptTarget(Target):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        # By model alone, so that both versions use the same connections.
        self._transports: dict[str, Transport] = {}

    def connect(self, model: Model, side: Side) -> Transport:
        from prompttest.models.http import HttpTransport

        if model.id not in self._transports:
            settings = self.resources.settings
            endpoint = resolve(model, side, settings.env)
            self._transports[model.id] = HttpTransport(endpoint, settings, self.resources.watchdog)
        return self._transports[model.id]

    async def run(self, case: Case, request: Request, calls: RunCalls) -> Transcript:
        if case.script.rules:
            return await run_tool_loop(case.script, request, calls)
        return await super().run(case, request, calls)
