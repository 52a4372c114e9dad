"""What was seen of an application during one run, beside its answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ApplicationTrace:
    # How many of its calls to a model passed the recorder.
    recorded_calls: int = 0
    # The text of each different request, without keys. Only a case's first run keeps them.
    prompts: tuple[str, ...] = ()
    # Each model that it asked for, with the one that answered.
    served_models: frozenset[tuple[str, str]] = frozenset()
    # The repository's files that it opened, and that its code's hash does not cover.
    unwatched_files: frozenset[str] = frozenset()
    # The files that it opened, in the checkout or its copy, and that git ignores.
    ignored_files: frozenset[str] = frozenset()
    # Those that the change touches. Both versions ran on the dependencies that are installed now.
    changed_lock_files: tuple[str, ...] = ()
