"""A web app to run as a job: `python -c SOURCE PORT`."""

import asyncio
import hashlib
import sys

from tornado import iostream, web, websocket

BLOCK = bytes(range(256)) * 4096
counts = {"requests": 0, "left": 0, "blocks": 0}
released = asyncio.Event()


@web.stream_request_body
class Echo(web.RequestHandler):
    """Describes the request. `?header=NAME:VALUE` and `?status=N` shape the answer."""

    async def prepare(self):
        counts["requests"] += 1
        self.digest = hashlib.sha256()
        if self.request.path == "/refuse":
            self.send_error(413)
        if self.request.path == "/hold":
            await released.wait()

    def data_received(self, data):
        self.digest.update(data)

    def get(self):
        self.set_status(int(self.get_query_argument("status", 200)))
        for line in self.get_query_arguments("header"):
            self.add_header(*line.split(":", 1))
        if self.get_status() not in (204, 304):
            request = self.request
            seen = {"method": request.method, "target": request.uri, "sha256": self.digest.hexdigest()}
            self.write(seen | {"headers": [(name.lower(), text) for name, text in request.headers.get_all()]})

    head = post = put = delete = options = get


class Page(web.RequestHandler):
    def get(self):
        self.write('<title>App</title><h1>The app</h1><script src="/static/app.js"></script>')


class Script(web.RequestHandler):
    def initialize(self, source):
        self.source = source

    def get(self):
        self.set_header("Content-Type", "text/javascript")
        self.write(self.source)


class Counts(web.RequestHandler):
    def get(self):
        self.write(counts)

    def post(self):
        released.set()


class Events(web.RequestHandler):
    async def get(self):
        self.set_header("Content-Type", "text/event-stream")
        self.write("data: first\n\n")
        await self.flush()
        if self.get_argument("then", "") == "break":
            self.request.connection.close()
        await asyncio.Event().wait()

    def on_connection_close(self):
        counts["left"] += 1


class Blocks(web.RequestHandler):
    async def get(self, count):
        counts["blocks"] = 0
        try:
            for _ in range(int(count)):
                self.write(BLOCK)
                await self.flush()
                counts["blocks"] += 1
        except iostream.StreamClosedError:
            pass


class Raw(web.RequestHandler):
    async def get(self):
        stream = self.detach()
        await stream.write(bytes.fromhex(self.get_argument("hex")))
        stream.close()


class Socket(websocket.WebSocketHandler):
    def check_origin(self, origin):
        return True  # as with Jupyter's allow_origin='*'

    def select_subprotocol(self, offered):
        return offered[-1] if offered else None

    def on_message(self, message):
        if message == "close":
            self.close(4321, "as asked")
        elif message == "headers":
            self.write_message(dict(self.request.headers))
        else:
            self.write_message(message, binary=isinstance(message, bytes))

    def on_close(self):
        counts["close"] = [self.close_code, self.close_reason]


async def main(port):
    routes = [
        ("/page", Page),
        ("/static/app.js", Script, {"source": "document.querySelector('h1').append(' has loaded')"}),
        ("/worker.js", Script, {"source": "onfetch = (event) => event.respondWith(fetch(event.request))"}),
        ("/counts", Counts),
        ("/events", Events),
        ("/blocks/([0-9]+)", Blocks),
        ("/raw", Raw),
        ("/socket", Socket),
        ("/files/(.*)", web.StaticFileHandler, {"path": "."}),
        (".*", Echo),
    ]
    app = web.Application(routes, websocket_max_message_size=1 << 30)
    app.listen(port, "127.0.0.1", max_body_size=1 << 40)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
