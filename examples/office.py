"""Is the office occupied? Fit on one labelled week, then follow another as a live stream.

Give it the folder that holds datatraining.txt and datatest2.txt, from the Occupancy Detection
data set (Candanedo and Feldheim 2016; UCI data set 357, CC BY 4.0).
"""

import csv
import sys
from datetime import datetime
from pathlib import Path

import numpy as np

from streamhmm import OnlineEM, Stream, fit

CHANNELS = ["Temperature", "Humidity", "Light", "CO2", "HumidityRatio"]


def read(path):
    _, *rows = csv.reader(path.read_text().splitlines())
    times = [datetime.fromisoformat(row[1]) for row in rows]
    readings = np.array([row[2:7] for row in rows], dtype=float)
    labels = np.array(["occupied" if row[7] == "1" else "empty" for row in rows])
    return times, readings, labels


def main(folder):
    times, readings, labels = read(folder / "datatraining.txt")
    model = fit(readings, labels=labels, times=times, channels=CHANNELS)
    print(model)

    times, readings, labels = read(folder / "datatest2.txt")
    stream = Stream(model, lag=10, learn=OnlineEM())
    estimates = stream.update_many(readings, times=times)
    # Row t of `smoothed` is about reading t - 10, and the last ten readings are still pending.
    smoothed = np.vstack([estimates.smoothed[10:], stream.pending()])
    states = np.array(model.states)[smoothed.argmax(axis=1)]
    print(f"{np.mean(states == labels):.1%} of {len(labels):,} minutes are right")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
