"""How an emission family shows itself to the other kernels."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import Floats, Lanes, Routine, Struct, kernel, store

# The planes of the summary, each (D, width): what any kernel may know of any family.
MEAN = 0  # of a reading in each state; NaN where it has none
VARIANCE = 1
REACH = 2  # a value further than this from the mean is wild
PERSISTENCE = 3  # the share of its distance from the mean that a value hands to the next
SUMMARY_PLANES = 4

WILD_DEVIATIONS = 6.0  # one Gaussian value in 500 million is further out


class Part(Struct):
    """One family over consecutive channels. A subclass adds the offsets of its own arrays."""

    prepare: Routine  # (part, parameters): derive constants and the summary
    score: Routine  # (part, block, scores): add log p(reading | state) to each row
    tally: Routine  # (part, block, weights): add to block.statistics
    adapt: Routine  # (part, parameters, statistics, rules): the online M-step
    refit: Routine  # (part, parameters, statistics, prior): the batch M-step
    states: int
    width: int
    channels: int
    column: int  # of its first channel, in a reading
    summary: int  # the offset of its first channel's means
    summary_plane: int  # from one plane to the next


class Rules(Struct):
    """The settings of online EM."""

    memory: float  # a state's own readings over which it forgets
    anchor: float  # the weight that the fitted model keeps
    variance_floor: float  # as a share of the starting variance


@kernel
def summarise(
    part: Part, parameters: Floats, cell: int, mean: Lanes, variance: Lanes, reach: Lanes
) -> None:
    """Fill in the summary at `cell`, which is channel * width + state."""
    at = parameters + (part.summary + cell)
    store(at + MEAN * part.summary_plane, mean)
    store(at + VARIANCE * part.summary_plane, variance)
    store(at + REACH * part.summary_plane, reach)
