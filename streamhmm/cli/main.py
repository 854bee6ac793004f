"""Parses the command line, runs the command, and turns a user's mistake into one line."""

import argparse
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

from streamhmm import __version__
from streamhmm.cli import check, compile, control, demo, fit, history, process, report, run, show
from streamhmm.presentation.terminal import printable

log = logging.getLogger("streamhmm")

COMMANDS = {
    "fit": fit,
    "run": run,
    "check": check,
    "show": show,
    "report": report,
    "history": history,
    **dict.fromkeys(control.ACTIONS, control),
    "demo": demo,
    "compile": compile,
}
_ONCE = {
    "model": "several models need a route each, with --config",
    "emit": "list the types with commas, or give each sink its own with --config",
}
INTERRUPTED = 130  # as shells report Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    with process.starting() if argv is None else nullcontext():
        args = _parser().parse_args(argv)
        _log_to_standard_error()
        _announce_compiling()
        if args.command == "run":
            importlib.import_module("streamhmm.service.assembly")
    try:
        code: int = args.execute(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants, as with `| head`. Keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError) as error:
        log.error("error: %s", _without_passwords(_explain(error)))
        return 1
    except KeyboardInterrupt:
        log.error("interrupted")
        return INTERRUPTED
    return code


def _without_passwords(message: str) -> str:
    """An error may quote an argument that was a URL in the wrong place."""
    message = re.sub(r"(\w:/+[^:/\s]*):\S*@", r"\1:***@", message)
    return re.sub(r"\b(https?:/+(?!HOST)[^/?\s]+[/?])(?!\.\.\.)[^\s']+", r"\1...", message)


class _StoreOnce(argparse.Action):
    """A second value would win in silence."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        given = vars(args).setdefault("given", set())
        if self.dest in given and value != getattr(args, self.dest):
            parser.error(f"{flag} is given twice: {_ONCE.get(self.dest, 'give it once')}")
        given.add(self.dest)
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        super().error(printable(_without_passwords(message)))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="streamhmm", description="Tell, live, which hidden state each sensor is in."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        summary = control.ACTIONS.get(name) or (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(execute=module.execute, parser=command, command=name)
        module.add_arguments(command)
    return parser


class _StandardError(logging.Handler):
    """Writes each entry as one line, whatever users' text it holds."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(printable(record.getMessage()) + "\n")
            sys.stderr.flush()
        except OSError:
            self.handleError(record)


def _log_to_standard_error() -> None:
    log.handlers = [_StandardError()]
    log.setLevel(logging.INFO)


def _announce_compiling() -> None:
    from streamhmm.kernels.runtime.cache import on_compile

    notices = ["compiling kernels: this takes some seconds, and is kept for later runs"]

    def announce(_name: str) -> None:
        if notices:
            log.info(notices.pop())

    on_compile.append(announce)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
