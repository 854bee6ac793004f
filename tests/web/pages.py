"""What a page's charts hold and paint."""

import time

import numpy as np
from playwright.sync_api import expect

from tests.brokers import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)

_LANES = """element => element.chart?.content?.lanes.map(({name, note, format, ...lane}, n) =>
    ({...lane, name: element.chart.rows[n].name.textContent.trim()})) ?? []"""
_PAINT = """(canvas, share) => {
    const left = canvas.closest(".chart").chart.left;
    const x = devicePixelRatio * (left + share * (canvas.clientWidth - left));
    return [...canvas.getContext("2d").getImageData(x, canvas.height - 2, 1, 1).data];
}"""


def until(look):
    """The first of its results that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def lanes(page, chart="readings"):
    """By name."""
    return {
        each["name"]: each for each in until(lambda: page.locator(f"#{chart}").evaluate(_LANES))
    }


def line(page, name, chart="readings", part="line"):
    return np.array(lanes(page, chart)[name][part]["y"], float)


def shown(page, chart="readings"):
    """The two ends of its axis."""
    lanes(page, chart)
    return page.locator(f"#{chart}").evaluate("element => element.chart.range")


def paint(page, share, chart="readings"):
    """The colour at the foot of the first lane, so far along; None where no bar is."""
    *colour, opacity = page.locator(f"#{chart} canvas:visible").first.evaluate(_PAINT, share)
    return "#" + bytes(colour).hex() if opacity == 255 else None


def colour(page, name):
    script = "name => getComputedStyle(document.body).getPropertyValue(name)"
    return page.evaluate(script, f"--{name}")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def sensors(page):
    return page.locator("#timeline a")


def row(page, key):
    return page.locator("#timeline .lane", has=page.get_by_role("link", name=key, exact=True))
