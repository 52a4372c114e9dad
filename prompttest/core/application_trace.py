"""What was seen of an application during one run, beside its answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ApplicationTrace:
    """It covers all the turns of the run, and the run's last reply carries it."""

    # How many of its calls to a model passed the recorder, answered or not. Embeddings are not among them.
    recorded_calls: int = 0
    # The text of each different request, without keys. Only a case's first two runs keep them.
    prompts: tuple[str, ...] = ()
    # For a team's own test: how many of those come before its judge is asked. 0 where that is not known.
    own_prompts: int = 0
    # All that can change an answer in each recorded request, embeddings too, cut into hashed lines.
    sent: frozenset[int] = frozenset()
    # Each model that it asked for, with the one that answered.
    served_models: frozenset[tuple[str, str]] = frozenset()
    # The reason for each call that the provider rejected, cut off or filtered.
    spoiled_calls: tuple[str, ...] = ()
    # In every turn, its answer was the text of its model's last answer.
    passes_answer_on: bool = False
    # It raised, exited with an error or outlasted its time, or an endpoint answered with an error.
    crashed: bool = False
