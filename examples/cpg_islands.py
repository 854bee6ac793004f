"""Finds the CpG islands of a DNA sequence: stretches where G often follows C.

Run it with no arguments. Its sequence is simulated, and the odds are round, illustrative numbers.
"""

import itertools

import numpy as np

from streamhmm import HMM, Categorical

BASES = "ACGT"


def next_base(shares, g_after_c):
    """P(next base | base), in which only C changes the odds of G."""
    odds = np.tile(shares, (4, 1))
    odds[BASES.index("C"), BASES.index("G")] *= g_after_c
    return odds / odds.sum(axis=1, keepdims=True)


ISLAND, SEA = next_base([0.15, 0.35, 0.35, 0.15], 0.9), next_base([0.3, 0.2, 0.2, 0.3], 0.2)
LEAVE, ENTER = 1 / 600, 1 / 4000

# The signal lies in pairs of bases, so a state is a base and a region, and shows its base.
GENOME = HMM(
    initial=np.full(8, 1 / 8),
    transitions=np.block(
        [[(1 - LEAVE) * ISLAND, LEAVE * SEA], [ENTER * ISLAND, (1 - ENTER) * SEA]]
    ),
    emission=Categorical(np.vstack([np.eye(4)] * 2), symbols=BASES),
    states=[f"{base} in {region}" for region in ("island", "sea") for base in BASES],
)


def main():
    true_states, bases = GENOME.sample(30_000, rng=1)
    dna = "".join(bases.ravel())

    in_island = GENOME.viterbi(dna) < 4
    probability = GENOME.smooth(dna)[:, :4].sum(axis=1)
    for inside, run in itertools.groupby(range(len(dna)), in_island.__getitem__):
        if inside:
            places = list(run)
            print(f"island {places[0]:>5} to {places[-1]:>5}: P = {probability[places].mean():.2f}")
    print(f"{np.mean(in_island == (true_states < 4)):.1%} of {len(dna):,} simulated bases right")


if __name__ == "__main__":
    main()
