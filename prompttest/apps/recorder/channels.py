"""The recorder of a session, and the port that it gives each of the application's processes."""

import asyncio
import socket
from functools import cache
from pathlib import Path
from secrets import token_hex
from tempfile import mkdtemp

from prompttest.apps.recorder.addresses import Addresses, read_env_files
from prompttest.apps.recorder.authority import Authority
from prompttest.apps.recorder.forwarding import ForwardingTransport
from prompttest.apps.recorder.proxy import Connection, Incoming, Proxy, Reader, refusal
from prompttest.apps.recorder.recording import Recording
from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.models.calls import Missing, Side
from prompttest.models.client import Client
from prompttest.models.settings import Settings
from prompttest.suite.application import Rewrite


class Recorder:
    def __init__(self, settings: Settings, secrets: Secrets, client: Client, scratch: Path) -> None:
        """The recorder keeps the files of trusted certificates under `scratch`, which the caller removes."""
        self.secrets, self.client = secrets, client
        self.token = token_hex(16)
        secrets.add([self.token])
        self.transport_to = cache(lambda origin: ForwardingTransport(origin, client, settings))
        self._env = settings.env
        self.authority = Authority(Path(mkdtemp(prefix="recorder-", dir=scratch)))
        self._trust = self.authority.variables(settings.env)
        self.channels: set[Channel] = set()
        # One for each open connection.
        self.tasks: set[asyncio.Task[None]] = set()

    async def open_channel(self, root: Path, folder: Path) -> "Channel":
        """Opens a port for a process that starts in `folder`, in the copy at `root`."""
        env_files = read_env_files(root, root / folder)
        for values in env_files:
            self.secrets.add(keys_in_environment(values))
        channel = Channel(self, Addresses(self._env, env_files))
        channel.variables |= self._trust
        await channel.listen()
        return channel

    async def close(self) -> None:
        for channel in list(self.channels):
            channel.close()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)


class Channel:
    """One worker's way in. A worker does one run at a time, so a call's port names its run."""

    def __init__(self, recorder: Recorder, addresses: Addresses) -> None:
        self._recorder = recorder
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        # What to add to the process's environment.
        self.variables = addresses.variables(self.port, recorder.token)
        http = recorder.client.http
        self._proxy = Proxy(
            recorder.token,
            addresses,
            recorder.authority,
            self._handle,
            self._note_distrust,
            http.proxy_for,
            lambda: http.tls,
        )
        self._recording: Recording | None = None

    async def listen(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(self._protocol, sock=self._socket)
        self._recorder.channels.add(self)

    def record(
        self,
        scope: str,
        side: Side,
        read_cache: bool = True,
        keeps_prompts: bool = False,
        at_model_speed: bool = False,
        rewrite: Rewrite = (),
        is_timed: bool = False,
    ) -> Recording:
        """Starts the recording that this channel's calls belong to from now on."""
        recorder = self._recorder
        self._recording = Recording(
            recorder.client,
            recorder.secrets,
            recorder.transport_to,
            scope,
            side,
            read_cache,
            keeps_prompts,
            at_model_speed,
            rewrite,
            is_timed,
        )
        return self._recording

    def close(self) -> None:
        """Takes no more connections. A call under way goes on, since the other version may share it."""
        self._recording = None
        self._server.close()
        self._recorder.channels.discard(self)

    def _protocol(self) -> asyncio.StreamReaderProtocol:
        reader = Reader()

        def serve(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(Connection(self._proxy, reader, writer).serve())
            self._recorder.tasks.add(task)
            task.add_done_callback(self._recorder.tasks.discard)

        return asyncio.StreamReaderProtocol(reader, serve)

    async def _handle(self, incoming: Incoming, connection: Connection) -> None:
        if self._recording is None:
            await connection.send(refusal("no run is under way"))
        else:
            await self._recording.handle(incoming, connection)

    def _note_distrust(self, host: str) -> None:
        reason = (
            f"the application does not trust the recorder's certificate for {host}; "
            "let its client read SSL_CERT_FILE, or set record: false"
        )
        if self._recording:
            self._recording.fail(Missing(reason, permanent=True))
