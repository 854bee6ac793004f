"""Commands for a service, left in its state file: whoever may write the file may give them."""

import sqlite3

from streamhmm.formats.events import Command

DONE = ""  # any other answer says why not


def leave(database: sqlite3.Connection, command: Command) -> int | None:
    """Returns the request's number."""
    with database:
        return database.execute("INSERT INTO requests VALUES (NULL, ?, ?, NULL)", command).lastrowid


def waiting(database: sqlite3.Connection) -> list[tuple[int, Command]]:
    query = "SELECT number, action, key FROM requests WHERE answer IS NULL ORDER BY number"
    return [(number, Command(*command)) for number, *command in database.execute(query)]


def answer(database: sqlite3.Connection, number: int, text: str) -> None:
    """Within the transaction that journals the command, so that it is carried out once."""
    database.execute("UPDATE requests SET answer = ? WHERE number = ?", [text, number])
    database.execute("DELETE FROM requests WHERE number < ? - 1000", [number])


def answer_to(database: sqlite3.Connection, number: int | None) -> str | None:
    row = database.execute("SELECT answer FROM requests WHERE number = ?", [number]).fetchone()
    return None if row is None else row[0]
