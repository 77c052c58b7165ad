"""A server on loopback that speaks the OpenAI chat API, and fails as a test tells it to."""

import base64
import io
import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from PIL import Image

COLOURS = ["red", "green", "blue", "white", "black"]


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def fields(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        return self.fields["messages"][0]["content"][1]["text"]

    @property
    def jpeg(self):
        url = self.fields["messages"][0]["content"][0]["image_url"]["url"]
        return base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))

    @property
    def picture(self):
        return Image.open(io.BytesIO(self.jpeg))


class Reply(NamedTuple):
    status: int
    body: object = b""  # bytes, or what JSON can hold
    headers: tuple = ()


def says(content, finish_reason="stop", tokens=(("A", -0.5),), **message):
    logprobs = tokens and {"content": [{"token": x, "logprob": score} for x, score in tokens]}
    message = {"role": "assistant", "content": content, **message}
    choice = {"message": message, "finish_reason": finish_reason, "logprobs": logprobs}
    return Reply(200, {"choices": [choice]})


def describe(request):
    """A caption that depends on the picture alone."""
    number = zlib.crc32(request.jpeg)
    return says(f"A {COLOURS[number % len(COLOURS)]} shape, number {number % 1000}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, dict(self.headers), body)
        self.server.requests.append(request)
        if (reply := self.server.reply(request)) is None:
            return  # hangs up
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for header in (("Content-Length", len(body)), *reply.headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def model_server(tls=None):
    """Set its `reply` to a function of the request. It keeps its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.reply = [], describe
        server.handle_error = lambda *_: None  # a client may hang up first
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
