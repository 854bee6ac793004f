"""What a sensor's page opens with: the verdict, the states, the cycles and the alarms."""

from collections.abc import Sequence
from math import inf, isfinite

import numpy as np

from streamhmm.formats.meters import meter
from streamhmm.kernels.runtime.layout import Array, IntArray
from streamhmm.presentation import words
from streamhmm.presentation.markup import Markup, html, tag
from streamhmm.web.report import pieces
from streamhmm.web.report.account import Account, Incident, WholeCycle
from streamhmm.web.report.pieces import card, link, noted, rest, scrolling, state_name, tally
from streamhmm.web.report.verdict import VERDICTS, grade_of
from streamhmm.web.report.wording import figure

MOST_LEVELS = 24  # columns
_CLASSES = "good", "warning", "alarm"  # by grade


def badge(account: Account) -> Markup:
    if (grade := grade_of(account.reasons)) is not None:
        return tag("span", VERDICTS[grade], class_=f"badge {_CLASSES[grade]}")
    return tag("span", "not judged" if len(account.lengths) else "no data", class_="badge")


def verdict(account: Account) -> Markup:
    if (grade := grade_of(account.reasons)) is not None:
        reasons = sorted(account.reasons, key=lambda reason: -reason.grade)
        main = " ".join(each.sentence for each in reasons if each.grade or not grade)
        sound = " ".join(each.sentence for each in reasons if grade and not each.grade)
        heading, why, style = f"The model {VERDICTS[grade]}", noted(main, sound), _CLASSES[grade]
    elif len(account.lengths):
        cause = "There are too few readings." if account.model else "The sensor has no model now."
        heading, why, style = "The fit is not judged", html(cause), ""
    else:
        heading, why, style = "No data", html("The sensor gave no value in this time."), ""
    return tag("section", tag("h2", heading), tag("p", why), class_=f"card {style}", id="verdict")


def tiles(account: Account) -> Markup:
    length = account.wording.length
    facts = [(length(account.totals.sum()), "with data")]
    facts += [(length(account.no_data), "with no data")] * bool(account.no_data)
    facts += [tally(len(account.jobs), "cycle"), tally(len(account.alarms), "alarm")]
    facts += [(length(account.alarm_lengths.sum()), "in alarm")] * bool(account.alarms)
    return pieces.tiles(facts)


def states(account: Account) -> Markup:
    length, levels = account.wording.length, account.levels()[:MOST_LEVELS]
    rows = [["State", "Total time", *(name for name, _ in levels), "Stays"]]
    for state, total in enumerate(account.totals):
        name, stays = (
            state_name(account.states, state),
            account.lengths[account.visits.state == state],
        )
        if not len(stays):
            rows.append([name, "none", *[""] * (len(levels) + 1)])
            continue
        time = noted(length(total), words.share(total / (account.totals.sum() or 1)))
        count = noted(f"{len(stays):,}", _usually(account, stays))
        rows.append([name, time, *(cells[state] for _, cells in levels), count])
    return card("states", "States", scrolling(rows), note=account.about_levels)


def cycles(account: Account, most: int) -> str:
    if not (jobs := account.jobs):
        return ""
    wording, done = account.wording, [job for job in jobs if job.end is not None]
    lengths = np.array([job.end - job.start for job in jobs if job.end is not None])
    finite = [name for job in done[-1:] for name, x in job.integrals.items() if isfinite(x)]
    channel, unit, factor = meter(finite, {name: account.unit_of(name) for name in finite})
    energy = [f"{channel}, in {unit}" if unit else f"{channel} \u00d7 hours"] * bool(channel)

    def row(job: WholeCycle) -> list[str]:
        end = account.extent[1] if job.end is None else job.end
        start = _zooming(account, wording.moment(job.start), job.start, end)
        if job.end is None:
            return [start, "not finished", *[""] * (len(energy) + 1)]
        integrals = [figure(factor * job.integrals.get(channel, inf))] * len(energy)
        return [start, wording.moment(end, job.start), wording.length(end - job.start), *integrals]

    rows = [["Start", "End", "Length", *energy]]
    summary = len(done) > 1 and f"{len(done):,} finished, {wording.length(lengths.sum())} in all"
    return card(
        "cycles",
        "Cycles",
        scrolling(rows + list(map(row, jobs[-most:]))),
        rest(len(jobs), most, "cycles", "last"),
        note=f"{summary}: {_usually(account, lengths)}." if summary else "",
    )


def listed(account: Account, most: int) -> tuple[list[Incident], list[Incident]]:
    """The longest alarms and the last notices, in order."""
    alarms = [account.alarms[at] for at in _longest(account.alarm_lengths, most)]
    return alarms, account.notices[-most:]


def alarms(account: Account, most: int) -> Markup:
    alarms, notices = listed(account, most)
    rows = [incident_row(account, each, at) for at, each in enumerate(alarms + notices)]
    parts = [tag("p", tag("span", "No alarms", class_="badge good"))]
    if alarms:
        parts = [scrolling([["Start", "Length", "Cause"], *rows[: len(alarms)]])]
    left_out = rest(len(account.alarms), most, "alarms", "longest")
    if notices:
        brief = [["When", "Cause"], *(row[::2] for row in rows[len(alarms) :])]
        summary = tag("summary", f"Notices of brief events: {len(account.notices):,}")
        some = rest(len(account.notices), most, "notices", "last")
        left_out = html(left_out, tag("details", summary, scrolling(brief), some, id="notices"))
    return card("alarms", "Alarms", *parts, left_out)


def incident_row(account: Account, incident: Incident, number: int | None) -> list[str]:
    """Its start, its length and its cause. With its `number` among the listed, it is a link."""
    wording, later = account.wording, incident.records[1:]
    start = wording.moment(incident.start)
    length = wording.length(np.diff(account.pieces(incident)).sum())
    changes = [f"then: {each.message}" for each in later[-1:] if each.message]
    return [
        start if number is None else link(start, account.name, alarm=number),
        noted(length, "not seen to end" * (incident.end == inf)),
        noted(sentence_of(incident), *changes),
    ]


def sentence_of(incident: Incident) -> str:
    return incident.records[0].message or ", ".join(incident.channels)


def episodes(account: Account, most: int) -> Markup:
    wording, (starts, ends, states) = account.wording, account.visits
    rows = [["State", "Start", "End", "Length"]]
    for at in _longest(account.lengths, most):
        start, end = float(starts[at]), float(ends[at])
        times = _zooming(account, wording.moment(start), start, end), wording.moment(end, start)
        rows.append([state_name(account.states, states[at]), *times, wording.length(end - start)])
    some = rest(len(starts), most, "stays", "longest")
    return card("episodes", "Every stay" if len(starts) <= most else "Stays", scrolling(rows), some)


def _longest(lengths: Array, most: int) -> IntArray:
    return np.sort(np.argsort(-lengths, kind="stable")[:most])


def _usually(account: Account, lengths: Sequence[float] | Array) -> str:
    usual, longest = (account.wording.length(at) for at in np.quantile(lengths, [0.5, 1]))
    if len(lengths) == 1:
        return longest
    return f"usually {usual}, at most {longest}" if usual != longest else f"each {longest}"


def _zooming(account: Account, text: str, start: float, end: float) -> Markup:
    margin = (end - start) / 4
    return link(text, account.name, start=round(start - margin, 3), end=round(end + margin, 3))
