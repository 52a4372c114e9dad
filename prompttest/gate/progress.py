"""What a progress bar needs to know. This one shows nothing."""


class Progress:
    """Told of the runs that are asked for and of those that are done."""

    def add(self, runs: int) -> None:
        pass

    def advance(self) -> None:
        pass
