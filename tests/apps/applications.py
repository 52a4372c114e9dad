"""Helpers for the tests of applications."""

import shutil

import pytest

from tests.support.project import SUITE, cases, suite_text
from tests.support.providers import answers

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
BARE = {"runs": 1, "follow_up": 0}
PYTHON = {"provider": "python", "name": "app.py:answer"}
JAVASCRIPT = {"provider": "javascript", "name": "app.mjs:answer"}
# The standard library starts much sooner than an SDK. Like one, it takes its address at import.
ASK = """
import json, os, urllib.request
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
def post(path, body, timeout=60):
    sent = urllib.request.Request(URL + path, json.dumps(body).encode(), {"Authorization": "Bearer " + KEY})
    return urllib.request.urlopen(sent, timeout=timeout).read().decode()
def ask(question, system="Help.", name="gpt-6-luna", timeout=60):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    reply = post("/chat/completions", {"model": name, "messages": messages}, timeout)
    return json.loads(reply)["choices"][0]["message"]["content"]
"""


def python_app(*lines, top=""):
    """`q` is the case's input."""
    body = "".join(f"    {line}\n" for line in lines)
    return f"{ASK}{top}\ndef answer(request):\n    q = request['messages'][-1]['content']\n{body}"


def commit_app(project, files, ids=("a",), **keys):
    keys = {"prompt": None, "model": PYTHON, "pass_rule": BARE, "cases": cases(*ids), **keys}
    project.commit({SUITE: suite_text(**keys), ".gitignore": ".env\nnode_modules\n.venv\n", **files})


def unrecorded(model):
    """For an application that calls no model."""
    return {**model, "record": False}


def edit(project, path, old, new):
    text = (project.root / path).read_text()
    assert old in text
    project.write({path: text.replace(old, new)})


def command(line):
    return {"model": {"provider": "command", "name": line}}


def texts(ran):
    """The first answer of the baseline, and of the candidate."""
    return [answers(ran, side)[0]["text"] for side in ("baseline", "candidate")]


def reasons(ran, side="candidate"):
    return [reason for answer in answers(ran, side) for reason in answer["failures"].values()]
