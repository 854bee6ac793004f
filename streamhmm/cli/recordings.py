"""Whole recordings, for the commands that make one file out of them."""

import logging
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from streamhmm.cli.model_output import spare_stored
from streamhmm.formats.tables import BadRow, Batch, Table, TableOptions
from streamhmm.model.hmm import HMM

log = logging.getLogger(__name__)

_BAD_ROWS_SHOWN = 10
_MOST_BAD = 0.1  # past this share of bad rows, the table was misunderstood


def read(
    source: str, options: TableOptions, model: HMM | None = None
) -> tuple[tuple[str, ...], Batch]:
    """A source's channels and all its readings."""
    table, readings = read_whole(source, options, model)
    return table.channels, readings


def read_whole(source: str, options: TableOptions, model: HMM | None = None) -> tuple[Table, Batch]:
    """Says how the source was read, and which rows were not."""
    with tempfile.TemporaryDirectory() as folder:
        path, name = Path(source), "stdin" if source == "-" else source
        if piped := source == "-" or not path.is_file():
            # Nothing waits for these rows, so the whole of them can show what the table is.
            pipe = nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb")
            with pipe as stream, (path := Path(folder, "piped")).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        table = Table(path, options, model, name=name, as_written=piped)
        log.info("%s", table.describe())
        batches = [_accepted(batch, model) if model else batch for batch in table]
    bad = [row for batch in batches for row in batch.bad]
    good = sum(map(len, batches))
    for line, reason in bad[:_BAD_ROWS_SHOWN]:
        log.warning("%s, line %d: %s", name, line, reason)
    if not good or len(bad) > max(1, _MOST_BAD * (good + len(bad))):
        raise ValueError(f"{name}: only {good:,} of {good + len(bad):,} rows give a reading")
    if bad:
        log.warning("%s: %d bad row%s left out", name, len(bad), "s" * (len(bad) > 1))
    return table, Batch.join(batches)


def labels_of(sequences: Sequence[Batch]) -> list[list[Any]]:
    """Each reading's label in its usual spelling, or None."""
    counts = Counter(label for sequence in sequences for label in sequence.labels if label)
    labels: dict[str, Any] = {}
    if all(re.fullmatch(r"-?\d+([.,]0+)?", text) for text in counts):
        # As numbers, 2 sorts before 10 and 1.0 is 1.
        labels = {text: int(re.split("[.,]", text)[0]) for text in counts}
    else:
        usual: dict[str, str] = {}
        for text, _ in counts.most_common():
            # Typed labels vary in case, but a single letter's case may be meant.
            word = normalize("NFKC", text).casefold().rstrip(".") if len(text) > 1 else text
            labels[text] = usual.setdefault(word, text)
            if labels[text] != text:
                log.warning("the label %r is taken as %r", text, labels[text])
    return [list(map(labels.get, sequence.labels)) for sequence in sequences]


def check_output(output: Path, inputs: Sequence[str | Path], what: str) -> None:
    """Refuse now what would fail, or destroy an input, after the work."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder: give the {what} file's name with -o")
    if not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} to write the {what} in")
    if output.resolve() in {Path(source).resolve() for source in inputs}:
        raise ValueError(f"{output} is one of the inputs: give the {what} another name with -o")
    spare_stored(output, what)


def _accepted(batch: Batch, model: HMM) -> Batch:
    """The batch, with the readings that the model refuses among its bad rows."""
    if not (refused := model.encoder.checked(batch.values)[1]):
        return batch
    bad = [BadRow(int(batch.lines[row]), reason) for row, reason in refused.items()]
    return batch.take(np.delete(np.arange(len(batch)), list(refused)), [*batch.bad, *bad])
