"""Writes to the log in a thread, with one flush to the disk for all that is waiting."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from monitor.serve.folder import LOG, Folder, FolderUnavailable

#: SQL and its parameters.
Statement = tuple[str, Sequence[Any]]

_RETRY_SECONDS = 0.5


class _Write(NamedTuple):
    statements: Sequence[Statement]
    #: Whether it is tried until it succeeds, though its caller is told of the first failure.
    kept: bool
    outcome: Future[None] | None


def transact(database: sqlite3.Connection, statements: Iterable[Statement]) -> None:
    """Run all the statements or none. Raises `sqlite3.Error`."""
    with database:
        database.execute("BEGIN")
        for sql, parameters in statements:
            database.execute(sql, parameters)


class LogWriter:
    """Any thread may call it. Writes reach the disk in the order of the calls."""

    def __init__(self, folder: Folder) -> None:
        self._database, self._path = folder.connect(LOG), folder.path
        self._waiting: list[_Write] = []
        self._wake = threading.Condition()
        self._due = self._closing = False
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise `FolderUnavailable` if the latest write failed."""
        if failure := self._failure:
            raise FolderUnavailable(failure)

    def write(self, statements: Sequence[Statement], kept: bool = False) -> asyncio.Future[None]:
        """A future that ends once these are durable, or fails with `FolderUnavailable`.

        What is `kept` is written even after a failure, as soon as that is possible, and before
        any later write. Cancelling the future cancels no write.
        """
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()
        with self._wake:
            self._waiting.append(_Write(statements, kept, outcome))
            self._due = True
            self._wake.notify()
        return asyncio.wrap_future(outcome)

    def write_later(self, statement: Statement) -> None:
        """Add a statement to the next write, so that it costs no flush of its own."""
        with self._wake:
            self._waiting.append(_Write([statement], True, None))

    def close(self) -> None:
        with self._wake:
            self._due = self._closing = True
            self._wake.notify()
        self._thread.join()
        self._database.close()

    def _run(self) -> None:
        closing = False
        while not closing:
            with self._wake:
                self._wake.wait_for(lambda: self._due)
                writes, self._waiting = self._waiting, []
                self._due, closing = False, self._closing
            try:
                transact(self._database, (each for w in writes for each in w.statements))
            except Exception as error:  # If this thread ended, every write would wait for ever.
                self._fail(writes, f"cannot write to {self._path}: {str(error) or repr(error)}")
                time.sleep(_RETRY_SECONDS)
                continue
            self._failure = None
            for write in writes:
                if write.outcome:
                    write.outcome.set_result(None)

    def _fail(self, writes: list[_Write], failure: str) -> None:
        self._failure = failure
        with self._wake:
            self._waiting[:0] = [write._replace(outcome=None) for write in writes if write.kept]
            self._due = True
        for write in writes:
            if write.outcome:
                write.outcome.set_exception(FolderUnavailable(failure))
