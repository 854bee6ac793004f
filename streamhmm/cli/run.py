"""Follow the sensors of files, MQTT topics or sockets, and write their states."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamhmm.cli import run_options, web_options

if TYPE_CHECKING:
    from streamhmm.service.config import Config
    from streamhmm.transports.source import Source

add_arguments = run_options.add_arguments


def execute(args: argparse.Namespace) -> int:
    from streamhmm.cli import serving
    from streamhmm.service import assembly
    from streamhmm.service.config import FieldError
    from streamhmm.service.runner import Runner
    from streamhmm.transports.files.source import is_stream
    from streamhmm.transports.sources import is_url

    try:
        config = run_options.config_of(args)
        sinks, sources = assembly.sinks_of(config), assembly.sources_of(config)
    except FieldError as error:
        args.parser.error(str(error))
    names = [str(name) for route in config.routes.values() for name in route.origins]
    live = any(is_url(name) or is_stream(name) for name in names)

    web_options.configure(args, config)
    board = web_options.board(args)
    state = _state_file(config, args.config, sources)
    pipeline = assembly.pipeline_of(config, state, [*sinks, board] if board else sinks)
    runner = Runner(sources, pipeline)
    with web_options.served(args, board, runner):
        serving.run_loop(serving.serve(runner, serving.GRACE_SECONDS if live else 0))

    if runner.stopped and not live:
        raise KeyboardInterrupt  # the records of the files are incomplete
    if pipeline.rejections.count and not pipeline.readings and not runner.stopped:
        raise ValueError("nothing in the input could be used: the lines above say why")
    return 0


def _state_file(config: Config, file: Path | None, sources: Sequence[Source]) -> Path | None:
    """By default it goes by the config's file, so that routes may come and go; else by the URLs."""
    from streamhmm.transports.sources import is_url, location_of

    if config.state or config.no_state or not any(source.live for source in sources):
        return config.state
    from streamhmm.service.state.database import default_path

    if file:
        return default_path([str(file.resolve())])
    return default_path(map(location_of, filter(is_url, map(str, config.routes[""].origins))))
