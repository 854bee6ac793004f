"""Secrets that stand in the environment or a file. No error shows one."""

import os

_MOST_CHARACTERS = 1 << 16


def in_variable(name: str, setting: str) -> str:
    if name not in os.environ:
        raise ValueError(f"the variable that {setting} names is not set")
    return _one_line(os.environ[name], f"the variable that {setting} names")


def in_file(path: str, setting: str) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(_MOST_CHARACTERS + 1)
        wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell saves it
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise ValueError(f"cannot read the file that {setting} names: {cause}") from None
    if len(content) > _MOST_CHARACTERS:
        raise ValueError(f"the file that {setting} names is over {_MOST_CHARACTERS:,} bytes")
    return _one_line(text, f"the file that {setting} names")


def _one_line(text: str, where: str) -> str:
    if not (text := text.strip()):
        raise ValueError(f"{where} is empty")
    if not text.isprintable():
        raise ValueError(f"{where} must hold one line of text, and nothing else")
    return text
