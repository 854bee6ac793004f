"""k-means: greedy k-means++ on all the points, then Lloyd's rounds on a sample.

Points are held by columns, (C, width), so that each lane takes one point.
"""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    INFINITY,
    LANES,
    Floats,
    Ints,
    Lanes,
    Struct,
    fma,
    kernel,
    lane_sum,
    load,
    minimum,
    ramp,
    routine,
    splat,
    store,
    where,
)

TRIALS, ROUNDS = 4, 8  # the points tried for each seed, and Lloyd's
FAR = 1e100  # every point's distance from the seeds, before there is one


class Cloud(Struct):
    size: int
    width: int  # the size, padded
    values: Floats  # (C, width)


class Clustering(Struct):
    points: Cloud
    sample: Cloud  # some of them, after room for the seeds
    columns: int  # C
    count: int  # K
    uniforms: Floats  # (K, TRIALS)
    centres: Floats  # (K, C)
    sums: Floats  # (K, C + 1) scratch
    nearest: Floats  # (the larger width,) scratch
    clusters: Ints  # (size,) the result


@routine
def cluster(job: Clustering) -> None:
    points, sample, columns = job.points, job.sample, job.columns
    _seed(job)
    for _ in range(ROUNDS):
        _assign(job, sample)
        for k in range(job.count):  # a centre counts as a member, so that none is left empty
            for c in range(columns):
                job.sums[k * (columns + 1) + c] = job.centres[k * columns + c]
            job.sums[k * (columns + 1) + columns] = 1.0
        for t in range(sample.size):
            sums = job.sums + int(job.nearest[t]) * (columns + 1)
            for c in range(columns):
                sums[c] += sample.values[c * sample.width + t]
            sums[columns] += 1.0
        for k in range(job.count):
            sums = job.sums + k * (columns + 1)
            for c in range(columns):
                job.centres[k * columns + c] = sums[c] / sums[columns]
    _assign(job, points)
    for t in range(points.size):
        job.clusters[t] = int(job.nearest[t])


@kernel
def _seed(job: Clustering) -> None:
    """Each is the best of a few points, drawn by their squared distance from the earlier seeds."""
    points, nearest = job.points, job.nearest
    for t in range(0, points.width, LANES):
        store(nearest + t, where(ramp(t) < points.size, splat(FAR), 0.0))
    total = FAR * points.size
    for k in range(job.count):
        centre, chosen, least = job.centres + k * job.columns, 0, INFINITY
        for trial in range(TRIALS):
            tried = _reaching(nearest, points.size, job.uniforms[k * TRIALS + trial] * total)
            _take(job, centre, tried)
            left = splat(0.0)
            for t in range(0, points.width, LANES):
                left += minimum(_distances(job, points, t, centre), load(nearest + t))
            if lane_sum(left) < least:
                chosen, least = tried, lane_sum(left)
        _take(job, centre, chosen)
        for c in range(job.columns):
            job.sample.values[c * job.sample.width + k] = centre[c]
        for t in range(0, points.width, LANES):
            store(nearest + t, minimum(_distances(job, points, t, centre), load(nearest + t)))
        total = least


@kernel
def _reaching(weights: Floats, size: int, goal: float) -> int:
    """The first place at which their running total reaches the goal, or else the last."""
    t = 0
    while t + LANES < size and lane_sum(load(weights + t)) < goal:
        goal, t = goal - lane_sum(load(weights + t)), t + LANES
    while t + 1 < size and weights[t] < goal:
        goal, t = goal - weights[t], t + 1
    return t


@kernel
def _take(job: Clustering, centre: Floats, point: int) -> None:
    for c in range(job.columns):
        centre[c] = job.points.values[c * job.points.width + point]


@kernel
def _distances(job: Clustering, points: Cloud, t: int, centre: Floats) -> Lanes:
    """Squared, for LANES points."""
    total = splat(0.0)
    for c in range(job.columns):
        gap = load(points.values + (c * points.width + t)) - centre[c]
        total = fma(gap, gap, total)
    return total


@kernel
def _assign(job: Clustering, points: Cloud) -> None:
    """The number of each point's nearest centre, into `nearest`."""
    for t in range(0, points.width, LANES):
        best, least = splat(0.0), splat(INFINITY)
        for k in range(job.count):
            distances = _distances(job, points, t, job.centres + k * job.columns)
            best, least = where(distances < least, splat(float(k)), best), minimum(distances, least)
        store(job.nearest + t, best)
