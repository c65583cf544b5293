"""Reads a request's body, and splits it into one message for each event."""

import asyncio
import codecs
import json
import re
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice

import msgspec
from aiohttp import web
from pydantic_core import from_json

from monitor.errors import Overloaded, Unavailable

#: A body's limits. The size is that after any decompression.
MAX_BODY_BYTES, MAX_BODY_EVENTS = 16 << 20, 100_000
#: While this many bytes of bodies are being read or handled, no more are taken.
MAX_BYTES_IN_FLIGHT = 128 << 20
#: A sender that stalls for this many seconds is refused, so that it doesn't keep that room.
_SILENCE_SECONDS = 30

#: zlib's `wbits` for each Content-Encoding.
_ENCODINGS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
#: The most gzip files that may be joined into one body.
_MAX_MEMBERS = 100
_CUT = "The body is cut short, or isn't in its Content-Encoding."

_LINE = re.compile(rb"\S[^\n]*")
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


class BodyRefused(Exception):
    """A whole body is refused. The message says why."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status
        self.is_temporary = status in (429, 503)
        self.headers = {"Retry-After": "1"} if self.is_temporary else None


class BodyReader:
    """Reads bodies, and bounds the memory that they take together."""

    def __init__(self) -> None:
        #: The size so far of each request's body.
        self._in_flight: dict[int, int] = {}

    @asynccontextmanager
    async def reading(self, request: web.Request) -> AsyncIterator[bytes]:
        """The body, decompressed. Raises `BodyRefused`, also for `Unavailable` in the block."""
        try:
            body = await self._read(request)
            self._hold(request, len(body))
            yield body
        except Overloaded as error:
            cause = f"The queue is full: {error}. Send these again shortly."
            raise BodyRefused(429, cause) from None
        except Unavailable as error:
            cause = f"{error.dependency} is unavailable: {error}. It is safe to send these again."
            raise BodyRefused(503, cause) from None
        finally:
            self._in_flight.pop(id(request), None)

    async def _read(self, request: web.Request) -> bytes:
        body, encoding = bytearray(), request.headers.get("Content-Encoding", "").lower()
        try:
            while not request.content.at_eof():
                async with asyncio.timeout(_SILENCE_SECONDS):
                    body += await request.content.readany()
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large()
                self._hold(request, len(body))
            return bytes(body) if encoding in ("", "identity") else _decompressed(body, encoding)
        except TimeoutError:
            raise BodyRefused(408, f"The body stalled for {_SILENCE_SECONDS} seconds.") from None
        except (web.RequestPayloadError, zlib.error):
            raise BodyRefused(400, _CUT) from None
        except ConnectionError:
            raise BodyRefused(400, "The connection closed before the body ended.") from None

    def _hold(self, request: web.Request, size: int) -> None:
        self._in_flight[id(request)] = size
        if (others := sum(self._in_flight.values()) - size) >= MAX_BYTES_IN_FLIGHT:
            raise Overloaded(f"{others:,} bytes of other bodies are being read or written")


def _decompressed(body: bytes | bytearray, encoding: str) -> bytes:
    if encoding not in _ENCODINGS:
        raise BodyRefused(400, "The Content-Encoding must be gzip or deflate, or be left out.")
    whole = bytearray()
    for _ in range(_MAX_MEMBERS):
        member = zlib.decompressobj(_ENCODINGS[encoding])
        whole += member.decompress(body, MAX_BODY_BYTES + 1 - len(whole))
        if len(whole) > MAX_BODY_BYTES:
            raise _too_large()
        if not member.eof:
            raise BodyRefused(400, _CUT)
        if not (body := member.unused_data):
            return bytes(whole)
    raise BodyRefused(
        413, f"The body has over {_MAX_MEMBERS} compressed parts. Compress it as one."
    )


def _too_large() -> BodyRefused:
    return BodyRefused(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send it in parts.")


def split_body(body: bytes) -> list[bytes]:
    """The events of one JSON document, an array or JSON Lines, each as JSON. Raises `BodyRefused`.

    The Content-Type isn't asked, since curl calls every body a form.
    """
    messages = _split(body.removeprefix(codecs.BOM_UTF8).strip())
    if len(messages) > MAX_BODY_EVENTS:
        raise BodyRefused(413, f"The body has over {MAX_BODY_EVENTS:,} events. Send it in parts.")
    return messages


def _split(body: bytes) -> list[bytes]:
    if not body:
        raise BodyRefused(400, "The body is empty. Send an event, an array of them, or JSON Lines.")
    if body.startswith(b"["):
        with suppress(msgspec.DecodeError, RecursionError):
            return list(map(bytes, _elements(body)[: MAX_BODY_EVENTS + 1]))
        # That quick way refuses NaN, which Python writes and events may hold. It also refuses a
        # whole array for half a character in one event, as when JavaScript has cut an emoji.
        with suppress(ValueError, RecursionError):
            elements = json.loads(body.decode(errors="surrogateescape"))
            return list(map(_written, elements[: MAX_BODY_EVENTS + 1]))
    try:
        from_json(body)
    except ValueError as error:
        lines = [line[0].rstrip() for line in islice(_LINE.finditer(body), MAX_BODY_EVENTS + 1)]
        # The lines of a broken array or object must not pass for events.
        if not any(map(_is_object, lines)) or lines[0].startswith(b"[") or lines[0] == b"{":
            raise BodyRefused(
                400, f"The body is not JSON or JSON Lines: {error}.{_hint(body)}"
            ) from None
        return lines
    return [body]


def _written(element: object) -> bytes:
    """Broken text stays broken, so that its event is rejected."""
    text = json.dumps(element, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _hint(body: bytes) -> str:
    if body.startswith(b"\x1f\x8b"):
        return " If it is gzip, send Content-Encoding: gzip."
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return " It is in UTF-16: save it as UTF-8."
    return " curl's -d joins a file's lines: use --data-binary." if b"}{" in body else ""


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(from_json(line), dict)
    except ValueError:
        return False
