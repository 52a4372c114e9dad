"""Applications on real frameworks, with no address set, send the same under the gate as alone.

PROMPTTEST_FRAMEWORKS_ENV names a virtualenv with the Python packages that they import, and
PROMPTTEST_NODE_MODULES a folder with the others. The vendors' hosts are stood in on loopback, in a network
namespace that has nothing else. So this needs Linux, `unshare` and `ip`.
"""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.apps.applications import JAVASCRIPT, PYTHON, commit_app, edit
from tests.apps.recorder_bench import VendorHosts, as_the_vendor_sees_it
from tests.support.model import KEY
from tests.support.project import ROOT, Project
from tests.support.providers_fake import AWS_ENV, FakeProviders
from tests.support.server import Reply

HOSTS = (
    *("localhost", "api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com"),
    "bedrock-runtime.eu-west-1.amazonaws.com",
)
OLD, NEW = "Start with the order number.", "Start with an apology."
TOOL = (
    '{"type": "function", "function": {"name": "track", "parameters": {"type": "object", "properties": {}}}}'
)
LITELLM = "import litellm", f"litellm.completion(MODEL, MESSAGES, tools=[{TOOL}]).choices[0].message.content"
# What comes first in the file, and an expression for the answer.
PYTHON_APPLICATIONS = {
    "openai": (
        "import openai\nclient = openai.OpenAI()",
        "client.responses.create(model='gpt-6-luna', input=MESSAGES).output_text",
    ),
    "anthropic": (
        "import anthropic\nclient = anthropic.Anthropic()",
        "client.messages.create(model='claude-haiku-5-5', max_tokens=99, system=RULE, messages=MESSAGES[1:])"
        ".content[-1].text",
    ),
    "google-genai": (
        "from google import genai\nclient = genai.Client()",
        "client.models.generate_content(model='gemini-3.8-flash', contents='a', "
        "config={'system_instruction': RULE}).text",
    ),
    "openai-agents": (
        "import agents, openai\n"
        "model = agents.OpenAIChatCompletionsModel('gpt-6-luna', openai.AsyncOpenAI())\n"
        "settings = agents.ModelSettings(max_tokens=99)",
        "agents.Runner.run_sync("
        "agents.Agent('Help', instructions=RULE, model=model, model_settings=settings), 'a').final_output",
    ),
    "litellm-openai": (f"{LITELLM[0]}\nMODEL = 'gpt-6-luna'", LITELLM[1]),
    "litellm-gemini": (f"{LITELLM[0]}\nMODEL = 'gemini/gemini-3.8-flash'", LITELLM[1]),
    "litellm-async": (
        "import asyncio, litellm",
        "asyncio.run(litellm.acompletion('anthropic/claude-haiku-5-5', MESSAGES)).choices[0].message.content",
    ),
    "llama-index": (
        "from llama_index.llms.openai import OpenAI\nfrom llama_index.core.llms import ChatMessage",
        "OpenAI('gpt-4.1').chat([ChatMessage(**each) for each in MESSAGES]).message.content",
    ),
    "boto3": (
        "import boto3\nclient = boto3.client('bedrock-runtime', 'eu-west-1')",
        "client.converse(modelId='us.amazon.nova-lite-v1:0', system=[{'text': RULE}], "
        "messages=[{'role': 'user', 'content': [{'text': 'a'}]}])"
        "['output']['message']['content'][-1]['text']",
    ),
}
NODE_APPLICATIONS = {
    "vercel-openai": (
        'import { generateText } from "ai";\nimport { openai } from "@ai-sdk/openai";',
        '(await generateText({ model: openai("gpt-6-luna"), system: RULE, prompt: "a" })).text',
    ),
    "vercel-anthropic": (
        'import { streamText } from "ai";\nimport { anthropic } from "@ai-sdk/anthropic";',
        'streamText({ model: anthropic("claude-haiku-5-5"), system: RULE, prompt: "a" }).text',
    ),
    "openai-node": (
        'import OpenAI from "openai";\nconst client = new OpenAI();',
        '(await client.responses.create({ model: "gpt-6-luna", instructions: RULE, input: '
        '[{ role: "user", content: "a" }] })).output_text',
    ),
}

pytestmark = pytest.mark.skipif(
    not (os.environ.get("PROMPTTEST_FRAMEWORKS_ENV") and os.environ.get("PROMPTTEST_NODE_MODULES")),
    reason="PROMPTTEST_FRAMEWORKS_ENV and PROMPTTEST_NODE_MODULES are not both set",
)


@pytest.mark.parametrize("name", [*PYTHON_APPLICATIONS, *NODE_APPLICATIONS])
def test_it_sends_the_same_as_alone_and_is_recorded(tmp_path, name):
    (tmp_path / "hosts").write_text(f"127.0.0.1 {' '.join(HOSTS)}\n")
    prepare = 'ip link set lo up && mount --bind "$0" /etc/hosts && exec "$@"'
    inside = f"from {__name__} import *; import pathlib; compare({name!r}, pathlib.Path({str(tmp_path)!r}))"
    command = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", prepare, tmp_path / "hosts"]
    done = subprocess.run([*command, sys.executable, "-c", inside], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Vendors(FakeProviders):
    def respond(self, received):
        if "/traces/" in received.path:
            return Reply(200, {})
        reply = super().respond(received)
        if received.path.endswith("/responses"):
            # The frameworks insist on fields that the gate does not read.
            reply.body.update(id="resp_1", object="response", created_at=1)
            reply.body["output"][-1]["content"][0]["annotations"] = []
        return reply


def application(name, virtualenv):
    """Gives the suite's model, the file's text, and a command that runs it alone."""
    if name in NODE_APPLICATIONS:
        top, answer = NODE_APPLICATIONS[name]
        source = f'{top}\nconst RULE = "{OLD}";\nexport const answer = async () => {answer};\n'
        return JAVASCRIPT, source, ["node", "-e", 'import("./app.mjs").then((app) => app.answer())']
    top, answer = PYTHON_APPLICATIONS[name]
    messages = "[{'role': 'system', 'content': RULE}, {'role': 'user', 'content': 'a'}]"
    source = f"{top}\nRULE = {OLD!r}\nMESSAGES = {messages}\ndef answer(request):\n    return {answer}\n"
    return PYTHON, source, [f"{virtualenv}/bin/python", "-B", "-c", "import app; app.answer({})"]


def compare(name, folder):
    """Runs inside the namespace."""
    assert [interface for _, interface in socket.if_nameindex()] == ["lo"]
    virtualenv = os.environ["PROMPTTEST_FRAMEWORKS_ENV"]
    model, source, alone = application(name, virtualenv)
    file = model["name"].partition(":")[0]
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY)
    with Vendors() as fake, VendorHosts(fake, folder, port=443) as vendors:
        fake.script = lambda asked: "sorry" if NEW in json.dumps(asked.received.body) else "ok"
        env = {**keys, **AWS_ENV, **vendors.env, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        project = Project(folder, {**env, "VIRTUAL_ENV": virtualenv})
        (project.root / "node_modules").symlink_to(os.environ["PROMPTTEST_NODE_MODULES"])
        commit_app(project, {file: source}, model=model)
        subprocess.run(alone, cwd=project.root, env=project.env, check=True)
        edit(project, file, OLD, NEW)
        # Blame rewrites requests on purpose.
        ran = project.run("--no-blame")
    assert ran.result and ran.outcomes == {"a": "regressed"}, ran.output
    assert f"-{OLD}\n+{NEW}" in ran.suite["prompt_diff"], ran.output
    for each in fake.conversations:
        # The Agents SDK draws this for each run.
        if "prompt_cache_key" in each.received.body:
            each.received.body["prompt_cache_key"] = "drawn"
    requests = [as_the_vendor_sees_it(each.received) for each in fake.conversations]
    sent_alone, *under_the_gate = (each for each in requests if OLD in json.dumps(each))
    assert under_the_gate and all(each == sent_alone for each in under_the_gate), requests
