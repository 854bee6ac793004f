"""Commands for a service, left in its state file: whoever may write the file may give them."""

import sqlite3

from streamhmm.formats.events import Command, Replacement
from streamhmm.service.state.schema import pack_entry, unpack_entry

DONE = ""  # any other answer says why not
Request = tuple[int, Command | Replacement]  # with its number


def described(event: Command | Replacement) -> str:
    if isinstance(event, Replacement):
        return "new model"
    return f"{'every sensor' if event.key is None else event.key}: {event.action}"


def leave(database: sqlite3.Connection, event: Command | Replacement) -> int | None:
    """Returns the request's number."""
    query = "INSERT INTO requests VALUES (NULL, ?, NULL)"
    return database.execute(query, [pack_entry([event])]).lastrowid


def waiting(database: sqlite3.Connection) -> list[Request]:
    query = "SELECT number, event FROM requests WHERE answer IS NULL ORDER BY number"
    return [(n, unpack_entry(data).events[0]) for n, data in database.execute(query)]  # type: ignore[misc]


def answer(database: sqlite3.Connection, number: int, text: str) -> None:
    """Within the transaction that journals the command, so that it is carried out once."""
    database.execute(
        "UPDATE requests SET answer = ?, event = NULL WHERE number = ?", [text, number]
    )
    database.execute("DELETE FROM requests WHERE number < ? - 1000", [number])


def answer_to(database: sqlite3.Connection, number: int | None) -> str | None:
    row = database.execute("SELECT answer FROM requests WHERE number = ?", [number]).fetchone()
    return None if row is None else row[0]
