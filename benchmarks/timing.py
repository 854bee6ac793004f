"""Times rivals side by side."""

import math
import time

ROUNDS = 5


def race(runs, rounds=ROUNDS, clock=time.process_time):
    """The least seconds that each of `runs` took. They take turns, so they share any noise."""
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def print_table(header, rows):
    """In Markdown, so that it can go into the docs as it is."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
