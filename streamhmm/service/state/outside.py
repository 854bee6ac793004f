"""What another process can do with a state file, whether or not its service is running."""

import errno
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from streamhmm.formats.events import Command, Replacement
from streamhmm.service.replaying import replaying
from streamhmm.service.state import database, requests, restored
from streamhmm.service.state.restored import RestoredPipeline

_ANSWER_SECONDS = 30


@replaying()
def inspect(path: Path) -> RestoredPipeline:
    """A copy of the service's pipeline, with every event and command so far in effect."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    with database.reading(path) as opened:
        if not (found := restored.read(opened, path)):
            raise ValueError(f"the state file {path} holds nothing yet")
        pipeline = RestoredPipeline({}, [])
        pipeline.replay(pipeline.recover(found).events)
        for _, event in found.requests:
            with suppress(ValueError):  # the service will refuse it too
                pipeline.replay([pipeline.addressed(event)])
    return pipeline


def request(path: Path, event: Command | Replacement) -> bool:
    """Whether the command is in effect; if not, it waits in the file for the service."""
    running = path.exists() and database.is_in_use(path)
    if not running:
        with closing(inspect(path)) as pipeline:
            pipeline.addressed(event)  # a mistake shows now, not at the next start
    with database.explained(path), closing(database.writing(path)) as opened:
        with opened:
            opened.execute("BEGIN IMMEDIATE")
            old = database.version_of(opened, path) == 1
            number = (
                _leave_in_version_1(opened, event, running)
                if old
                else requests.leave(opened, event)
            )
        deadline = time.monotonic() + _ANSWER_SECONDS
        while (answer := requests.answer_to(opened, number)) is None:
            if not running or time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    if answer != requests.DONE:
        raise ValueError(answer)
    return True


def _leave_in_version_1(
    opened: sqlite3.Connection, event: Command | Replacement, running: bool
) -> int | None:
    """Only a start can upgrade the file, since it has the sinks that the last batch is owed to."""
    if isinstance(event, Command):
        row = event.action, event.key
    elif running:
        raise ValueError("the running service is too old to replace a model: stop it first")
    else:
        row = "replace", event.model.hex()
    return opened.execute("INSERT INTO requests VALUES (NULL, ?, ?, NULL)", row).lastrowid
