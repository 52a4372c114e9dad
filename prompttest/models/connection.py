"""One HTTP connection that is kept open between calls, and that another thread can cut."""

import socket
from contextlib import suppress
from typing import Any

import requests

# Gateways drop a connection that is silent for minutes, as it is while a model thinks.
KEEP_ALIVE_SECONDS = 60


class Connection(requests.adapters.HTTPAdapter):
    """Used without a session, it follows no redirect, so a key never travels to a second address."""

    def __init__(self) -> None:
        super().__init__(pool_connections=1, pool_maxsize=1)
        self._pool: Any = None
        self._connecting: Any = None
        self._socket: Any = None
        self.is_cut = False

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        flags = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
        if hasattr(socket, "TCP_KEEPIDLE"):
            flags.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEP_ALIVE_SECONDS))
        super().init_poolmanager(*arguments, **options, socket_options=flags)

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        """Finds the pool only once, since the address never changes."""
        if self._pool is None:
            self._pool = super().get_connection_with_tls_context(*arguments, **options)
            self._pool.ConnectionCls = self._reporting(self._pool.ConnectionCls)
        return self._pool

    def _reporting(self, connection_class: Any) -> Any:
        """A subclass that tells us its socket, which the library does not show before the headers are in."""
        owner = self

        class Reporting(connection_class):  # type: ignore[misc]
            def connect(self) -> None:
                owner._connecting, owner._socket = self, None
                super().connect()
                owner._socket = self.sock
                if owner.is_cut:
                    raise TimeoutError

        return Reporting

    def cut(self) -> None:
        """Makes the call that is under way fail at once. The connection cannot be used again."""
        self.is_cut = True
        current = self._socket or getattr(self._connecting, "sock", None)
        if current is None:
            return
        # By its number, to get beneath TLS, which the other thread is using.
        with suppress(OSError, ValueError), socket.socket(fileno=socket.dup(current.fileno())) as raw:
            raw.shutdown(socket.SHUT_RDWR)
