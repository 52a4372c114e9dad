"""The recorder as a proxy: real SDKs at their default addresses, other hosts, the token and the authority."""

import base64
import os
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path
from unittest import mock

import pytest
import requests

from prompttest.apps.recorder.addresses import Addresses
from prompttest.models.calls import MissingAnswerError
from tests.apps.recorder_bench import Bench, VendorHosts, as_the_vendor_sees_it, chat, keep_to_loopback
from tests.support.model import KEY, FakeModel
from tests.support.providers_fake import AWS_ENV, FakeProviders, Turn
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_waiting")
OPENAI = "https://api.openai.com/v1/chat/completions"
# The tests clear the environment, and PATH with it.
git, node = shutil.which("git"), shutil.which("node")
KEYS = {**AWS_ENV, "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "GEMINI_API_KEY": KEY}


@pytest.fixture
def fake():
    with FakeProviders() as server:
        yield server


@pytest.fixture
def vendors(fake, tmp_path, monkeypatch):
    keep_to_loopback(monkeypatch)
    with VendorHosts(fake, tmp_path) as hosts, mock.patch.dict(os.environ, clear=True):
        os.environ.update(KEYS, **hosts.env, HOME=str(tmp_path))
        yield hosts


@pytest.fixture
def bench(vendors, tmp_path):
    with Bench(tmp_path, dict(os.environ)) as opened:
        yield opened


def openai_sdk():
    import openai

    client = openai.OpenAI()
    return lambda: "".join(
        part.choices[0].delta.content or ""
        for part in client.chat.completions.create(**chat(), stream=True)
        if part.choices
    )


def anthropic_sdk():
    import anthropic

    client, messages = anthropic.Anthropic(), chat()["messages"][1:]
    options = {"model": "claude-haiku-5-5", "max_tokens": 9, "system": "Help.", "messages": messages}
    return lambda: client.messages.create(**options).content[-1].text


def google_sdk():
    from google import genai

    client, config = genai.Client(), {"system_instruction": "Help."}
    return lambda: client.models.generate_content(model="gemini-3.8-flash", contents="a", config=config).text


def botocore_sdk():
    import botocore.session

    client = botocore.session.Session().create_client("bedrock-runtime", "eu-west-1")
    options = {"system": [{"text": "Help."}], "messages": [{"role": "user", "content": [{"text": "a"}]}]}

    def ask():
        reply = client.converse(modelId="us.amazon.nova-lite-v1:0", **options)
        return reply["output"]["message"]["content"][-1]["text"]

    return ask


@pytest.mark.parametrize("sdk", [openai_sdk, anthropic_sdk, google_sdk, botocore_sdk])
def test_an_sdk_sends_the_same_to_its_default_address_and_is_recorded(bench, fake, sdk):
    assert sdk()() == "ok"
    with mock.patch.dict(os.environ, bench.env):
        ask = sdk()
    assert [ask(), ask()] == ["ok", "ok"]
    alone, *recorded = (as_the_vendor_sees_it(each.received) for each in fake.conversations)
    assert recorded == [alone, alone]
    assert "[system]\nHelp.\n[user]\na" in bench.recording.trace().prompts[0]
    assert len(bench.finish().steps) == 2
    assert len(bench.recorder.tasks) <= 1, "the connection was not kept"


def test_a_tool_loop_on_converse(bench, fake):
    fake.script = lambda asked: "ok" if asked.results else Turn(calls=[("track", {"id": 1})])
    url = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/amazon.nova/converse"
    tool = {"toolSpec": {"name": "track", "inputSchema": {"json": {"type": "object"}}}}
    body = {"messages": [{"role": "user", "content": [{"text": "a"}]}], "toolConfig": {"tools": [tool]}}
    with bench.session() as session:
        turn = session.post(url, json=body).json()["output"]["message"]
        result = {"toolUseId": turn["content"][-1]["toolUse"]["toolUseId"], "content": [{"json": {"at": 2}}]}
        body["messages"] += [turn, {"role": "user", "content": [{"toolResult": result}]}]
        session.post(url, json=body)
    assert bench.finish().messages[1]["content"] == '{"at": 2}'
    assert "[tool] track" in bench.recording.trace().prompts[0]


def test_another_host_passes_unread_through_the_users_own_proxy(bench, vendors, fake):
    with bench.session() as session:
        # The recorder's authority is not trusted here, so the tunnel ends at the host itself.
        reply = session.post(
            "https://shop.example/v1/chat/completions", json=chat(), verify=vendors.authority_file
        )
    (tunnel,) = vendors.tunnels
    assert (
        tunnel.startswith("CONNECT shop.example:443 ") and base64.b64encode(b"me:my word").decode() in tunnel
    )
    assert (reply.status_code, bench.recording.trace().recorded_calls) == (200, 0)


def test_the_users_own_certificates_are_still_trusted(bench):
    with bench.session() as session:
        url = "https://shop.example/v1/chat/completions"
        for variable in ("SSL_CERT_FILE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            assert session.post(url, json=chat(), verify=bench.env[variable]).ok


def test_git_gets_through_although_it_logs_in_only_when_asked(bench, fake):
    paths = []
    fake.respond = lambda received: paths.append(received.path) or Reply(404, {})
    env = {**bench.env, "GIT_SSL_CAINFO": bench.env["SSL_CERT_FILE"], "no_proxy": "", "NO_PROXY": ""}
    subprocess.run([git, "ls-remote", "https://localhost/shop.git"], env=env, check=False)
    assert paths == ["/shop.git/info/refs?service=git-upload-pack"]


def test_hanging_up_is_seen_inside_a_tunnel(bench, fake):
    fake.script = lambda asked: time.sleep(0.8) or "ok"
    with bench.session() as session, pytest.raises(requests.ReadTimeout):
        session.post(OPENAI, json=chat(), timeout=(60, 0.3))
    bench.finish()
    assert "stopped waiting" in bench.recording.gave_up


def test_anthropics_tool_runner_starts_again_when_its_thread_is_gone(bench, fake):
    import anthropic

    @anthropic.beta_tool
    def track() -> str:
        """Finds an order."""
        return "shipped"

    def respond(received):
        threads.append(received.body["thread"]["type"])
        if threads[-1] == "create":
            reply = answer_call(received)
            reply.body.update(id=f"msg_{len(threads)}", role="assistant", type="message")
            return reply
        error = {"type": "not_found_error", "message": "gone", "details": {"error_code": "thread_not_found"}}
        return Reply(404, {"type": "error", "error": error})

    threads, answer_call, fake.respond = [], fake.respond, respond
    fake.script = lambda asked: "ok" if asked.results else Turn(calls=[("track", {})])
    with mock.patch.dict(os.environ, bench.env):
        client = anthropic.Anthropic()
    options = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": chat()["messages"][1:]}
    assert client.beta.messages.tool_runner(**options, tools=[track]).until_done().content[-1].text == "ok"
    assert (threads, bool(bench.finish().cost_usd)) == (["create", "continue", "create"], True)
    assert {prompt.split("\n")[0] for prompt in bench.recording.trace().prompts} == {
        "[model] claude-haiku-5-5"
    }


def test_plain_http_to_other_hosts_goes_to_each_host_without_the_token(bench):
    with FakeModel() as first, FakeModel() as second, bench.session() as session:
        for model in (first, second, first):
            assert session.post(f"{model.url}/v1/chat/completions", json=chat()).ok
    assert (len(first.calls), len(second.calls), bench.recording.trace().recorded_calls) == (2, 1, 0)
    assert "proxy-authorization" not in first.calls[0].headers


def test_telemetry_may_fail(bench, fake):
    fake.respond = lambda received: Reply(503, {})
    with bench.session() as session:
        assert session.post("https://api.openai.com/v1/traces/ingest", json={}).status_code == 503
    assert bench.finish().answer.text == "ok"


def test_nothing_is_served_without_the_token(tmp_path, model):
    with Bench(tmp_path, model.env) as bench, bench.session() as session:
        session.proxies = dict.fromkeys(
            ("http", "https"), f"http://prompttest:wrong@127.0.0.1:{bench.channel.port}"
        )
        assert session.post(f"{model.url}/v1/chat/completions", json=chat()).status_code == 407
        with pytest.raises(requests.exceptions.ProxyError, match="407"):
            session.get(model.url.replace("http:", "https:"))
        bench.env["OPENAI_BASE_URL"] = bench.env["OPENAI_BASE_URL"].replace(bench.recorder.token, "wrong")
        assert (bench.post(chat()).status_code, model.calls) == (404, [])


def test_a_client_that_keeps_to_its_own_certificates_is_told_what_to_do(bench, vendors):
    with bench.session() as session, pytest.raises(requests.exceptions.SSLError):
        session.post(OPENAI, json=chat(), verify=vendors.authority_file)
    bench.wait_until_missing()
    with pytest.raises(MissingAnswerError, match=r"api\.openai\.com.*SSL_CERT_FILE.*record: false"):
        bench.finish()


def test_the_certificate_passes_a_strict_client_and_no_key_is_on_the_disk(bench):
    context = ssl.create_default_context(cafile=bench.env["SSL_CERT_FILE"])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    login = base64.b64encode(f"prompttest:{bench.recorder.token}".encode()).decode()
    with socket.create_connection(("127.0.0.1", bench.channel.port)) as plain:
        head = f"CONNECT api.openai.com:443 HTTP/1.0\r\nProxy-Authorization: Basic {login}\r\n\r\n"
        plain.sendall(head.encode())
        assert plain.recv(100).startswith(b"HTTP/1.1 200")
        context.wrap_socket(plain, server_hostname="api.openai.com").close()
    files = list(Path(bench.env["SSL_CERT_FILE"]).parent.iterdir())
    assert files and not any(b"PRIVATE KEY" in file.read_bytes() for file in files)


def test_an_address_in_a_dotenv_file_is_recorded_only_if_the_application_goes_there(tmp_path, model):
    (tmp_path / ".env").write_text(f"export OPENAI_BASE_URL='{model.url}/v1'\n")
    with Bench(tmp_path, {"NO_PROXY": "*"}) as bench, bench.session() as session:
        assert ("OPENAI_BASE_URL" in bench.env, bench.env["NO_PROXY"]) == (False, "localhost")
        assert session.post(f"{model.url}/v1/chat/completions", json=chat()).ok
        assert bench.recording.trace().recorded_calls == 1


@pytest.mark.parametrize(
    ("address", "is_redirected"),
    [
        ("http://gateway.example:80/v1", True),
        ("https://API.openai.com/v1", False),
        ("https://shop.openai.azure.com", True),
        ("https://gateway.example/v1?team=a", False),
        ("https://me:word@gateway.example/v1", False),
    ],
)
def test_a_variable_is_redirected_only_where_that_cannot_change_the_request(address, is_redirected):
    assert (
        "OPENAI_BASE_URL" in Addresses({"OPENAI_BASE_URL": address}, []).variables(1, "t")
    ) == is_redirected


@pytest.mark.parametrize("host", ["api.openai.com.shop.example", "notapi.openai.com", "s3.amazonaws.com"])
def test_a_host_that_only_looks_like_a_vendors_is_not_read(host):
    assert Addresses({}, []).upstream_at(f"https://{host}") is None


NODE = """
const url = "https://localhost/v1/chat/completions";
const body = JSON.stringify({ model: "gpt-6-luna", messages: [{ role: "user", content: "a" }] });
const show = (reply) => reply.pipe(process.stdout);
fetch(url, { method: "POST", body })
  .then(() => fetch(new Request(url, { method: "POST", body })))
  .then(() => require("https").request(url, { method: "POST" }, show).end(body));
"""


@pytest.mark.skipif(not node, reason="needs node")
def test_node_is_recorded_although_it_ignores_proxies(vendors, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_BASE_URL=https://localhost/v1\n")
    with Bench(tmp_path, dict(os.environ)) as bench:
        done = subprocess.run([node, "-e", NODE], env=bench.env, capture_output=True, text=True, timeout=60)
        assert ('"ok"' in done.stdout, done.stderr, len(bench.finish().steps)) == (True, "", 3)
