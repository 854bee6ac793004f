"""`fit(X)` with no count, then `smooth(X)`, on the public benchmarks of state detection."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from streamhmm import fit

SETS = {  # the score, and the best published
    "tssb": ("AMI", adjusted_mutual_info_score, "0.80"),
    "utsa": ("AMI", adjusted_mutual_info_score, "0.75"),
    "mocap": ("ARI", adjusted_rand_score, "0.81 on all nine"),
    "synthetic": ("ARI", adjusted_rand_score, "0.85 on a larger set"),
}


def judged(path, score):
    """The score, and the fit's seconds of processor time."""
    table = pd.read_csv(path)
    truth, X = table.pop("state"), table.to_numpy(float)
    start = time.process_time()
    model = fit(X)
    seconds = time.process_time() - start
    return score(truth, model.smooth(X).argmax(axis=1)), seconds


def main():
    if not (data := os.environ.get("STREAMHMM_DATA")):
        print("Skipped: STREAMHMM_DATA does not name the folder of real recordings.\n")
        return
    print("| Set | Choosing half | Checking half | All | Best published | Seconds a fit |")
    print("|---|---|---|---|---|---|")
    for name, (unit, score, published) in SETS.items():
        paths = sorted(Path(data, "segments", name).glob("*.csv.gz"))
        scores, seconds = np.array([judged(path, score) for path in paths]).T
        checking = np.arange(len(paths)) % 2 == 1
        parts = " | ".join(f"{s.mean():.2f}" for s in (scores[~checking], scores[checking], scores))
        print(f"| {name}, {unit} | {parts} | {published} | {seconds.mean():.2f} |", flush=True)
    print()


if __name__ == "__main__":
    main()
