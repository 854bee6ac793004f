"""Aligns a machine's cycle to a recipe of 600 steps, with sparse transitions and a beam.

Run it with no arguments; it needs SciPy. The recipe and the cycle are simulated.
"""

import numpy as np
from scipy import sparse

from streamhmm import HMM, Gaussian, Stream

STEPS, BEAM = 600, 1e-12


def recipe():
    """Left to right: each step lasts about five readings, and one in ten is skipped."""
    stay, advance, skip = np.full(STEPS, 0.8), np.full(STEPS - 1, 0.18), np.full(STEPS - 2, 0.02)
    stay[-1], advance[-1] = 1.0, 0.2
    levels = np.random.default_rng(0).normal(0, 2, (STEPS, 2))
    return HMM(
        initial=np.arange(STEPS) == 0,
        transitions=sparse.diags_array([stay, advance, skip], offsets=[0, 1, 2]),
        emission=Gaussian(means=levels, variances=0.5),
        channels=["pressure", "torque"],
    )


def main():
    model = recipe()
    true_steps, cycle = model.sample(2500, rng=1)

    path, dropped = model.viterbi(cycle, beam=BEAM)
    print(
        f"{np.mean(path == true_steps):.1%} of {len(cycle):,} simulated readings at the right step"
    )
    print(f"the beam dropped a probability of {dropped.sum():.1e} in all")
    print("the same path as without it:", np.array_equal(path, model.viterbi(cycle)))

    # Live, a reading's step is handed out once every path still in the running agrees on it.
    decided = Stream(model, beam=BEAM, viterbi=200).update_many(cycle).path
    print(f"live, a step is settled {np.mean(decided.row - decided.index):.1f} readings later")


if __name__ == "__main__":
    main()
