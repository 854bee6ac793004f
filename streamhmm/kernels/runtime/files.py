"""Writing a file so that a crash leaves the old one or the new one, never a part."""

import functools
import os
from pathlib import Path


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Without a `mode`, a file that was there keeps its own. The umask applies to a new one."""
    target = path.resolve()  # through a link, not over it
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    opener = functools.partial(os.open, mode=mode or 0o666)
    try:
        with open(partial, "xb", opener=opener) as file:
            if mode is None and target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make the names of the files created, renamed or removed in it outlast a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # a folder that may be written but not read, and any on Windows
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
