"""Carry one request to a job and its answer back. Neither side is read faster than the other takes it."""

import asyncio
from contextlib import closing, suppress

import h11

from jobs.runs.models import Replica
from webapp.proxy import headers, pages
from webapp.proxy.upstream import BLOCK_BYTES, Upstream
from webapp.proxy.visit import Visit
from webapp.racing import first_of

_MAX_HEADER_BYTES = 1 << 17
_BODILESS = (204, 304)


async def forward(visit: Visit, replica: Replica) -> None:
    parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=_MAX_HEADER_BYTES)
    try:
        request = h11.Request(method=visit.method, target=visit.target, headers=headers.for_the_job(visit))
    except (h11.LocalProtocolError, UnicodeError):
        await pages.show(visit, pages.BAD_REQUEST)
        return
    try:
        upstream = await Upstream.open(replica, visit.origin.port)
    except OSError:
        await pages.show(visit, pages.NOT_ANSWERING)
        return
    with closing(upstream):
        exchange = _Exchange(visit, upstream, parser)
        await first_of(exchange.send_request(request), exchange.relay_answer())


async def report_readiness(visit: Visit, replica: Replica) -> None:
    """For the page that waits, which must not spend a request of the app's: its link may work only once."""
    try:
        (await Upstream.open(replica, visit.origin.port)).close()
    except OSError:
        await pages.show(visit, pages.NOT_ANSWERING)
    else:
        await pages.show(visit, pages.ANSWERING)


class _Exchange:
    def __init__(self, visit: Visit, upstream: Upstream, parser: h11.Connection) -> None:
        self._visit, self._upstream, self._parser = visit, upstream, parser

    async def send_request(self, request: h11.Request) -> None:
        """Returns once the visitor has left."""
        await self._send(request)
        while (message := await self._visit.receive())["type"] == "http.request":
            if message["body"]:
                await self._send(h11.Data(message["body"]))
            if not message["more_body"]:
                await self._send(h11.EndOfMessage())

    async def relay_answer(self) -> None:
        try:
            head = await self._next_event()
            while isinstance(head, h11.InformationalResponse) and head.status_code != 101:
                head = await self._next_event()
        except (OSError, h11.RemoteProtocolError):
            head = None
        # Past the head, all that can be done about a failure is to end the connection.
        with suppress(OSError, h11.RemoteProtocolError):
            if isinstance(head, h11.InformationalResponse):
                await self._tunnel(head)
            elif isinstance(head, h11.Response) and head.status_code < 600 and _is_clean(head):
                await self._relay(head)
            else:
                await pages.show(self._visit, pages.BAD_ANSWER)

    async def _send(self, event: h11.Request | h11.Data | h11.EndOfMessage) -> None:
        # An app may answer and hang up before it has read everything.
        with suppress(OSError, h11.LocalProtocolError):
            await self._upstream.write(self._parser.send(event) or b"")

    async def _next_event(self) -> object:
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self._upstream.read())
        return event

    async def _relay(self, head: h11.Response) -> None:
        send, lines = self._visit.send, headers.for_the_visitor(self._visit.origin, list(head.headers))
        if head.status_code in _BODILESS:
            lines = [line for line in lines if line[0] != b"content-length"]
        await send({"type": "http.response.start", "status": head.status_code, "headers": lines})
        while isinstance(event := await self._next_event(), h11.Data):
            await send({"type": "http.response.body", "body": event.data, "more_body": True})
        await send({"type": "http.response.body"})

    async def _tunnel(self, head: h11.InformationalResponse) -> None:
        lines = [(b"upgrade", b"websocket"), (b"connection", b"Upgrade")]
        lines += headers.for_the_visitor(self._visit.origin, list(head.headers))
        reader, writer = self._visit.connection.take_over()
        writer.write(b"HTTP/1.1 101 Switching Protocols\r\n")
        writer.write(b"".join(b"%s: %s\r\n" % line for line in lines) + b"\r\n")
        writer.write(self._parser.trailing_data[0])
        with closing(writer):
            await first_of(self._carry_in(reader), self._carry_out(writer))

    async def _carry_in(self, reader: asyncio.StreamReader) -> None:
        while data := await reader.read(BLOCK_BYTES):
            with suppress(OSError):  # the app's close frame may still be on its way out
                await self._upstream.write(data)

    async def _carry_out(self, writer: asyncio.StreamWriter) -> None:
        while data := await self._upstream.read():
            writer.write(data)
            await writer.drain()


def _is_clean(head: h11.Response) -> bool:
    """h11 lets control characters through that uvicorn refuses to send."""
    return not any(byte == 127 or (byte < 32 and byte != 9) for _, value in head.headers for byte in value)
