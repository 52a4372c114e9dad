"""The user's side of a conversation: the turns that a case has written out, or those of a simulator."""

import json
from dataclasses import dataclass, replace

from prompttest.core.answer import Answer
from prompttest.core.messages import Message
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Transcript, User
from prompttest.models.calls import Call, Missing, MissingAnswerError
from prompttest.models.client import Client
from prompttest.models.reasoning import strip_reasoning
from prompttest.models.types import Request
from prompttest.suite.cases.case import Simulation
from prompttest.suite.types import Case

DONE = "[DONE]"
INSTRUCTION = f"""\
You play a user who is talking to an assistant. The user message is a JSON object: "goal" is what you want \
and all that you know, and "conversation" is what has been said so far.
Write only the user's next message, briefly and in the conversation's language.
Give a fact from the goal when you are asked for it, and invent none.
Once the assistant has done what you want, or has made clear that it cannot, reply with only {DONE}."""


def user_of(case: Case, repeat_id: str, client: Client, secrets: Secrets) -> User | None:
    """Gives the user for one run, or None if the case has a single turn."""
    script = case.script
    if script.simulation:
        return _SimulatedUser(case, script.simulation, repeat_id, client, secrets).next_turn

    async def written_turn(replies: list[Transcript]) -> Message | None:
        return script.later_turns[len(replies) - 1] if len(replies) < script.replies else None

    return written_turn if script.later_turns else None


@dataclass(frozen=True)
class _SimulatedUser:
    """Its requests name no version, so both share its turns while their conversations are equal."""

    case: Case
    simulation: Simulation
    repeat_id: str
    client: Client
    secrets: Secrets

    async def next_turn(self, replies: list[Transcript]) -> Message | None:
        question = {"goal": self.simulation.goal, "conversation": self._visible(replies)}
        messages: list[Message] = [
            {"role": "system", "content": INSTRUCTION},
            {"role": "user", "content": json.dumps(question, ensure_ascii=False)},
        ]
        request = Request(self.simulation.model, messages)
        call = Call(
            request, f"simulator {self.case.id} {self.repeat_id}", purpose="simulator", is_readable=_is_turn
        )
        try:
            text = strip_reasoning((await self.client.ask(call)).answer.text)
        except MissingAnswerError as error:
            raise MissingAnswerError(Missing(f"the simulator {error}")) from None

        if DONE in text:
            return None
        if len(replies) >= self.simulation.max_turns:
            defect = (
                f"the conversation reached max_turns ({self.simulation.max_turns}) before its user was done"
            )
            replies[-1] = replace(replies[-1], answer=replace(replies[-1].answer, defect=defect))
            return None
        return {"role": "user", "content": text.strip()}

    def _visible(self, replies: list[Transcript]) -> list[dict[str, str]]:
        """What a user sees: no system text, no tool call and no result."""
        said = list(self.case.turns)
        for reply in replies:
            said += [*reply.messages, reply.answer.as_message()]
            if reply.next_turn:
                said.append(reply.next_turn)
        # The simulator may be at another provider, which must not be sent this one's key.
        return [
            {"role": turn["role"], "content": self.secrets.hide(turn["content"])}
            for turn in said
            if turn["role"] in ("user", "assistant") and turn["content"]
        ]


def _is_turn(answer: Answer) -> bool:
    return not answer.unusable and bool(strip_reasoning(answer.text).strip())
