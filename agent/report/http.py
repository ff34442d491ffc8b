"""`--listen`: /healthz and /metrics, served from threads so that they answer while the event loop is stuck."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from agent.model.addresses import split_address
from agent.model.errors import ConfigError
from agent.model.text import printable, redact
from agent.report.metrics import Metrics

Health = Callable[[], str | None]  # None, or why the agent is not well

_MAX_CLIENTS = 64  # so that idle connections cannot use up the descriptors that loads need


@contextmanager
def serve(listen: str, metrics: Metrics, health: Health) -> Iterator[None]:
    stop, stopped = socket.socketpair()
    with stop, stopped, _bind(listen) as listener:
        thread = threading.Thread(target=_Server(metrics, health).accept, args=(listener, stopped), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.send(b".")
            thread.join()


def _bind(listen: str) -> socket.socket:
    try:
        host, port = split_address(listen)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except ValueError as error:
        raise ConfigError(f"--listen: {error}.") from None
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f"--listen: cannot listen on {listen}: {reason}. Choose a free port and an address of this machine."
        ) from None


class _Server:
    """Unlike socketserver, it sleeps until a client comes and stops at once."""

    def __init__(self, metrics: Metrics, health: Health) -> None:
        self.metrics, self.health = metrics, health
        self._clients: dict[socket.socket, None] = {}  # the oldest first

    def accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        listener.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                with suppress(OSError):
                    client, address = listener.accept()
                    self._clients[client] = None
                    threading.Thread(target=self._answer, args=(client, address), daemon=True).start()
                    for oldest in list(self._clients)[:-_MAX_CLIENTS]:
                        oldest.shutdown(socket.SHUT_RDWR)

    def _answer(self, client: socket.socket, address: Any) -> None:
        try:
            with client, suppress(OSError):
                _Handler(client, address, self)  # type: ignore[arg-type]
        finally:
            del self._clients[client]


class _Handler(BaseHTTPRequestHandler):
    server: _Server  # type: ignore[assignment]
    timeout = 10

    def do_GET(self) -> None:
        path, kind = self.path.partition("?")[0], "text/plain; charset=utf-8"
        if path == "/metrics":
            status, body, kind = HTTPStatus.OK, self.server.metrics.render(), "text/plain; version=0.0.4; charset=utf-8"
        elif path != "/healthz":
            status, body = HTTPStatus.NOT_FOUND, b"Ask for /healthz or /metrics.\n"
        elif reason := self.server.health():
            status, body = HTTPStatus.SERVICE_UNAVAILABLE, f"{printable(redact(reason))}\n".encode()
        else:
            status, body = HTTPStatus.OK, b"ok\n"
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Says nothing: standard error may be the console."""
