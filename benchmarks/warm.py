"""What the soak's runs are forked from: the command, with all that it loads on its way."""

import gc
import io
import os
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

from streamhmm import HMM, Gaussian
from streamhmm.cli.main import main
from streamhmm.formats.records import READING, json_lines
from streamhmm.transports.sinks import SCHEMES, StreamSink

PUMP = HMM(
    [0.5, 0.5],
    [[0.95, 0.05], [0.05, 0.95]],
    Gaussian([[1.0, 2.0], [4.0, 6.0]], [[1.0, 1.0], [1.0, 1.0]]),
    channels=["amps", "heat"],
)


def serve(folder, arguments):
    """The command, with one more kind of sink, which shows each reading's values."""
    os.chdir(folder)
    out = Path("out.jsonl").open("ab")  # noqa: SIM115
    out.write(b"\n")  # a kill may have cut the last line short
    SCHEMES["readings"] = lambda _: StreamSink(frozenset([READING]), out, json_lines)
    os.dup2(os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), sys.stderr.fileno())
    sys.exit(main(arguments))


with tempfile.TemporaryDirectory() as scratch, redirect_stderr(io.StringIO()):
    folder = Path(scratch)
    PUMP.save(folder / "model")
    (folder / "in.csv").write_text("amps,heat\n1,2\n4,6\n")
    files = ["--model", folder / "model", "--state", folder / "state", "--to", folder / "out"]
    main(["run", *map(str, [folder / "in.csv", *files])])
gc.freeze()
