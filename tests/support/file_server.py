"""A web server on loopback that serves what a test gives it, and misbehaves on request."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit


class FileServer(ThreadingHTTPServer):
    """`requests` holds the target and headers of each request."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = {}, []
        self.go_on = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_on.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client hung up

    def put(self, path, body=b"", *, status=200, headers=None, cuts=(), stall=None, ranges=True):
        """The n-th answer breaks off after `cuts[n]` bytes. The first waits for `go_on` after `stall` bytes.

        A header that is None is left out.
        """
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'} | (headers or {})
        self.answers[path] = SimpleNamespace(
            body=body, status=status, headers=headers, cuts=list(cuts), stall=stall, ranges=ranges
        )
        return self.url + path

    def sent(self, header):
        return [request.headers[header] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(SimpleNamespace(target=self.path, headers=self.headers))
        answers = self.server.answers
        answer = answers.get(unquote(self.path)) or answers.get(unquote(urlsplit(self.path).path))
        if not answer:
            self.send_error(404)
            return
        body, status, headers = answer.body, answer.status, dict(answer.headers)
        if answer.ranges and self.headers["Range"] and self.headers["If-Range"] in (None, headers["ETag"]):
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, status = body[start:], 206 if status == 200 else status
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        stall, answer.stall = answer.stall, None
        if stall:
            self.wfile.write(body[:stall])
            self.server.go_on.wait()
        self.wfile.write(body[stall : answer.cuts.pop(0) if answer.cuts else None])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """A key may be a ZipInfo."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()
