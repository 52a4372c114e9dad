"""A semaphore whose limit can change, and that lets the lowest number go first."""

import asyncio
import heapq
from collections.abc import Callable


class Places:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._taken = 0
        self._waiting: list[tuple[int, asyncio.Future[None]]] = []

    async def take(self, number: int) -> None:
        """Waits for a place. No two that wait may have the same number."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (number, turn))
        self._admit()
        await turn

    async def take_again(self, number: int) -> None:
        """Gives the place back and waits for one, without letting a higher number slip in between."""
        self._taken -= 1
        await self.take(number)

    def give_back(self) -> None:
        self._taken -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._taken < self._limit():
            _, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)
