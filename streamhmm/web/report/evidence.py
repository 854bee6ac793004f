"""For whoever makes the model: a recording beside its labels, and beside what is expected."""

import numpy as np

from streamhmm.kernels.runtime.layout import Array
from streamhmm.learning.evaluation import Evaluation
from streamhmm.presentation import words
from streamhmm.presentation.markup import Markup, html, tag
from streamhmm.presentation.timeline import Commonest
from streamhmm.web.report import distributions
from streamhmm.web.report.distributions import Histograms
from streamhmm.web.report.pieces import card, coloured, noted, scrolling, state_name
from streamhmm.web.report.recording import RecordedAccount
from streamhmm.web.report.wording import figure

_TICKS = 4


def confusion(scores: Evaluation | None, shown: Commonest, heading: str = "Labels") -> str:
    if scores is None:
        return ""
    counts = scores.confusion.sum(axis=1)
    labels = Commonest(scores.labels, np.repeat(np.arange(len(counts)), counts))
    matrix = np.zeros((len(labels.names), len(shown.names)), np.int64)
    np.add.at(matrix, np.ix_(labels.places, shown.places), scores.confusion)
    names = (state_name(shown.names, state) for state in range(len(shown.names)))
    rows = [["Label\u00a0↓ state\u00a0→", *names]]
    for label, row in zip(labels.names, matrix, strict=True):
        if row.any():
            cells = ((noted(f"{n:,}", words.share(n / row.sum())), n / row.sum()) for n in row)
            rows.append([label, *(_shaded(*cell) for cell in cells)])

    def claim(share: float, ending: str) -> Markup:
        return tag("p", tag("strong", words.share(share)), " ", ending)

    # A model that was fitted without labels has other names, or the same ones by chance.
    whole, claims = f"of {words.counted(scores.readings, 'labelled reading')}", []
    if scores.accuracy:
        claims.append(claim(scores.accuracy, f"{whole} are in the state of that name."))
    if scores.matched_accuracy > scores.accuracy:
        ending = f"{whole} agree if each state stands for its commonest label."
        claims.append(claim(scores.matched_accuracy, ending))
    guess = claim(scores.baseline, f"would be right by always guessing “{scores.commonest}”.")
    return card("confusion", heading, *claims, guess, scrolling(rows))


def transitions(account: RecordedAccount) -> Markup:
    model, kept = account.recording.model, account.recording.shown.kept
    names = [state_name(account.states, state) for state in range(len(kept))]
    rows = [["From\u00a0↓ to\u00a0→", *names]]
    for name, expected, seen in zip(names, model.transitions[kept], account.moves(), strict=False):
        notes = [f"seen {words.share(n / seen.sum())}" if n else "not seen" for n in seen]
        cells = zip(expected[kept], notes, strict=False)  # the counts may go on to "more"
        rows.append([name, *(_shaded(noted(words.share(p), note), p) for p, note in cells)])
    note = "The model's probability of each move in one step, and how often it was seen."
    return card("transitions", "Transitions", scrolling(rows), note=note)


def channels(account: RecordedAccount) -> str:
    figures = []
    for comparison in (each for each in account.comparisons if each.can_be_judged):
        bins = (found := comparison.histograms()).bins
        if isinstance(bins, list):
            axis = tag("div", *(tag("span", name) for name in bins), class_="symbols")
        else:
            axis = _axis(_round_ticks(bins))
        outside = tag("small", f"{found.outside:,} more off the scale") if found.outside else ""
        drawn = _drawn(found, account, "reading")
        figures.append(tag("figure", tag("h3", found.name), drawn, axis, outside))
    note = "Bars are the readings in each state, and the line is what the model expects of them."
    grid = tag("div", *figures, class_="figures")
    return card("distributions", "Distributions", grid, note=note) if figures else ""


def stays(account: RecordedAccount) -> str:
    recording, stays = account.recording, account.whole_stays()
    if not any(map(len, stays)):
        return ""
    model, length = recording.model, account.wording.length
    step = account.wording.step_of(model)
    steps = account.totals.sum() / step if step else len(account.x)
    found = distributions.of_stays(model, recording.shown.kept, stays, steps)
    count = len(ends := np.asarray(found.bins)) - 1
    ticks = [
        (at / count, length(ends[at] * step) if step else words.counted(ends[at], "step"))
        for at in range(1, max(count, 2), -(-count // _TICKS))
    ]
    note = "Bars are the stays seen from start to end, and the line is what the model expects."
    drawn = tag("figure", _drawn(found, account, "stay"), _axis(ticks))
    return card("stays", "Lengths of the stays", drawn, note=note)


def _drawn(found: Histograms, account: RecordedAccount, noun: str) -> Markup:
    """A picture for each state, each on its own scale of height."""
    rows = []
    for state, count in enumerate(found.counts):
        seen, expected = found.seen[state], found.expected[state]
        top = max(seen.max(), expected.max()) or 1.0
        bars = tag("path", d=f"M0 100H0{_steps(seen / top)}V100", class_="seen")
        line = tag("path", d=f"M0 100H0{_steps(expected / top)}", class_="expected")
        frame = {"viewBox": f"0 0 {len(seen)} 100", "preserveAspectRatio": "none", "role": "img"}
        name = noted(state_name(account.states, state), words.counted(count, noun))
        label = {"aria-label": f"{found.name} in state {account.states[state]}"}
        rows += [tag("p", name), tag("svg", bars, line, style=coloured(state), **frame, **label)]
    return html(*rows)


def _steps(heights: Array) -> str:
    return "".join(f"V{100 - y:.0f}h1" for y in np.ceil(96 * heights.round(6)).tolist())


def _round_ticks(edges: Array) -> list[tuple[float, str]]:
    low, span = edges[0], edges[-1] - edges[0]
    steps = 10.0 ** np.floor(np.log10(span / _TICKS)) * np.array([1, 2, 5, 10])
    step = steps[steps >= span / (_TICKS + 1)][0]
    ticks = step * (np.ceil(low / step) + np.arange(_TICKS + 2))
    return [((x - low) / span, figure(x, 10 * step)) for x in ticks[ticks <= edges[-1]].tolist()]


def _axis(ticks: list[tuple[float, str]]) -> Markup:
    each = (tag("span", text, style=f"--at: {share:.2%}") for share, text in ticks)
    return tag("div", *each, class_="ticks")


def _shaded(content: Markup, share: float) -> Markup:
    return tag("div", content, class_="shaded", style=f"--share: {share**0.5:.3f}")
