"""Which model is behind a name today, as far as the answers tell."""

from collections import defaultdict

# A server, and the name of a model there.
Place = tuple[str, str]


class ServedModels:
    def __init__(self) -> None:
        self._live: dict[Place, set[str]] = defaultdict(set)
        # With the time at which that answer was stored.
        self._newest_cached: dict[Place, tuple[float, str]] = {}

    def saw_live(self, place: Place, served_model: str | None) -> None:
        if served_model:
            self._live[place].add(served_model)

    def saw_cached(self, place: Place, served_model: str | None, stored_at: float) -> None:
        if served_model:
            seen = (stored_at, served_model)
            self._newest_cached[place] = max(seen, self._newest_cached.get(place, seen))

    def is_outdated(self, place: Place, served_model: str | None) -> bool:
        """Whether a cached answer is another model's than the live ones, or else than the newest cached."""
        if not served_model:
            return False
        if self._live[place]:
            return served_model not in self._live[place]
        return served_model != self._newest_cached[place][1]
