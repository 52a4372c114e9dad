"""A recorder without the gate around it, and stand-ins for the vendors' hosts."""

import asyncio
import json
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import requests

from prompttest.apps.recorder import Recorder
from prompttest.apps.recorder.authority import Authority
from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.models.client import Client
from prompttest.models.settings import Settings
from tests.support.model import KEY


def chat(question="a", system="Help.", **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "gpt-6-luna", "messages": messages, **more}


class Bench:
    """One session's recorder with one channel. The test plays the application, so the loop has a thread."""

    def __init__(self, folder, env):
        self.folder, self._env = folder, env
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._wait(self._open())
        self.record()
        return self

    def __exit__(self, *error):
        self._wait(self.recorder.close())
        self._wait(self._client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _open(self):
        settings, secrets = Settings(self._env, cache_dir=self.folder / "cache"), Secrets()
        self._client = Client(settings, secrets)
        self.recorder = Recorder(settings, secrets, self._client, self.folder)
        self.channel = await self.recorder.open_channel(self.folder, self.folder)
        # What the application's process would have.
        self.env = {**self._env, **self.channel.variables}

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def record(self, scope="a #0", side="candidate", **options):
        async def start():
            return self.channel.record(scope, side, keeps_prompts=True, **options)

        self.recording = self._wait(start())
        return self.recording

    def finish(self, text="ok"):
        """Ends a turn in which the application said this."""
        self._wait(self.recording.finish())
        return self.recording.take_reply(Answer(text))

    def usage(self):
        return self._client.usage()

    def wait_until_missing(self):
        self._wait(asyncio.wait([self.recording.missing]))

    def post(self, body, path="/chat/completions", variable="OPENAI_BASE_URL", key=KEY, timeout=60):
        """Posts to the address in a variable, as a client does that ignores proxies."""
        with self.session(proxied=False) as session:
            headers = {"Authorization": f"Bearer {key}".strip()}
            return session.post(self.env[variable] + path, json.dumps(body), headers=headers, timeout=timeout)

    def session(self, proxied=True):
        session = requests.Session()
        session.trust_env, session.verify = False, self.env["REQUESTS_CA_BUNDLE"]
        if proxied:
            session.proxies = {"http": self.env["HTTP_PROXY"], "https": self.env["HTTPS_PROXY"]}
        return session


class VendorHosts(socketserver.ThreadingTCPServer):
    """Serves a fake under any host's name, over TLS, with a private authority.

    At port 443 it is those hosts. At any other it is a company's proxy, which never connects anywhere.
    """

    daemon_threads, allow_reuse_address, request_queue_size = True, True, 1024

    def __init__(self, fake, folder, port=0):
        super().__init__(("127.0.0.1", port), None)
        (folder / "vendors").mkdir()
        self._fake, self._authority, self._lock = fake, Authority(folder / "vendors"), threading.Lock()
        # It holds this authority alone.
        self.authority_file = self._authority.variables({})["NODE_EXTRA_CA_CERTS"]
        self.env = dict.fromkeys(
            ("SSL_CERT_FILE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), self.authority_file
        )
        if port != 443:
            self.env["HTTPS_PROXY"] = f"http://me:my%20word@127.0.0.1:{self.server_address[1]}"
        # The head of each request for a tunnel.
        self.tunnels = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, address):
        with suppress(OSError):
            if "HTTPS_PROXY" in self.env:
                self.tunnels.append(connection.recv(65_536).decode())
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.sni_callback = self._pass_for
            with context.wrap_socket(connection, server_side=True) as secure:
                self._fake._server.finish_request(secure, address)

    def _pass_for(self, connection, host, context):
        with self._lock:
            connection.context = self._authority.context_for(host)


def as_the_vendor_sees_it(received):
    """Leaves out what describes the connection, and what differs from call to call."""
    varying = ("connection", "accept-encoding", "x-amz-date", "amz-sdk-invocation-id")
    headers = {name: value for name, value in received.headers.items() if name not in varying}
    headers["authorization"] = headers.get("authorization", "").partition("Signature=")[0]
    # botocore lists its features there, in no fixed order.
    headers["user-agent"] = sorted(headers.get("user-agent", ""))
    return received.path, headers, received.body


def keep_to_loopback(monkeypatch):
    """A mistake in a test that names a vendor's host must not reach that host."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host in ("127.0.0.1", "localhost"), f"{host} was looked up"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
