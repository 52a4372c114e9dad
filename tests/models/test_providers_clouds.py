"""Sign-in without a stored key, Bedrock's routes, headers, and advice on names."""

import hashlib
import hmac
import json
import os
import re
from pathlib import Path
from typing import get_args
from unittest import mock
from urllib.parse import quote

import anthropic
import openai
import pytest
import yaml
from google import genai
from google.oauth2.credentials import Credentials
from openai.types.shared import chat_model

from prompttest.core.answer import Tokens
from prompttest.core.errors import InputError
from prompttest.models import pinning
from prompttest.models.faults import Fault
from prompttest.models.providers import converse, gemini, resolve
from prompttest.models.types import Model, Request
from tests.support import providers_agents as agent
from tests.support import providers_sdks as sdk
from tests.support.model import KEY
from tests.support.project import ROOT
from tests.support.providers import gemini_reply
from tests.support.providers_fake import AWS_ENV, FakeProviders
from tests.support.providers_formats import Converse

HELLO = [{"role": "user", "content": "Hello"}]
PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
PLACE = "/v1/projects/shop/locations/global"


@pytest.fixture
def fake(tmp_path):
    with (
        FakeProviders() as server,
        mock.patch.dict(os.environ, {**AWS_ENV, "HOME": str(tmp_path)}, clear=True),
    ):
        yield server


def sent(fake):
    return [each.received for each in fake.conversations]


def signature_v4(received):
    """Computes the signature as AWS's servers do, without AWS's library."""
    scope, names = re.search(
        r"Credential=\w+/(\S+), SignedHeaders=(\S+),", received.headers["authorization"]
    ).groups()
    headers = "".join(f"{name}:{received.headers[name]}\n" for name in names.split(";"))
    body_hash = hashlib.sha256(json.dumps(received.body).encode()).hexdigest()
    canonical = "\n".join(["POST", quote(received.path), "", headers, names, body_hash])
    lines = [
        "AWS4-HMAC-SHA256",
        received.headers["x-amz-date"],
        scope,
        hashlib.sha256(canonical.encode()).hexdigest(),
    ]
    key = f"AWS4{AWS_ENV['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in [*scope.split("/"), "\n".join(lines)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize("name", ["us.amazon.nova-pro-v1:0", PROFILE])
def test_a_role_signs_and_sends_as_the_aws_sdk_does(fake, name):
    function = {"name": "track", "parameters": agent.SCHEMA}
    params = {"max_tokens": 50, "stop": "END", "top_k": 5, "betas": ["b"], "serviceTier": {"type": "flex"}}
    params |= {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    answer = agent.post(Request(Model("bedrock", name, params), HELLO * 2), fake.env)
    assert (answer.text, answer.tokens) == ("ok", Tokens(100, 20, 60, 30))
    with agent.converse_client(fake.url) as client:
        client.converse(
            modelId=name,
            messages=[{"role": "user", "content": [{"text": "Hello"}] * 2}],
            inferenceConfig={"maxTokens": 50, "stopSequences": ["END"]},
            additionalModelRequestFields={"top_k": 5, "anthropic_beta": ["b"]},
            serviceTier={"type": "flex"},
            toolConfig={
                "tools": [{"toolSpec": {"name": "track", "inputSchema": {"json": agent.SCHEMA}}}],
                "toolChoice": {"any": {}},
            },
        )
    ours, theirs = sent(fake)
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for each in (ours, theirs):
        assert "/eu-west-1/bedrock/aws4_request" in each.headers["authorization"]
        assert each.headers["authorization"].endswith(signature_v4(each))
        assert each.headers["x-amz-security-token"] == AWS_ENV["AWS_SESSION_TOKEN"]


def route(model, env):
    """Only the text is made; nothing is sent."""
    endpoint = resolve(model, env)
    return endpoint.address + endpoint.dialect.write(Request(model, HELLO))[0]


@pytest.mark.parametrize(
    ("name", "api", "path"),
    [
        ("openai.gpt-oss-120b-1:0", None, "/openai/v1/chat/completions"),
        ("us.anthropic.claude-haiku-5-5", None, "/anthropic/v1/messages"),
        ("anthropic.claude-sonnet-4-6", None, "/model/anthropic.claude-sonnet-4-6/converse"),
        ("anthropic.claude-opus-4-6-v1", None, "/model/anthropic.claude-opus-4-6-v1/converse"),
        ("ai21.jamba-1-5-large-v1:0", None, "/model/ai21.jamba-1-5-large-v1%3A0/converse"),
        ("us.amazon.nova-pro", None, "/model/us.amazon.nova-pro/converse"),
        (PROFILE, None, f"/model/{quote(PROFILE, safe='')}/converse"),
        (PROFILE, "messages", "/anthropic/v1/messages"),
        ("qwen.qwen3", "converse", "/model/qwen.qwen3/converse"),
    ],
)
def test_each_bedrock_model_goes_to_an_api_that_serves_it(name, api, path):
    env = {**AWS_ENV, "AWS_BEARER_TOKEN_BEDROCK": KEY}
    assert (
        route(Model("bedrock", name, api=api), env)
        == f"https://bedrock-runtime.eu-west-1.amazonaws.com{path}"
    )
    assert resolve(Model("bedrock", name), env).signer is None


def test_a_roles_credentials_are_secrets():
    endpoint = resolve(Model("bedrock", "m"), AWS_ENV)
    signer = endpoint.signer
    assert not any(secret in repr(endpoint) for secret in (signer.secret_key, signer.session_token))


@pytest.mark.parametrize("reason", ["max_tokens", "guardrail_intervened", "malformed_tool_use", "a_new_one"])
def test_an_unfinished_converse_answer_fails_its_run(reason):
    assert converse.read({**Converse().reply("ok", [], "s"), "stopReason": reason}).unusable


@pytest.mark.parametrize(("name", "blocks"), [("us.anthropic.claude-haiku-5-5", 2), ("meta.llama4", 1)])
def test_a_long_system_prompt_is_cached_where_converse_allows_it(name, blocks):
    request = Request(Model("bedrock", name), [{"role": "system", "content": "x" * 3000}, *HELLO])
    assert len(converse.write(request)[1]["system"]) == blocks


def test_azure_takes_an_entra_token(fake):
    env = {"AZURE_OPENAI_ENDPOINT": fake.url, "AZURE_OPENAI_AD_TOKEN": KEY}
    agent.post(Request(Model("azure", "bot"), HELLO), env)
    with openai.AzureOpenAI(base_url=f"{fake.url}/openai/v1", azure_ad_token=KEY, api_version="v1") as client:
        client.chat.completions.create(model="bot", messages=HELLO)
    ours, theirs = sent(fake)
    assert (ours.body, ours.headers["authorization"]) == (theirs.body, theirs.headers["authorization"])


def ask_vertex(fake, name):
    env = {"VERTEX_BASE_URL": fake.url + PLACE, "VERTEX_ACCESS_TOKEN": KEY}
    assert agent.post(Request(Model("vertex", name), HELLO), env).text == "ok"


def test_gemini_on_vertex_is_called_as_its_sdk_calls_it(fake):
    ask_vertex(fake, "gemini-3.8-flash")
    options = {"base_url": fake.url, "api_version": "v1"}
    with genai.Client(
        vertexai=True, project="shop", location="global", credentials=Credentials(KEY), http_options=options
    ) as client:
        client.models.generate_content(model="gemini-3.8-flash", contents="Hello")
    ours, theirs = sent(fake)
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["authorization"] == theirs.headers["authorization"]


def test_claude_on_vertex_is_called_as_its_sdk_calls_it(fake):
    name = "claude-haiku-4-5@20251001"
    ask_vertex(fake, name)
    with anthropic.AnthropicVertex(
        base_url=f"{fake.url}/v1", project_id="shop", region="global", access_token=KEY
    ) as client:
        # The SDK's own version refuses `temperature`.
        older = {"anthropic_version": "vertex-2023-10-16"}
        client.messages.create(model=name, max_tokens=8192, messages=HELLO, extra_body=older)
    ours, theirs = sent(fake)
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["authorization"] == theirs.headers["authorization"]


@pytest.mark.parametrize(
    ("location", "host"),
    [("", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")],
)
def test_vertex_has_an_address_for_each_location(location, host):
    env = {"GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": location, "VERTEX_ACCESS_TOKEN": KEY}
    place = f"https://{host}.googleapis.com/v1/projects/shop/locations/{location or 'global'}"
    assert route(Model("vertex", "meta/llama-4"), env) == f"{place}/endpoints/openapi/chat/completions"


def test_a_vertex_address_without_a_token_speaks_chat_completions():
    env = {"VERTEX_BASE_URL": "https://a.example/v1", "VERTEX_API_KEY": KEY}
    assert route(Model("vertex", "gemini-3.8-flash"), env) == "https://a.example/v1/chat/completions"


@pytest.mark.parametrize(
    ("provider", "env", "named"),
    [
        ("vertex", {}, "GOOGLE_CLOUD_PROJECT"),
        ("vertex", {"GOOGLE_CLOUD_PROJECT": "shop"}, "VERTEX_ACCESS_TOKEN"),
        ("vertex", {"GOOGLE_CLOUD_PROJECT": "projects/shop"}, "GOOGLE_CLOUD_PROJECT is not a plain name"),
        ("bedrock", {"AWS_REGION": "r"}, "AWS_BEARER_TOKEN_BEDROCK .* AWS_ACCESS_KEY_ID"),
        ("bedrock", {**AWS_ENV, "AWS_SECRET_ACCESS_KEY": ""}, "set AWS_SECRET_ACCESS_KEY"),
        ("bedrock", {**AWS_ENV, "AWS_REGION": "", "BEDROCK_BASE_URL": "https://a.example"}, "AWS_REGION"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "https://a.example"}, "AZURE_OPENAI_AD_TOKEN"),
    ],
)
def test_what_a_sign_in_lacks_is_named(provider, env, named):
    with pytest.raises(InputError, match=named):
        resolve(Model(provider, "m"), env)


@pytest.mark.parametrize(("provider", "exported"), [("azure", {}), ("vertex", {}), ("bedrock", AWS_ENV)])
def test_each_example_workflow_gives_what_its_provider_needs(provider, exported):
    job = yaml.safe_load((ROOT / f"examples/workflows/{provider}.yml").read_bytes())["jobs"]["prompttest"]
    given = job["steps"][-2].get("env", {})
    env = {name: "https://a.example" if name.endswith("ENDPOINT") else "value" for name in given}
    endpoint = resolve(Model(provider, "m"), {**exported, **env})
    assert endpoint.key or endpoint.signer
    assert job["permissions"]["id-token"] == "write"
    assert "secrets." not in json.dumps(job)


@pytest.mark.parametrize(
    ("address", "may_queue"),
    [
        ("https://eu.api.openai.com/v1", False),
        ("https://api.groq.com/openai/v1", False),
        ("https://llm.example/v1", True),
        ("https://gateway.us-east-1.elb.amazonaws.com/v1", True),
        ("https://notopenai.com", True),
    ],
)
def test_only_a_vendors_own_servers_are_taken_not_to_queue(address, may_queue):
    env = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": KEY}
    assert resolve(Model("openai", "m"), env).capacity.may_queue == may_queue


def test_betas_and_headers_go_as_the_sdk_sends_them(fake):
    model = Model("anthropic", "claude-haiku-5-5", {"betas": ["a", "b"]}, headers={"X-Team": "support"})
    agent.post(Request(model, HELLO), fake.env)
    with sdk.anthropic_client(fake.url) as client:
        client.beta.messages.create(
            model=model.name, max_tokens=8192, messages=HELLO, betas=["a", "b"], extra_headers=model.headers
        )
    ours, theirs = sent(fake)
    assert ours.body == theirs.body
    for header in ("anthropic-beta", "x-team"):
        assert ours.headers[header] == theirs.headers[header]


@pytest.mark.parametrize("headers", [{"Host": "a"}, {"AUTHORIZATION": "a"}, {"X-A": "a\nb"}, {"X A": "a"}])
def test_a_header_cannot_hold_a_key_an_address_or_a_line_break(headers):
    with pytest.raises(InputError, match="header"):
        resolve(Model("ollama", "m", headers=headers), {})


@pytest.mark.parametrize(
    ("provider", "name", "stays"),
    [
        ("anthropic", "claude-opus-4-8", True),
        ("anthropic", "claude-sonnet-5-6", True),
        ("bedrock", "us.anthropic.claude-opus-5-6", True),
        ("anthropic", "claude-haiku-4-5-20251001", False),
        ("bedrock", "amazon.nova-pro", False),
        ("gemini", "gemini-3.8-flash", False),
    ],
)
def test_a_later_system_message_stays_in_place_where_the_model_takes_it(fake, provider, name, stays):
    messages = [{"role": "system", "content": "First."}, *HELLO, {"role": "developer", "content": "Later."}]
    agent.post(Request(Model(provider, name), messages), fake.env)
    (conversation,) = fake.conversations
    assert "Later." in conversation.system and not fake.refusals
    assert (conversation.entries[-1].text == "Later.") == stays


@pytest.mark.parametrize("reason", [each.value for each in genai.types.FinishReason])
def test_every_finish_reason_of_geminis_sdk_is_understood(reason):
    reply = gemini_reply("ok", finishReason=reason)
    if reason in ("PUP_LIMITED_DISABLED", "MISSING_THOUGHT_SIGNATURE"):
        with pytest.raises(Fault, match=reason):
            gemini.read(reply)
    else:
        assert (gemini.read(reply).defect is None) == (reason in ("STOP", "FINISH_REASON_UNSPECIFIED"))


@pytest.mark.parametrize(
    ("provider", "name", "advice"),
    [
        ("openai", "gpt-5.4-pro", "use the pinned form, gpt-5.4-pro-2026-03-05;"),
        ("openrouter", "openai/gpt-5.5", "use the pinned form, openai/gpt-5.5-20260423;"),
        ("openrouter", "openai/gpt-5-mini", "such as openai/gpt-6-luna (this one is retired);"),
        ("openai", "o3", "such as gpt-6-luna (this one is retired);"),
        ("openai", "gpt-4o", "such as gpt-6-luna (this one is gpt-4o-2024-08-06, whose shutdown date is"),
        ("anthropic", "claude-sonnet-4-5", "such as claude-sonnet-5-6 (this one is retired);"),
        ("gemini", "gemini-flash-latest", "such as gemini-3.8-flash;"),
        ("ollama", "gpt-oss:latest", "with its date, size or tag;"),
        ("ollama", "llama3.2", "with its date, size or tag;"),
        ("deepseek", "deepseek-chat", "with its date, size or tag;"),
        ("vertex", "claude-haiku-4-5", "use the pinned form, claude-haiku-4-5@20251001;"),
        ("openai", "o3-deep-research", "use the pinned form, o3-deep-research-2025-06-26;"),
        ("azure", "gpt-bot-latest", "name a deployment"),
    ],
)
def test_advice_on_an_alias_fits_its_provider(provider, name, advice):
    assert advice in pinning.how_to_pin(Model(provider, name))
    allowed = Model(provider, name, allow_alias=True)
    assert pinning.how_to_pin(allowed) is None and pinning.is_alias(allowed)


@pytest.mark.parametrize(
    ("provider", "name"),
    [("ollama", "support-bot"), ("ollama", "llama3.2:3b"), ("azure", "gpt-4o"), ("openai", "gpt-6-luna")],
)
def test_a_name_that_may_well_be_pinned_passes(provider, name):
    assert pinning.how_to_pin(Model(provider, name)) is None


def test_no_advice_names_a_model_that_openais_sdk_lists_for_shutdown():
    deprecated = Path(chat_model.__file__).read_text().partition("Deprecated values:")[2]
    ending = set(re.findall(r'"([^"\s]+)"', deprecated))
    remedies = filter(
        None, (pinning.how_to_pin(Model("openai", name)) for name in get_args(chat_model.ChatModel))
    )
    advised = {re.search(r"(?:pinned form,|such as) ([^\s;]+)", remedy)[1] for remedy in remedies}
    assert len(advised) > 3 and len(ending) > 20
    assert advised & ending == set()
