"""The SQLite file: its tables, who may open it, and what its errors mean."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from streamhmm.kernels.runtime.files import sync_folder
from streamhmm.service.rejections import withdraw_from_others
from streamhmm.service.state.packing import DamageError
from streamhmm.service.state.schema import FORMAT_VERSION, TABLES

_APPLICATION_ID = int.from_bytes(b"sHMM")
_LOCK_SECONDS = 1.0  # a process that was just killed may take a moment to let go
_WAY_OUT = "move it away to start afresh, or name another with --state (state= in Python)"
_CHECKED_BYTES = 64 << 20  # a larger file relies on its checksums alone, to start in time


class InUseError(OSError):
    """Another service has the state file."""


def default_path(sources: Iterable[str]) -> Path:
    """In the user's state folder, and the same for the same sources in any order."""
    import platformdirs

    digest = hashlib.sha256(repr(sorted(sources)).encode()).hexdigest()
    folder = platformdirs.user_state_path("streamhmm", appauthor=False)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{digest[:16]}.state"


def dead_letters_of(path: Path) -> Path:
    return Path(f"{path}.rejected.jsonl")


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def lock(path: Path, patience: float = _LOCK_SECONDS) -> sqlite3.Connection:
    """Be the file's only service until the result is closed or the process dies.

    The lock is on a second file, so that commands can still read and write the first.
    """
    with explained(path):
        _keep_private(_lock_file(path))
        holder = sqlite3.connect(_lock_file(path), patience, check_same_thread=False)
        try:
            holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            holder.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InUseError(
                f"the state file {path} is in use by another process: stop that one, "
                "or name another file with --state (state= in Python)"
            ) from None
    return holder


def is_in_use(path: Path) -> bool:
    try:
        if _lock_file(path).exists():
            lock(path, patience=0).close()
    except InUseError:
        return True
    return False


@contextmanager
def reading(path: Path, checked: bool = True) -> Iterator[sqlite3.Connection | None]:
    """The file at one moment, or None if it holds nothing yet. It is not changed."""
    if not path.exists():
        yield None
        return
    with explained(path), closing(_connect(path, "ro")) as database:
        database.execute("BEGIN")
        if not _value(database, "SELECT count(*) FROM sqlite_master"):
            yield None
            return
        version_of(database, path)
        small = checked and path.stat().st_size < _CHECKED_BYTES
        if small and (verdict := _value(database, "PRAGMA integrity_check(1)")) != "ok":
            raise DamageError(str(verdict).splitlines()[-1])
        yield database


def writing(path: Path) -> sqlite3.Connection:
    """A connection whose commits survive a power cut. It makes the file if need be."""
    _keep_private(path)
    database = _connect(path, "rw")
    database.executescript(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 33554432;"
        "PRAGMA wal_autocheckpoint = 256; PRAGMA secure_delete = OFF;"
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"
    )
    return database


def make_tables(database: sqlite3.Connection) -> None:
    """In place of any that an earlier version had. Call it within a transaction."""
    for name, columns in TABLES.items():
        database.execute(f"DROP TABLE IF EXISTS {name}")
        database.execute(f"CREATE TABLE {name} {columns}")
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def version_of(database: sqlite3.Connection, path: Path) -> int:
    if _value(database, "PRAGMA application_id") != _APPLICATION_ID:
        raise refusal(path, "is another program's database")
    version: int = _value(database, "PRAGMA user_version")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"the state file {path} has format version {version}, but this streamhmm reads "
            f"up to {FORMAT_VERSION}: upgrade streamhmm, or {_WAY_OUT}"
        )
    return version


def refusal(path: Path, cause: str) -> ValueError:
    return ValueError(f"the state file {path} {cause}: {_WAY_OUT}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into an OSError for the disk's faults, a ValueError for the file's."""
    try:
        yield
    # SQLite quotes a damaged schema in its message, which may then not be UTF-8.
    except (sqlite3.DatabaseError, DamageError, UnicodeDecodeError) as error:
        if is_the_disks_fault(error):
            raise OSError(
                f"cannot use the state file {path} ({error}): "
                "check that its folder exists, can be written and is not full"
            ) from None
        raise refusal(path, f"is damaged, or is no state file ({error})") from None


def is_the_disks_fault(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_PERM,
    )


def _keep_private(path: Path) -> None:
    """Make the file, for its owner alone. SQLite gives its WAL the same permissions.

    One that is there may be shared with a group on purpose, but not with everyone.
    """
    real = path.resolve()
    with suppress(OSError):  # SQLite will say what is wrong
        os.close(os.open(real, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        sync_folder(real.parent)
    for each in (real, *map(Path, (f"{real}-wal", f"{real}-shm"))):
        withdraw_from_others(each)


def _lock_file(path: Path) -> Path:
    return Path(f"{path.resolve()}-lock")


def _connect(path: Path, mode: Literal["ro", "rw"]) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, check_same_thread=False)


def _value(database: sqlite3.Connection, query: str) -> Any:
    return database.execute(query).fetchone()[0]
