"""A server for one page. It listens on loopback only, and never reads a file for a request."""

import json
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from nunn.errors import FileError, NunnError
from nunn.settings import whole_number

MAX_REQUEST_BYTES = 1 << 20
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # a tunnel may change the port

Routes = Mapping[tuple[str, str], Callable[[bytes], object]]
"""By method and path, a function of the request's body. It returns HTML text, data for JSON, or
an iterator of such data."""


class _Handler(BaseHTTPRequestHandler):
    server: "PageServer"
    timeout = 10

    def _answer(self) -> None:
        # Another site can point its own name at 127.0.0.1, or post here from its page.
        host = self.headers.get("Host", "")
        length = self.headers.get("Content-Length", "0")
        if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin") not in (
            None,
            f"http://{host}",
        ):
            return self.send_error(HTTPStatus.FORBIDDEN)
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_REQUEST_BYTES:
            return self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        path, _, _ = self.path.partition("?")
        if (route := self.server.routes.get((self.command, path))) is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            result = route(self.rfile.read(int(length)))
        except NunnError as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        if isinstance(result, Iterator):
            return self._stream(result)
        is_page = isinstance(result, str)
        content = (str(result) if is_page else json.dumps(result)).encode(errors="replace")
        self._start("text/html" if is_page else "application/json", len(content))
        self.wfile.write(content)

    def _stream(self, messages: Iterator[object]) -> None:
        """As server-sent events."""
        self._start("text/event-stream")
        for message in messages:
            self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())

    def _start(self, kind: str, length: int | None = None) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()

    do_GET = do_POST = _answer  # noqa: N815 (http.server's names)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class PageServer(ThreadingHTTPServer):
    """Serves from a background thread until `close`. Port 0 is any free one."""

    allow_reuse_address = sys.platform != "win32"  # where it would share a port that is in use

    def __init__(self, routes: Routes, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", whole_number("port", port, 0, 65_535)), _Handler)
        except OSError as error:
            raise FileError(
                f"cannot listen on port {port}: {error.strerror}. Choose another"
            ) from None
        self.routes, self.url = routes, f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def server_bind(self) -> None:
        """Without HTTPServer's reverse DNS look-up, which can take half a minute."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a page that closes is no error
            super().handle_error(request, client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
