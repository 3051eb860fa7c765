"""TLS settings for a Dask scheduler, with which a lost connection leaves the others intact.

After a write to a closed peer, CPython 3.14 leaves the error in OpenSSL's per-thread queue. Every
other TLS socket of that thread then raises `BrokenPipeError` when it has no data to read.
"""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Callable
from typing import Any

from distributed.security import Security


def _clear_errors_on_failure(method: Callable[..., Any]) -> Callable[..., Any]:
    def call_method(socket: ssl.SSLSocket, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(socket, *arguments, **keywords)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                # `ssl` has no ERR_clear_error, but calls it when it rejects a cipher list.
                with contextlib.suppress(ssl.SSLError):
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("invalid")
            raise

    return call_method


class ErrorClearingSocket(ssl.SSLSocket):
    do_handshake = _clear_errors_on_failure(ssl.SSLSocket.do_handshake)
    read = _clear_errors_on_failure(ssl.SSLSocket.read)
    send = _clear_errors_on_failure(ssl.SSLSocket.send)


class ErrorClearingSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _set_socket_class(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _set_socket_class(super().get_listen_args(role))


def _set_socket_class(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = ErrorClearingSocket
    return arguments
