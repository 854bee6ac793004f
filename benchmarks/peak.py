"""Each kernel's arithmetic, as a share of the most that one core was measured to do."""

import numpy as np

from benchmarks.timing import print_table, race
from benchmarks.workloads import SIZES, model_of, readings_of
from streamhmm.kernels.inference.sweep import new_sweep, sweep
from streamhmm.kernels.inference.viterbi import BatchViterbi, viterbi
from streamhmm.kernels.runtime.language import SPAN, Floats, fma, load_span, routine, store
from streamhmm.kernels.runtime.layout import buffer
from streamhmm.model.program import Program

EXP = 26  # the operations in one exp
READINGS, LAG = 20_000, 256


@routine
def multiply_add(values: Floats, count: int) -> None:
    """Twelve independent chains, which keep every unit busy."""
    a, b, c = load_span(values), load_span(values + SPAN), load_span(values + 2 * SPAN)
    for _ in range(count):
        a, b, c = fma(a, 0.5, 1.0), fma(b, 0.5, 1.0), fma(c, 0.5, 1.0)
    store(values, a + b + c)


def peak():
    """Operations a second, with a multiply-add as two."""
    count, values = 10_000_000, buffer(3 * SPAN)
    return count * 3 * SPAN * 2 / race({"peak": lambda: multiply_add(values, count)})["peak"]


def runs_of(model, X):
    """Programs that differ by one kernel, whose time is then the difference between theirs."""
    rows = np.empty((len(X), len(model.states)))
    programs = {name: Program(model) for name in ("scores", "forward", "smoother", "viterbi")}
    programs["forward"].add_forward(keep=True)
    programs["smoother"].add_forward(keep=True)
    programs["smoother"].add_window(LAG)
    width = programs["viterbi"].width
    trail = np.empty((len(X), width), np.uint8)
    stage = BatchViterbi(run=viterbi.at_width(width), trail=trail, digits=1)
    programs["viterbi"].add_viterbi(stage)
    for program in programs.values():
        program.finish()
    forward, filtered = programs["forward"], model.filter(X)
    job = new_sweep(forward.chain, forward.channels)
    job.set(size=len(X), kept=filtered, stride=forward.states, posteriors=rows)
    runs = {name: lambda p=p: p.run(X, None) for name, p in programs.items()}
    return runs | {
        "smoother": lambda: programs["smoother"].run(X, None, smoothed=rows),
        "backward": lambda: sweep.at_width(forward.width)(job, forward.fitted),
    }


def main():
    most, shares = peak(), {}
    for K, D in SIZES:
        model = model_of(K, D)
        seconds = race(runs_of(model, readings_of(model, READINGS)))
        kernels = {
            "Gaussian scores": (4 * K * D, seconds["scores"]),
            "Forward": (2 * K * K + (EXP + 5) * K, seconds["forward"] - seconds["scores"]),
            "Backward": (4 * K * K + 3 * K, seconds["backward"]),
            "Sliding smoother": (4 * K**3 + 12 * K * K, seconds["smoother"] - seconds["forward"]),
            "Viterbi": (2 * K * K + 5 * K, seconds["viterbi"] - seconds["scores"]),
        }
        for name, (operations, taken) in kernels.items():
            share = operations * READINGS / taken / most
            shares.setdefault(name, []).append(f"{share:.0%} ({taken / READINGS * 1e9:,.0f} ns)")
    header = [f"Share of {most / 1e9:.0f} GFLOP/s", *(f"K = {K}, D = {D}" for K, D in SIZES)]
    print_table(header, ([name, *cells] for name, cells in shares.items()))
