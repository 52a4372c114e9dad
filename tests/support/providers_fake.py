"""A scripted model behind all five APIs. It refuses the conversations that the real ones refuse."""

import base64
import hashlib
import itertools
import json
from dataclasses import dataclass, field

from tests.support.model import KEY
from tests.support.providers_formats import FORMATS
from tests.support.server import LoopbackServer, Reply

# By API: a model that takes it once it has tools.
MODELS = {
    "chat": {"provider": "openrouter", "name": "google/gemini-3.8-flash"},
    "responses": {"provider": "openai", "name": "gpt-6-luna"},
    "messages": {"provider": "anthropic", "name": "claude-haiku-5-5"},
    "gemini": {"provider": "gemini", "name": "gemini-3.8-flash"},
    "converse": {"provider": "bedrock", "name": "us.anthropic.claude-haiku-5-5"},
}
AWS_ENV = {
    "AWS_ACCESS_KEY_ID": "ASIATEST0123456789AB",
    "AWS_SECRET_ACCESS_KEY": "test/secret+0123456789abcdef",
    "AWS_SESSION_TOKEN": "test-session/0123456789abcdef",
    "AWS_REGION": "eu-west-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_OWN_ID = "fake_"


@dataclass
class Turn:
    """What the model says. `calls` are (name, arguments)."""

    text: str = ""
    calls: list = field(default_factory=list)


@dataclass
class Conversation:
    """A request, read the same way whatever its API."""

    api: str
    received: object
    entries: list
    # Descriptions, by name.
    tools: dict

    def texts(self, *roles):
        return [entry.text for entry in self.entries if entry.role in roles]

    @property
    def system(self):
        return "\n".join(self.texts("system", "developer"))

    @property
    def input(self):
        """The latest message of the user."""
        return self.texts("user")[-1]

    @property
    def results(self):
        """Gemini's are JSON text, so test them with `in`."""
        return self.texts("tool")

    @property
    def called(self):
        """The names of the tools called so far."""
        return [name for entry in self.entries for _, name in entry.calls]

    @property
    def files(self):
        return sum(entry.files for entry in self.entries)


class FakeProviders(LoopbackServer):
    """Set `script` to a function from Conversation to a Turn, to text, or to a Reply."""

    def __init__(self):
        super().__init__()
        self.script = lambda conversation: "ok"
        self.conversations, self.refusals = [], []
        self._numbers = itertools.count()

    @property
    def env(self):
        paths = {"OPENAI": "/v1", "OPENROUTER": "/v1", "ANTHROPIC": "", "GEMINI": "/v1beta"}
        env = {f"{name}_BASE_URL": self.url + path for name, path in paths.items()}
        env |= {f"{name}_API_KEY": KEY for name in paths}
        return {**env, **AWS_ENV, "BEDROCK_BASE_URL": self.url}

    def respond(self, received):
        path, body = received.path.partition("?")[0], received.body
        (api,) = [each for each in FORMATS if path.endswith(each.route)]
        tools = {tool["name"]: tool.get("description", "") for tool in api.tools(body)}
        conversation = Conversation(api.name, received, list(api.entries(body)), tools)
        self.conversations.append(conversation)
        if refusal := _unpaired(conversation) or _bad_signature(conversation) or _bad_order(conversation):
            self.refusals.append(refusal)
            return Reply(
                400, {"message": refusal} if api.name == "converse" else {"error": {"message": refusal}}
            )

        turn = self.script(conversation)
        if isinstance(turn, Reply):
            return turn
        if isinstance(turn, str):
            turn = Turn(turn)
        calls = [(f"{_OWN_ID}{next(self._numbers)}", name, arguments) for name, arguments in turn.calls]
        reply = api.reply(turn.text, calls, _signature(conversation, len(conversation.entries)))
        # A vendor answers a pinned name with that name.
        if "model" in reply:
            reply["model"] = body.get("model", reply["model"])
        if "modelVersion" in reply:
            reply["modelVersion"] = path.rpartition("/")[2].partition(":")[0]
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            return Reply(
                body=event_stream(api, reply).encode(), headers={"Content-Type": "text/event-stream"}
            )
        return Reply(body=reply)


def event_stream(api, reply):
    text = ""
    for event in api.events(reply):
        if "type" in event:
            text += f"event: {event['type']}\n"
        text += f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
    return text + ("data: [DONE]\n\n" if api.name == "chat" else "")


def _signature(conversation, index):
    """Like Claude's, it covers the system text, the tools and all that came before the turn."""
    before = [(entry.role, entry.text) for entry in conversation.entries[:index]]
    digest = hashlib.sha256(json.dumps([conversation.tools, before]).encode()).hexdigest()
    return base64.b64encode(digest[:24].encode()).decode()


def _unpaired(conversation):
    waiting = []
    for entry in conversation.entries:
        if entry.role == "tool":
            if entry.answers not in waiting:
                return f"the result {entry.answers} has no call"
            waiting.remove(entry.answers)
        elif waiting:
            break
        else:
            waiting = [id for id, _ in entry.calls]
    return f"the call {waiting[0]} has no result" if waiting else None


def _bad_signature(conversation):
    last_user = max(index for index, entry in enumerate(conversation.entries) if entry.role == "user")
    for index, entry in enumerate(conversation.entries):
        is_gemini_step = conversation.api == "gemini" and index > last_user
        if entry.signature == "skip_thought_signature_validator" and conversation.api == "gemini":
            continue
        if entry.signature and entry.signature != _signature(conversation, index):
            return "a signature is invalid"
        if not entry.signature and any(is_gemini_step or id.startswith(_OWN_ID) for id, _ in entry.calls):
            return "a call is missing its signature"
    return None


def _bad_order(conversation):
    body = conversation.received.body
    if conversation.api == "converse":
        roles = [message["role"] for message in body["messages"]]
        if any(one == two for one, two in itertools.pairwise(roles)):
            return "roles must alternate"
        if conversation.called and not conversation.tools:
            return "toolConfig must be defined beside toolUse blocks"
    if conversation.api == "messages":
        roles = [message["role"] for message in body["messages"]]
        if any(one == "system" and two == "user" for one, two in itertools.pairwise(roles)):
            return "role 'system' must precede an 'assistant' message or end the array"
    return None
