"""What another process can do with a state file, whether or not its service is running."""

import errno
import os
import time
from contextlib import closing, suppress
from pathlib import Path

from streamhmm.formats.events import Command
from streamhmm.service.pipeline import Pipeline
from streamhmm.service.state import database, recovery, requests

_ANSWER_SECONDS = 30


def inspect(path: Path) -> Pipeline:
    """A copy of the service's pipeline, with every event and command so far in effect."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    with database.reading(path) as found:
        if not found or not (recipe := recovery.stored_recipe(found)):
            raise ValueError(f"the state file {path} holds nothing yet")
        pipeline = Pipeline(recipe, [])
        pipeline.replay(recovery.recover(found, pipeline).events)
        for _, command in requests.waiting(found):
            with suppress(ValueError):  # the service will refuse it too
                pipeline.control(command)
    return pipeline


def request(path: Path, command: Command) -> bool:
    """Whether the command is in effect; if not, it waits in the file for the service."""
    running = path.exists() and database.is_in_use(path)
    if not running:
        with closing(inspect(path)) as pipeline:
            pipeline.control(command)  # a mistake shows now, not at the next start
    with database.explained(path), closing(database.writing(path)) as opened:
        database.check_format(opened, path)
        number, deadline = requests.leave(opened, command), time.monotonic() + _ANSWER_SECONDS
        while (answer := requests.answer_to(opened, number)) is None:
            if not running or time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    if answer != requests.DONE:
        raise ValueError(answer)
    return True
