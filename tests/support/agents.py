"""A small agent suite, and scripted models for it."""

import json

from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, suite_text
from tests.support.providers_fake import MODELS, Turn

PNG = b"\x89PNG\r\n\x1a\n" + b"a picture"
PDF = b"%PDF-1.7\n a document"
ID = {"type": "object", "properties": {"id": {"type": "string", "description": "The order. Digits only."}}}
TOOLS = [
    {"name": "look_up", "description": "Finds an order. Call it first.", "parameters": ID},
    {"name": "refund", "description": "Pays an order back.", "parameters": ID},
]
RESULTS = {
    "look_up": [{"when": {"id": "7"}, "returns": {"status": "shipped"}}, {"error": "No such order."}],
    "refund": [{"returns": "paid"}],
}
LOOK_UP, REFUND = ("look_up", {"id": "7"}), ("refund", {"id": "7"})


def agent_files(cases, **keys):
    defaults = {"model": MODELS["messages"], "tools": "tools.json", "tool_results": RESULTS}
    suite = suite_text(cases, **{**defaults, "pass_rule": {"runs": 1, "follow_up": 0}, **keys})
    return {"prompt.md": OLD_PROMPT, "tools.json": json.dumps(TOOLS, indent=1), SUITE: suite}


def change_agent(project, cases, files=None, **keys):
    """Commits an agent's suite, and leaves its prompt changed in the working tree."""
    project.commit({**agent_files(cases, **keys), **(files or {})})
    project.write({"prompt.md": NEW_PROMPT})


def in_steps(*calls):
    """A script that makes one call at each step, and then says "ok"."""

    def script(conversation):
        done = len(conversation.called)
        return Turn(calls=[calls[done]]) if done < len(calls) else "ok"

    return script
