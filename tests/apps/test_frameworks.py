"""Applications on real SDKs and frameworks, with no line written for the gate but the entry function."""

import os
import sys

import pytest

from tests.apps.applications import JAVASCRIPT, commit_app, edit
from tests.support.project import ROOT, Project
from tests.support.providers import answers
from tests.support.providers_fake import FakeProviders, Turn

OLD, NEW = "Start with the order number.", "Start with an apology."
ANTHROPIC = f"""
import anthropic
client = anthropic.Anthropic()
TOOLS = [{{"name": "look_up", "description": "Finds an order.", "input_schema": {{"type": "object"}}}}]

def answer(request):
    messages = list(request["messages"])
    while True:
        with client.messages.stream(
            model="claude-haiku-5-5", max_tokens=99, system="{OLD}", tools=TOOLS, messages=messages
        ) as stream:
            reply = stream.get_final_message()
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [{{"type": "tool_result", "tool_use_id": call.id, "content": "shipped"}} for call in calls]
        messages.append({{"role": "assistant", "content": reply.content}})
        messages.append({{"role": "user", "content": results}})
"""
LANGCHAIN = f"""
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableParallel
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-6-luna") | StrOutputParser()
reply = ChatPromptTemplate([("system", "{OLD}"), ("user", "{{question}}")]) | model
topic = ChatPromptTemplate([("system", "Name the topic."), ("user", "{{question}}")]) | model
chain = RunnableParallel(reply=reply, topic=topic)

def answer(request):
    return chain.invoke({{"question": request["messages"][-1]["content"]}})["reply"]
"""
TYPESCRIPT = """
import OpenAI from "openai";
import { RULE } from "./rules";
const client = new OpenAI();

export async function answer(request: { messages: { content: string }[] }): Promise<string> {
  const stream = await client.chat.completions.create({
    model: "gpt-6-luna",
    stream: true,
    stream_options: { include_usage: true },
    messages: [{ role: "system", content: RULE }, { role: "user", content: request.messages[0].content }],
  });
  let text = "";
  for await (const chunk of stream) text += chunk.choices[0]?.delta.content ?? "";
  return text;
}
"""


@pytest.fixture
def fake():
    with FakeProviders() as server:
        server.script = lambda asked: f"{'sorry' if NEW in asked.system else 'ok'} {asked.input}"
        yield server


@pytest.fixture
def project(tmp_path, fake):
    return Project(tmp_path, {**fake.env, "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"})


def environment_in(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return os.environ[variable]


def assert_regression_is_shown(project, path, count, *options):
    edit(project, path, OLD, NEW)
    ran = project.run(*options)
    assert ran.result, ran.output
    assert set(ran.outcomes.values()) == {"regressed"} and len(ran.outcomes) == count, ran.output
    assert f"-{OLD}\n+{NEW}" in ran.suite["prompt_diff"]
    assert all(answer["input_tokens"] and answer["cost_usd"] for answer in answers(ran))
    return ran


def test_the_example_on_the_openai_sdk(project):
    source = (ROOT / "examples/application/app.py").read_text()
    commit_app(
        project, {"app.py": source.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "gpt-6-luna")}, "abc"
    )
    ran = assert_regression_is_shown(project, "app.py", 3)
    assert " You are the support assistant of a kitchenware shop." in ran.suite["prompt_diff"]
    assert ran.suite["candidate"]["served_models"]


def test_a_streamed_tool_loop_on_the_anthropic_sdk(project, fake):
    def script(asked):
        if asked.results or NEW in asked.system:
            return "ok"
        return Turn("", [("look_up", {"id": asked.input})])

    fake.script = script
    check = (
        "def saw(answer, variables, messages):\n    return any(m['content'] == 'shipped' for m in messages)\n"
    )
    checks = [{"python": "checks.py:saw"}]
    commit_app(project, {"app.py": ANTHROPIC, "checks.py": check}, "ab", every_case=checks)
    ran = assert_regression_is_shown(project, "app.py", 2)
    for id, case in ran.cases.items():
        (call,) = case["baseline"]["answers"][0]["tool_calls"]
        assert (call["name"], call["arguments"]) == ("look_up", f'{{"id": "{id}"}}')

    paid = len(fake.conversations)
    assert (project.run().outcomes, len(fake.conversations)) == (ran.outcomes, paid)


def test_langchain_with_parallel_branches(project, fake):
    project.env["VIRTUAL_ENV"] = environment_in("PROMPTTEST_LANGCHAIN_ENV")
    assert project.env["VIRTUAL_ENV"] != sys.prefix
    commit_app(project, {"app.py": LANGCHAIN}, [f"c{n}" for n in range(64)])
    ran = assert_regression_is_shown(project, "app.py", 64, "--no-blame")
    assert len({answer["input_tokens"] for answer in answers(ran) + answers(ran, "baseline")}) == 1
    # The branch that did not change is paid for once.
    assert len(fake.conversations) == 3 * 64


def test_typescript_on_the_openai_package(project):
    (project.root / "node_modules").symlink_to(environment_in("PROMPTTEST_NODE_MODULES"))
    files = {"app.ts": TYPESCRIPT, "rules.ts": f'export const RULE: string = "{OLD}";', "package.json": "{}"}
    model = {**JAVASCRIPT, "name": "app.ts:answer"}
    commit_app(project, files, [f"c{n}" for n in range(64)], model=model)
    assert_regression_is_shown(project, "rules.ts", 64)
