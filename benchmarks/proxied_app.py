"""The app that `proxy` measures, on Tornado as JupyterLab is: python proxied_app.py PORT"""

import asyncio
import sys

from tornado import web, websocket


@web.stream_request_body
class Small(web.RequestHandler):
    def data_received(self, chunk: bytes) -> None:
        pass

    def get(self) -> None:
        self.write(bytes(1024))

    def put(self) -> None:
        self.get()


class Blocks(web.RequestHandler):
    async def get(self, count: str) -> None:
        block = bytes(1 << 20)
        self.set_header("Content-Length", int(count) * len(block))
        for _ in range(int(count)):
            self.write(block)
            await self.flush()


class Echo(websocket.WebSocketHandler):
    def on_message(self, message: str | bytes) -> None:
        self.write_message(message, binary=True)


async def main(port: int) -> None:
    app = web.Application([("/", Small), ("/blocks/([0-9]+)", Blocks), ("/socket", Echo)])
    app.listen(port, "127.0.0.1", max_body_size=1 << 40)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
