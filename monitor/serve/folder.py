"""The data folder: its lock, its format, and its two SQLite files.

`log.sqlite` has these tables:

- `inputs`: acknowledged messages, until they are counted.
- `changes`: each commit, place in a queue, document and eviction, numbered in order, until it is
  in the snapshot. `cut` has the number of the last that was deleted.
- `records`: the records that each commit wrote, until they expire. A later copy replaces an
  earlier.
- `outputs`: escalations, alerts and dead letters. The oldest are deleted at their cap.

`snapshot.sqlite` has `state`: a row for each bucket, stream, document and queue's hour, and one
with the offsets, the basis and the number of its last change. A snapshot writes only the rows that
have changed, and never a record, so its cost doesn't grow with the store. A folder whose two files
are from different moments is refused.

A commit's sums, records and offset are one transaction, so each message is counted once. A start
loads the snapshot and the records, and applies the later changes. It decides nothing again, so the
clock, the policy and the settings don't matter. Messages that were acknowledged but not counted
come next, as of the time of their arrival.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from monitor.errors import Fatal
from monitor.store import StoreMismatch, StoreUnavailable

FORMAT = 1

ABOUT, LOG, SNAPSHOT, SOCKET = "folder.json", "log.sqlite", "snapshot.sqlite", "socket"

_TABLES = {
    LOG: """
        CREATE TABLE IF NOT EXISTS inputs (role TEXT, start INTEGER, end INTEGER, stamp REAL,
            data BLOB, PRIMARY KEY (role, end));
        CREATE TABLE IF NOT EXISTS changes (number INTEGER PRIMARY KEY, data BLOB);
        CREATE TABLE IF NOT EXISTS cut (number INTEGER PRIMARY KEY);
        CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY, until REAL, data BLOB);
        CREATE INDEX IF NOT EXISTS records_until ON records (until);
        CREATE TABLE IF NOT EXISTS outputs (kind TEXT, end INTEGER, bytes INTEGER, data BLOB,
            PRIMARY KEY (kind, end));
        CREATE INDEX IF NOT EXISTS outputs_bytes ON outputs (kind, bytes);
    """,
    SNAPSHOT: """
        CREATE TABLE IF NOT EXISTS state (kind TEXT, name TEXT, until REAL, data BLOB,
            PRIMARY KEY (kind, name));
        CREATE INDEX IF NOT EXISTS state_until ON state (until);
    """,
}

#: A write-ahead file that one large write has grown is cut back to this many bytes.
_LONGEST_WAL = 16 << 20


class FolderUnavailable(StoreUnavailable):
    """The folder can't be written just now, or the process that has it doesn't answer."""

    dependency = "The data folder"


class _Format(msgspec.Struct):
    format: int


class _About(_Format):
    bins: int


def check_fit(path: Path, bins: int) -> None:
    """Raise `StoreMismatch` unless this release, with this many bins, can use a folder."""
    try:
        written = (path / ABOUT).read_bytes()
        if (found := msgspec.json.decode(written, type=_Format).format) > FORMAT:
            raise StoreMismatch(
                f"{path} holds format {found}, and this release reads up to {FORMAT}: "
                "run the release that wrote it, or choose another folder with --data"
            )
        stored = msgspec.json.decode(written, type=_About).bins
    except (OSError, msgspec.DecodeError) as error:
        raise StoreMismatch(f"{path / ABOUT} can't be read: {error}") from None
    if stored != bins:
        raise StoreMismatch(
            f"{path} holds sums for {stored} bins, not {bins}: "
            f"set calibration.bins = {stored}, or choose another folder with --data"
        )


class Folder:
    """A data folder that this process has locked. Get one from `open_folder`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def connect(self, name: str) -> sqlite3.Connection:
        """A connection on which a committed transaction survives a power cut."""
        database = sqlite3.connect(self.path / name, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = FULL")
        database.execute(f"PRAGMA journal_size_limit = {_LONGEST_WAL}")
        return database

    @contextmanager
    def reading(self, name: str) -> Iterator[sqlite3.Connection]:
        """A connection for loading at the start. Raises `Fatal` if the file is damaged."""
        try:
            with closing(self.connect(name)) as database:
                yield database
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise Fatal(f"{self.path / name} can't be read: {error}.") from None

    def usage(self) -> tuple[int, int]:
        """The bytes that the two files use, and those of the log that SQLite will use again."""
        used, reusable = 0, {}
        for name in _TABLES:
            with closing(self.connect(name)) as database:
                size, pages, free = database.execute(
                    "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
                ).fetchone()
            used += (pages - free) * size
            reusable[name] = free * size
        return used, reusable[LOG]


@contextmanager
def open_folder(path: Path, bins: int) -> Iterator[Folder]:
    """Lock a folder, and set it up if it is new. Raises `Fatal` if it can't be used."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise Fatal(f"Cannot keep data in {path}: {cause}. Choose another with --data.") from None
    try:
        _set_up(Folder(path), handle, bins)
        yield Folder(path)
    finally:
        os.close(handle)


def _set_up(folder: Folder, handle: int, bins: int) -> None:
    path = folder.path
    try:
        # The system releases the lock when the process ends, however it ends.
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not any((path / name).exists() for name in (ABOUT, *_TABLES)):
            _write_whole(path / ABOUT, msgspec.json.encode(_About(FORMAT, bins)) + b"\n")
            os.fsync(handle)
        check_fit(path, bins)
        for name, tables in _TABLES.items():
            (path / name).touch(mode=0o600)
            with folder.reading(name) as database:
                database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {tables} COMMIT;")
        os.fsync(handle)
    except BlockingIOError:
        raise Fatal(
            f"Another `monitor serve` is using {path}. Stop it, or choose another with --data."
        ) from None
    except OSError as error:
        raise Fatal(f"Cannot keep data in {path}: {error.strerror}.") from None


def _write_whole(path: Path, data: bytes) -> None:
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
