"""The table of ratios as a picture."""

from matplotlib.figure import Figure


def draw(results, path):
    figure = Figure(figsize=(8, 1 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(results))
    axes.barh(rows, [result.ratio - 1 for result in results], left=1, color="#4477aa")
    for row, result in enumerate(results):
        label = f" {result.ratio:.1f}, beside {result.peer}"
        axes.text(max(result.ratio, 1), row, label, size=8, va="center")
    targets = [(result.target, row) for row, result in enumerate(results) if result.target]
    if targets:
        axes.plot(
            *zip(*targets, strict=True), "|", color="#ee7733", markersize=12, mew=2, label="target"
        )
        axes.legend(loc="lower right", frameon=False)
    labels = [f"{r.work.replace('`', '')} ({r.size})".removesuffix(" ()") for r in results]
    axes.set_yticks(rows, labels, size=8)
    axes.set(xscale="log", xlabel="times faster than the peer", ylim=(len(results) - 0.4, -0.6))
    axes.set_xlim(right=12 * max(result.ratio for result in results))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
