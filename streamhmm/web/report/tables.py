"""The report's tables."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.layout import IntArray
from streamhmm.model.markup import Markup, html, table, tag
from streamhmm.model.timeline import Commonest
from streamhmm.web.report import words
from streamhmm.web.report.findings import Findings, Sensor

MOST_ROWS = 100


def tiles(findings: Findings) -> Markup:
    alarm, missing = findings.live.alarm, ~np.isfinite(findings.values)
    changes = np.diff(findings.state)[np.diff(findings.sensor) == 0]
    facts = {
        "readings": f"{len(alarm):,}",
        "sensors": f"{len(findings.sensors):,}" if len(findings.sensors) > 1 else "",
        "values missing": words.share(missing.mean()) if missing.any() else "",
        "changes of state": f"{np.count_nonzero(changes):,}",
        "alarms": f"{len(findings.alarms):,}",
        "in alarm": words.share(alarm.mean()),
    }
    shown = ((name, fact) for name, fact in facts.items() if fact)
    return html(*(tag("div", tag("strong", fact), name, class_="tile") for name, fact in shown))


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
    return _scrolling(rows)


def transitions(findings: Findings) -> Markup:
    kept, moves = findings.states.kept, findings.moves()
    names = [_state(findings, state) for state in range(len(kept))]
    rows = [["From ↓ to →", *names]]
    for name, expected, seen in zip(names, findings.model.transitions[kept], moves, strict=False):
        notes = [f"seen {words.share(n / seen.sum())} ({n:,})" if n else "not seen" for n in seen]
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


def sensors(findings: Findings, ranked: list[Sensor]) -> Markup:
    rows = [["Sensor", "Readings", "Alarms", "In alarm", "Last state"]]
    for key, mine, _, count in ranked[:MOST_ROWS]:
        alarm, last = findings.live.alarm[mine], _state(findings, findings.state[mine][-1])
        rows.append([key, f"{len(alarm):,}", f"{count:,}", words.share(alarm.mean()), last])
    return html(_scrolling(rows), _rest(len(ranked), "sensors", "with most alarms"))


def confusion(findings: Findings) -> Markup:
    """Labels down, states across."""
    pairs = Counter(zip(findings.labels or (), findings.state.tolist(), strict=True))
    labels = sorted({label for label, _ in pairs} - {None})
    if not labels:
        return tag("p", "No reading has a label.")
    names = findings.states.names
    counts = np.array([[pairs[label, state] for state in range(len(names))] for label in labels])
    shown = Commonest(list(map(str, labels)), np.repeat(np.arange(len(labels)), counts.sum(axis=1)))
    rows = [["Label ↓ state →", *(_state(findings, state) for state in range(len(names)))]]
    for place, label in enumerate(shown.names):
        row = counts[shown.places == place].sum(axis=0)
        cells = zip(row, row / row.sum(), strict=True)
        rows.append([label, *(_shaded(_noted(f"{n:,}", words.share(p)), p) for n, p in cells)])
    same = np.array([[str(a).casefold() == b.casefold() for b in names] for a in labels])
    return html(tag("p", _agreement(counts, same)), _scrolling(rows))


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


def _agreement(counts: IntArray, same: NDArray[np.bool_]) -> Markup:
    """A model that was fitted without labels has other names, or the same ones by chance."""
    total, by_name, at_best = counts.sum(), counts[same].sum(), counts.max(axis=0).sum()
    claims = [(by_name, "are in the state of that name")] if same.any() else []
    if at_best > by_name:
        claims.append((at_best, "agree if each state stands for its commonest label"))
    of = f" of {words.counted(total, 'labelled reading')} "
    return html(*(html(tag("strong", words.share(n / total)), of, f"{c}. ") for n, c in claims))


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
