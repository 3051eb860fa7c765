"""A loopback HTTP server that serves files, imitates the Hugging Face Hub, and injects faults."""

import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

HUB_COMMIT = "c0" * 20


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    range_header: str | None
    authorization: str | None


@dataclass
class LoopbackServer:
    url: str = ""
    files: dict = field(default_factory=dict)
    redirects: dict = field(default_factory=dict)
    etags: dict = field(default_factory=dict)
    supports_ranges: bool = True
    faults: list = field(default_factory=list)
    """One per content response, in order: ("truncate" | "stall", bytes) or ("status", code)."""
    requests: list = field(default_factory=list)
    sent_byte_count: int = 0
    stalled: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    """Set to let stalled responses continue."""

    def add_file(self, path, content):
        """Serve `content` (bytes or an mmap) at `path`, and return its URL."""
        self.files[path] = content
        self.etags[path] = hashlib.sha256(content).hexdigest()
        return self.url + path


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        state, path = self.server.state, unquote(self.path)
        range_header = self.headers["Range"]
        state.requests.append(
            Request(self.command, path, range_header, self.headers["Authorization"])
        )
        if path in state.redirects and self.command == "GET":
            return self.send_headers(302, {"Location": state.redirects[path], "Content-Length": 0})
        if path not in state.files:
            return self.send_error(404)
        is_probe = self.command == "HEAD" or range_header == "bytes=0-0"
        fault, value = state.faults.pop(0) if state.faults and not is_probe else (None, None)
        if fault == "status":
            return self.send_error(value)

        body, status = memoryview(state.files[path]), 200
        revision = re.search(r"/resolve/([0-9a-f]{40})/", path)
        headers = {
            "ETag": f'"{state.etags[path]}"',
            "X-Repo-Commit": revision[1] if revision else HUB_COMMIT,
        }
        if range_header and state.supports_ranges:
            first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", range_header).groups()
            start, end = int(first), int(last) + 1 if last else len(body)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
            body, status = body[start:end], 206
        self.send_headers(status, headers | {"Content-Length": len(body)})
        if self.command == "GET":
            with suppress(ConnectionError):
                self.send_body(body[:value], is_probe)
                if fault == "stall":
                    state.stalled.set()
                    state.released.wait()
                    self.send_body(body[value:], is_probe)
        return None

    do_HEAD = do_GET

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_body(self, body, is_probe):
        self.server.state.sent_byte_count += 0 if is_probe else len(body)
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def start_server():
    """Yield a running `LoopbackServer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as http_server:
        state = http_server.state = LoopbackServer(f"http://127.0.0.1:{http_server.server_port}")
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            state.released.set()
            http_server.shutdown()
