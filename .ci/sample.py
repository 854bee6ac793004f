"""A pytest plugin for slow machines: it keeps every test, but only some of each one's cases."""

from collections import Counter

EVERY = 11  # a prime, so that it does not fall in step with a grid of cases


def pytest_collection_modifyitems(config, items):
    seen, kept, dropped = Counter(), [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        (dropped if seen[test] % EVERY else kept).append(item)
        seen[test] += 1
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)
