"""The way to a server: redirects, proxies, private authorities, and what is put on the wire."""

import asyncio
import gzip
import ssl
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from prompttest.core import limits
from prompttest.models.faults import Fault
from prompttest.models.http import HttpClient
from prompttest.models.settings import Settings
from tests.support.model import completion
from tests.support.project import cases
from tests.support.providers import Recorder, runs_kept
from tests.support.server import Reply

AUTHORITY_VARIABLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]
LOGIN = f"Basic {b64encode(b'ann:p@ss').decode()}"


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for loopback, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.fixture
def secure(project, certificate):
    """The project's model, behind TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with Recorder(context) as server:
        project.env["OPENAI_BASE_URL"] = server.url
        project.change_prompt(cases("a"), pass_rule={"runs": 1})
        yield server


def send(*calls):
    async def send_all():
        http = HttpClient(Settings({}))
        try:
            return [await http.send(*call) for call in calls]
        finally:
            await http.close()

    return asyncio.run(send_all())


@pytest.mark.parametrize("status", [302, 307])
def test_no_redirect_is_followed(project, model, status):
    project.change_prompt(cases("a"))
    with Recorder() as elsewhere:
        model.script = lambda asked: Reply(status, b"", {"Location": f"{elsewhere.url}/v1/chat/completions"})
        ran = project.run("--concurrency", 1)
    assert (ran.code, len(model.calls), elsewhere.received) == (3, 1, [])
    assert "the address redirects" in ran.findings[0]


@pytest.mark.parametrize(("exempt", "through_proxy", "direct"), [("", 10, 0), ("127.0.0.1", 0, 10)])
def test_proxy_variables_are_honoured(project, model, exempt, through_proxy, direct):
    project.change_prompt(cases("a"))
    with Recorder() as proxy:
        project.env |= {"HTTP_PROXY": proxy.url, "NO_PROXY": exempt}
        ran = project.run()
    assert [each.path for each in proxy.received] == [f"{model.url}/v1/chat/completions"] * through_proxy
    assert (runs_kept(ran), len(model.calls)) == (10, direct)


def test_a_proxy_that_wants_a_login_says_so_and_gets_one(project):
    def script(received):
        return completion("ok") if received.headers.get("proxy-authorization") == LOGIN else Reply(407, b"")

    project.change_prompt(cases("a"))
    with Recorder() as proxy:
        proxy.script = script
        project.env["HTTP_PROXY"] = proxy.url
        assert "wants a valid login" in project.run().findings[0]
        project.env["HTTP_PROXY"] = proxy.url.replace("http://", "ann:p%40ss@")
        assert runs_kept(project.run()) == 10


def test_a_tunnel_needs_the_proxys_login_and_is_not_shown_the_key(project, secure, certificate):
    with Recorder() as proxy:
        proxy.script = lambda received: Reply(407, b"")
        project.env |= {"HTTPS_PROXY": proxy.url.replace("//", "//ann:p%40ss@")}
        ran = project.run("--concurrency", 1)
    (asked,) = proxy.received
    assert (asked.method, asked.headers["proxy-authorization"]) == ("CONNECT", LOGIN)
    assert "authorization" not in asked.headers
    assert "wants a valid login" in ran.findings[0] and "p%40ss" not in ran.output


@pytest.mark.parametrize("variable", AUTHORITY_VARIABLES)
def test_a_private_authority_is_trusted(project, secure, certificate, variable):
    project.env[variable] = str(certificate)
    assert runs_kept(project.run()) == 2


def test_an_unknown_authority_is_not_trusted_and_the_remedy_is_named(project, secure, no_waiting):
    ran = project.run()
    assert (ran.code, secure.received) == (3, [])
    assert "SSL_CERT_FILE" in ran.findings[0]


@pytest.mark.parametrize(
    ("variable", "path"),
    [("REQUESTS_CA_BUNDLE", "absent.pem"), ("SSL_CERT_FILE", "absent.pem"), ("SSL_CERT_FILE", "prompt.md")],
)
def test_an_unusable_certificate_file_is_a_mistake_in_the_settings(project, secure, variable, path):
    project.env[variable] = path
    ran = project.run()
    assert (ran.code, variable in ran.output) == (2, True)


def test_a_request_goes_out_as_it_was_given_and_no_cookie_is_kept():
    path = "/model/a%3A0%2Fb/../converse?key=x%2By&alt=sse"
    with Recorder() as server:
        headers = {"Content-Encoding": "gzip", "Set-Cookie": "a=b"}
        server.script = lambda received: Reply(404, gzip.compress(b"gone"), headers)
        replies = send(*[("POST", server.url + path, {"X-Own": "1"}, b"{}")] * 2)
    assert [(reply.status, reply.text) for reply in replies] == [(404, "gone")] * 2
    assert server.received[1].path == path
    assert set(server.received[1].headers) == {"host", "x-own", "content-length", "accept-encoding"}


def test_a_login_in_the_address_is_sent_in_the_place_of_the_key():
    with Recorder() as server:
        send(("POST", server.url.replace("//", "//ann:p%40ss@"), {"authorization": "Bearer none"}, b""))
    assert server.received[0].headers["authorization"] == LOGIN


def test_a_reply_is_limited_by_its_size_once_decompressed():
    with Recorder() as server, pytest.raises(Fault) as raised:
        packed = gzip.compress(bytes(limits.REPLY_BYTES + 1))
        server.script = lambda received: Reply(200, packed, {"Content-Encoding": "gzip"})
        send(("GET", server.url, {}, b""))
    assert "the reply is over" in raised.value.reason
