"""Lets commands use a running `monitor serve`, through a Unix socket in its folder.

Only the folder's owner can open the socket. A call is a method's name and its arguments, and the
method's type hints say how both they and its result are decoded.
"""

import asyncio
import inspect
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import cache, partial
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast, get_type_hints

from msgspec import DecodeError, Raw, msgpack

from monitor.config import Settings
from monitor.errors import Fatal, Overloaded, Unavailable
from monitor.events import Role
from monitor.serve.folder import SOCKET, Folder, FolderUnavailable
from monitor.serve.inputs import InputLog
from monitor.service.messages import Incoming
from monitor.store import Store

#: Commands don't count, so the rest of a store is not offered.
_STORE_METHODS = (
    "offsets", "catalog", "retire", "read", "spent", "journal", "versions", "document",
    "swap", "rebuilt",
)  # fmt: skip

#: The sections of the settings that figures depend on.
_FIGURE_SECTIONS = (
    "calibration", "join", "labels", "routing", "queues", "baseline", "drift", "alerts",
    "retention", "limits", "models",
)  # fmt: skip

#: The longest path of a socket on any system, in bytes.
_LONGEST_PATH = 100
#: How many seconds a command waits for the backlog to be counted, and for any answer.
_DRAIN_SECONDS, _ANSWER_SECONDS = 10, 60


class Greeting(NamedTuple):
    """What a command is told first."""

    #: A hash of each section of the settings that figures depend on.
    sections: dict[str, bytes]
    #: Whether all the events that had been acknowledged have been counted.
    drained: bool

    def differing(self, settings: Settings) -> list[str]:
        own = _section_hashes(settings)
        return [name for name in own if self.sections.get(name) != own[name]]


def _section_hashes(settings: Settings) -> dict[str, bytes]:
    sections = settings.model_dump(include=set(_FIGURE_SECTIONS), mode="json")
    encode = msgpack.Encoder(order="sorted").encode
    return {name: blake2b(encode(values)).digest() for name, values in sections.items()}


class _Commands:
    """What can be called beside the store's methods."""

    def __init__(self, settings: Settings, inputs: InputLog) -> None:
        self._sections, self._inputs = _section_hashes(settings), inputs

    async def greet(self) -> Greeting:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._inputs.drained(), _DRAIN_SECONDS)
            return Greeting(self._sections, drained=True)
        return Greeting(self._sections, drained=False)

    async def append(self, role: Role, messages: Sequence[Incoming]) -> list[int]:
        return await self._inputs.append(role, messages)


@cache
def _method(name: str) -> tuple[inspect.Signature, dict[str, Any]]:
    method = getattr(Store if name in _STORE_METHODS else _Commands, name)
    return inspect.signature(method), get_type_hints(method)


@asynccontextmanager
async def serve_commands(
    folder: Folder,
    settings: Settings,
    store: Store,
    inputs: InputLog,
    swapped: Callable[[], Awaitable[None]],
) -> AsyncIterator[None]:
    """Answer calls for as long as this is open. Raises `Fatal` if the socket can't be made.

    `swapped` is awaited when a command has changed a document, before that command goes on.
    """

    async def swap(**arguments: Any) -> str | None:
        version = await store.swap(**arguments)
        await swapped()
        return version

    commands = _Commands(settings, inputs)
    methods = {name: getattr(store, name) for name in _STORE_METHODS}
    methods |= {"greet": commands.greet, "append": commands.append, "swap": swap}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            if call := await reader.read():
                writer.write(msgpack.encode(await _outcome(methods, call)))
                await writer.drain()

    try:
        with _socket_path(folder.path) as path:
            server = await asyncio.start_unix_server(answer, path, start_serving=False)
        (folder.path / SOCKET).chmod(0o600)
    except OSError as error:
        raise Fatal(f"Cannot make a socket in {folder.path}: {error.strerror}.") from None
    with closing(server):
        await server.start_serving()
        try:
            yield
        finally:
            (folder.path / SOCKET).unlink(missing_ok=True)


async def _outcome(
    methods: Mapping[str, Callable[..., Awaitable[Any]]], call: bytes
) -> tuple[str, Any]:
    try:
        name, given = msgpack.decode(call, type=tuple[str, dict[str, Raw]])
        method, (_, types) = methods[name], _method(name)
        arguments = {key: msgpack.decode(raw, type=types[key]) for key, raw in given.items()}
    except (DecodeError, KeyError):
        return "unavailable", "`monitor serve` is of another release than this command"
    try:
        return "ok", await method(**arguments)
    except Unavailable as error:
        return "overloaded" if isinstance(error, Overloaded) else "unavailable", str(error)


def is_served(folder: Path) -> bool:
    """Whether a `monitor serve` is listening in a folder. It may be another user's."""
    try:
        with _socket_path(folder) as path, socket.socket(socket.AF_UNIX) as probe:
            probe.connect(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


class ServeConnection:
    """A running `monitor serve`. Calls raise `FolderUnavailable`, and `append` `Overloaded`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name not in _STORE_METHODS:
            raise AttributeError(name)
        return partial(self._call, name)

    def as_store(self) -> Store:
        return cast(Store, self)

    async def greet(self) -> Greeting:
        """Returns once what was acknowledged has been counted, or after a few seconds."""
        return cast(Greeting, await self._call("greet"))

    async def append(self, role: Role, messages: Sequence[Incoming]) -> list[int]:
        return cast(list[int], await self._call("append", role, messages))

    async def _call(self, name: str, *args: Any, **keywords: Any) -> Any:
        signature, types = _method(name)
        _, *arguments = signature.bind(self, *args, **keywords).arguments.items()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                reply = await self._exchange(msgpack.encode((name, dict(arguments))))
            outcome, result = msgpack.decode(reply, type=tuple[str, Raw])
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise FolderUnavailable(f"no `monitor serve` is running on {self._folder}") from None
        except (OSError, DecodeError) as error:
            cause = getattr(error, "strerror", None) or "no answer"
            raise FolderUnavailable(
                f"cannot reach the `monitor serve` on {self._folder}: {cause}"
            ) from None
        if outcome != "ok":
            failure = Overloaded if outcome == "overloaded" else FolderUnavailable
            raise failure(msgpack.decode(result))
        return msgpack.decode(result, type=types["return"])

    async def _exchange(self, call: bytes) -> bytes:
        with _socket_path(self._folder) as path:
            reader, writer = await asyncio.open_unix_connection(path)
        with closing(writer):
            writer.write(call)
            writer.write_eof()
            return await reader.read()


@contextmanager
def _socket_path(folder: Path) -> Iterator[str]:
    """A path to a folder's socket that is short enough to bind or to connect to."""
    if len(os.fsencode(folder / SOCKET)) <= _LONGEST_PATH:
        yield str(folder / SOCKET)
        return
    with TemporaryDirectory(dir="/tmp") as short:
        (link := Path(short, "data")).symlink_to(folder.absolute())
        yield str(link / SOCKET)
