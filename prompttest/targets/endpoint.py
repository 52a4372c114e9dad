"""The user's application behind an HTTP address, with one deployment for each version."""

from collections import defaultdict

from prompttest.core.errors import input_error
from prompttest.models.calls import Side
from prompttest.models.providers import resolve, variable_prefix
from prompttest.models.transport import Transport
from prompttest.models.types import Model
from prompttest.targets.target import Resources, Target


class EndpointTarget(Target):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        # By address: the hashes of the candidates' code that is deployed there.
        self._deployed: dict[str, set[str | None]] = defaultdict(set)

    def connect(self, model: Model, side: Side) -> Transport:
        """Connect the candidate first: the baseline must not share its address if the code changed."""
        from prompttest.models.http import HttpTransport

        endpoint = resolve(model, side, self.resources.settings.env)
        deployed = self._deployed[endpoint.address]
        if side == "candidate":
            deployed.add(model.code)
        elif deployed and model.code not in deployed:
            raise input_error(
                f"the code behind {model} changed, but both versions have the same address",
                f"point {variable_prefix(model)}_BASELINE_URL at a deployment of the base commit",
            )
        return HttpTransport(endpoint, self.resources.settings, self.resources.watchdog)
