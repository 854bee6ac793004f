"""The report's tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from streamhmm.presentation import words
from streamhmm.presentation.describe import portrayed
from streamhmm.presentation.markup import Markup, html, table, tag
from streamhmm.presentation.timeline import Commonest
from streamhmm.web.report.findings import Findings, ReportedSensor

MOST_ROWS = 100
MOST_PORTRAYED = 24  # columns: those of eight channels


def tiles(findings: Findings) -> Markup:
    alarm, missing = findings.live.alarm, ~np.isfinite(findings.values)
    changes = np.diff(findings.likeliest)[np.diff(findings.sensor) == 0]
    facts = [words.counted(len(alarm), "reading")]
    facts += [words.counted(len(findings.sensors), "sensor")] * (len(findings.sensors) > 1)
    facts += [f"{words.share(missing.mean())} values missing"] * bool(missing.any())
    facts += [
        words.counted(int(np.count_nonzero(changes)), "change") + " of state",
        words.counted(len(findings.alarms), "alarm"),
        f"{words.share(alarm.mean())} in alarm",
    ]
    split = (fact.split(" ", 1) for fact in facts)
    return html(*(tag("div", tag("strong", figure), name, class_="tile") for figure, name in split))


def states(findings: Findings) -> Markup:
    model, kept = findings.model, findings.states.kept
    rows = [["State", "Share of readings", "Mean stay"]]
    expected = zip(model.stationary()[kept], model.expected_stay()[kept], strict=True)
    for state, (stays, (share, stay)) in enumerate(zip(findings.stays(), expected, strict=True)):
        seen_share = words.share(findings.counts[state] / len(findings.state))
        seen_stay = words.stay(stays.mean(), model.interval) if len(stays) else "none"
        shares = _noted(seen_share, f"expected {words.share(share)}")
        lengths = _noted(seen_stay, f"expected {words.stay(stay, model.interval)}")
        rows.append([_state(findings, state), shares, lengths])
    for name, texts in islice(portrayed(model), MOST_PORTRAYED):
        for row, text in zip(rows, [name, *(texts[state] for state in kept)], strict=True):
            row.append(text)
    return _scrolling(rows)


def transitions(findings: Findings) -> Markup:
    kept, moves = findings.states.kept, findings.moves()
    names = [_state(findings, state) for state in range(len(kept))]
    rows = [["From\u00a0↓ to\u00a0→", *names]]
    for name, expected, seen in zip(names, findings.model.transitions[kept], moves, strict=False):
        notes = [f"seen {words.share(n / seen.sum())}" if n else "not seen" for n in seen]
        cells = zip(expected[kept], notes, strict=False)  # the counts may go on to "more"
        rows.append([name, *(_shaded(_noted(words.share(p), note), p) for p, note in cells)])
    return _scrolling(rows)


def alarms(findings: Findings) -> Markup:
    if not len(findings.alarms):
        return tag("p", tag("span", "No alarms", class_="badge good"))
    longest = np.argsort(-np.diff(findings.alarms).ravel(), kind="stable")[:MOST_ROWS]
    rows = [["Sensor", "Start", "Length", "Channels"]]
    rows += [_alarm(findings, first, last) for first, last in findings.alarms[np.sort(longest)]]
    if len(findings.sensors) == 1:
        rows = [row[1:] for row in rows]
    return html(_scrolling(rows), _rest(len(findings.alarms), "alarms", "longest"))


def sensors(findings: Findings, ranked: list[ReportedSensor]) -> Markup:
    rows = [["Sensor", "Readings", "Alarms", "In alarm", "Last state"]]
    for key, mine, _, count in ranked[:MOST_ROWS]:
        alarm, last = findings.live.alarm[mine], _state(findings, findings.state[mine][-1])
        rows.append([key, f"{len(alarm):,}", f"{count:,}", words.share(alarm.mean()), last])
    return html(_scrolling(rows), _rest(len(ranked), "sensors", "with most alarms"))


def confusion(findings: Findings) -> Markup:
    pairs = zip(findings.labels, findings.likeliest.tolist(), strict=True)
    counts = Counter(pair for pair in pairs if pair[0] is not None)
    if not counts:
        return tag("p", "No reading has a label.")
    labels = {label: n for n, label in enumerate(sorted({label for label, _ in counts}))}
    down, across = np.array([(labels[label], state) for label, state in counts]).T
    shown = Commonest(list(map(str, labels)), np.repeat(down, list(counts.values())))
    matrix = np.zeros((len(shown.names), len(findings.states.names)), np.int64)
    np.add.at(matrix, (shown.places[down], findings.states.places[across]), list(counts.values()))

    rows = [
        [
            "Label\u00a0↓ state\u00a0→",
            *(_state(findings, state) for state in range(matrix.shape[1])),
        ]
    ]
    for label, row in zip(shown.names, matrix, strict=True):
        cells = zip(row, row / row.sum(), strict=True)
        rows.append([label, *(_shaded(_noted(f"{n:,}", words.share(p)), p) for n, p in cells)])
    return html(*_agreement(counts, findings.model.states), _scrolling(rows))


def _agreement(counts: Counter[tuple[object, int]], names: Sequence[str]) -> Iterator[Markup]:
    """A model that was fitted without labels has other names, or the same ones by chance."""
    by_name, largest = 0, Counter[int]()
    for (label, state), count in counts.items():
        by_name += count * (str(label).casefold() == names[state].casefold())
        largest[state] = max(largest[state], count)

    def claim(count: int, ending: str) -> Markup:
        share, whole = words.share(count / counts.total()), counts.total()
        return tag("p", tag("strong", share), f" of {whole:,} labelled readings {ending}.")

    if by_name:
        yield claim(by_name, "are in the state of that name")
    if largest.total() > by_name:
        yield claim(largest.total(), "agree if each state stands for its commonest label")


def _alarm(findings: Findings, first: int, last: int) -> list[str]:
    sensor = findings.sensors[findings.sensor[first]]
    end = min(last + 1, sensor.rows.stop - 1)
    length = words.counted(last - first + 1, "reading")
    if sensor.unit != "reading" and findings.x[end] > findings.x[first]:
        length = _noted(words.duration(findings.x[end] - findings.x[first]), length)
    if end == last:
        length = _noted(length, "still on at the end")
    blamed = np.flatnonzero(findings.live.alarm_channels[first : last + 1].any(axis=0))
    names = ", ".join(findings.channels[at] for at in blamed[:8]) + ", …" * (len(blamed) > 8)
    return [sensor.key, words.moment(findings.x[first], sensor.unit), length, names]


def _state(findings: Findings, state: int) -> Markup:
    colour = f"--colour: var(--state-{state % 8})"
    return tag("span", findings.states.names[state], class_="state", style=colour)


def _noted(text: str, note: str) -> Markup:
    return html(text, " ", tag("small", note))


def _shaded(content: Markup, share: float) -> Markup:
    return tag("div", content, class_="shaded", style=f"--share: {share**0.5:.3f}")


def _scrolling(rows: list[list[str]]) -> Markup:
    return tag("div", table(rows), class_="scrolling", tabindex="0")


def _rest(count: int, things: str, which: str) -> str:
    note = f"Of {count:,} {things}, these are the {MOST_ROWS} {which}."
    return tag("p", note, class_="muted") if count > MOST_ROWS else ""
