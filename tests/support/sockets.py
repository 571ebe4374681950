"""The server's websockets, in this process. A test needs `django_db(transaction=True)`, for their threads."""

from contextlib import asynccontextmanager

from asgiref.testing import ApplicationCommunicator
from channels.routing import URLRouter

from webapp.live.routing import urlpatterns


@asynccontextmanager
async def connected(path, headers, scheme="ws"):
    """Yields None if it is refused."""
    lines = [(name.encode(), value.encode()) for name, value in ({"host": "localhost"} | headers).items()]
    scope = {"type": "websocket", "scheme": scheme, "path": path, "query_string": b"", "headers": lines}
    socket = ApplicationCommunicator(URLRouter(urlpatterns), scope)
    await socket.send_input({"type": "websocket.connect"})
    yield socket if (await socket.receive_output(60))["type"] == "websocket.accept" else None
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(60)


async def opens(path, headers, scheme="ws"):
    async with connected(path, headers, scheme) as socket:
        return socket is not None
