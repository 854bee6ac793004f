"""What a page of several sensors opens with."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamhmm.presentation import words
from streamhmm.presentation.markup import Markup, html, tag
from streamhmm.web.legend import legend_of
from streamhmm.web.report import answer, pieces
from streamhmm.web.report.account import Account
from streamhmm.web.report.pieces import card, link, noted, rest, scrolling, state_name, tally
from streamhmm.web.report.verdict import VERDICTS, grade_of
from streamhmm.web.report.wording import figure

MOST_SENSORS = 1000
MOST_ALARMS = 100
_MOST_STATES = 4  # in a sensor's row
_SLIGHT = 1e-4  # of the highest level: a lower one is given as 0


def ranked(accounts: Sequence[Account]) -> list[Account]:
    """Those with most alarms first, then those with no data, then the worst fits."""

    def need(account: Account) -> tuple[int, bool, int]:
        return len(account.alarms), not len(account.lengths), grade_of(account.reasons) or 0

    return sorted(accounts, key=need, reverse=True)


def verdict(accounts: Sequence[Account]) -> Markup:
    grades = Counter(grade_of(account.reasons) for account in accounts)
    silent = sum(not len(account.lengths) for account in accounts)
    counts = [f"{how} for {grades[grade]:,}" for grade, how in enumerate(VERDICTS) if grades[grade]]
    sentences = [f"The model fits {', '.join(counts).replace('fits ', '')}."] * bool(counts)
    sentences += [f"{words.counted(silent, 'sensor')} gave no data."] * bool(silent)
    if unjudged := grades[None] - silent:
        sentences.append(f"The fit is not judged for {unjudged:,}.")
    alarmed = sum(bool(account.alarms) for account in accounts)
    heading = f"{f'{alarmed:,}' if alarmed else 'None'} of {len(accounts):,} sensors had an alarm"
    style = "card " + ("alarm" if alarmed else "good" if grades[0] == len(accounts) else "warning")
    return tag(
        "section", tag("h2", heading), tag("p", " ".join(sentences)), class_=style, id="verdict"
    )


def tiles(accounts: Sequence[Account]) -> Markup:
    jobs, alarms = (
        sum(len(getattr(each, name)) for each in accounts) for name in ("jobs", "alarms")
    )
    return pieces.tiles(
        [tally(len(accounts), "sensor"), tally(jobs, "cycle"), tally(alarms, "alarm")]
    )


def sensors(accounts: Sequence[Account], drawn: int) -> Markup:
    """The first `drawn` have parts of their own."""
    rows = [["Sensor", "Total time in each state", "Cycles", "Alarms"]]
    for at, account in enumerate(accounts[:MOST_SENSORS]):
        name = link(account.name, account.name) if at < drawn else account.name
        in_alarm = account.wording.length(account.alarm_lengths.sum()) * bool(account.alarms)
        counts = f"{len(account.jobs):,}", noted(f"{len(account.alarms):,}", in_alarm)
        rows.append([html(name, " ", answer.badge(account)), _times(account), *counts])
    room = f"There is room for the parts of {drawn:,} of {len(accounts):,} sensors: "
    note = f"{room}name any other with --sensor." * (drawn < len(accounts))
    some = rest(len(accounts), MOST_SENSORS, "sensors", "that most need a look")
    return card("sensors", "Sensors", scrolling(rows), some, note=note)


def alarms(accounts: Sequence[Account], drawn: int, most: int) -> str:
    """The longest of all. Each leads to its sensor's chart, which lists its `most` longest."""
    found = [
        (length, at, alarm)
        for at, account in enumerate(accounts)
        for length, alarm in zip(account.alarm_lengths, account.alarms, strict=True)
    ]
    longest = sorted(found, key=lambda each: -each[0])[:MOST_ALARMS]
    rows = [["Start", "Sensor", "Length", "Cause"]]
    for _, at, alarm in sorted(longest, key=lambda each: each[2].start):
        listed = answer.listed(accounts[at], most)[0] if at < drawn else []
        number = next((n for n, each in enumerate(listed) if each is alarm), None)
        start, *others = answer.incident_row(accounts[at], alarm, number)
        rows.append([start, accounts[at].name, *others])
    some = rest(len(found), MOST_ALARMS, "alarms", "longest")
    return card("alarms", "Alarms of all the sensors", scrolling(rows), some) if found else ""


def _times(account: Account) -> Markup:
    length, totals = account.wording.length, account.totals
    used = np.unique(account.visits.state)
    main = np.sort(used[np.argsort(-totals[used], kind="stable")[:_MOST_STATES]])
    levels = _levels(account)
    parts = [
        (html(state_name(account.states, at), levels.get(account.states[at], "")), totals[at])
        for at in main
    ]
    if others := len(used) - len(main):
        parts.append((html(f"{others} more"), totals.sum() - totals[main].sum()))
    parts += [(html("no data"), account.no_data)] * bool(account.no_data)
    times = (tag("span", name, " ", tag("strong", length(time)), " ") for name, time in parts)
    return tag("div", *times, class_="times")


def _levels(account: Account) -> dict[str, str]:
    """Of the model's states that have only a number, which tells people nothing."""
    if not (account.model and any(map(str.isdigit, account.states))):
        return {}
    known = [each for each in legend_of(account.model, None, {}) if np.isfinite(each.level)]
    least = _SLIGHT * max((abs(each.level) for each in known), default=0)
    return {
        each.state: f" ({each.channel} ≈ {figure(each.level * (abs(each.level) >= least))})"
        for each in known
        if each.state.isdigit()
    }
