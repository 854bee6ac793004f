// What a page shows is in its address, so that Back, reload and links all keep it.
import { thrifty } from "./live.js";
import { address, byId, fill, make } from "./parts.js";

const SPANS = [
  [60, "minute"], [900, "15 minutes"], [3600, "hour"], [8 * 3600, "8 hours"],
  [86400, "24 hours"], [7 * 86400, "7 days"], [30 * 86400, "30 days"], [90 * 86400, "90 days"],
];
const LONGEST = 400 * 86400;
const SETTLE_MS = 200;

export const view = () => Object.fromEntries(new URLSearchParams(location.search));

/** A small step, such as a letter typed, takes no place of its own in the browser's history. */
export function go(changes, { small = false } = {}) {
  const target = address(location.pathname.split("/").pop() || "./", { ...view(), ...changes });
  history[small ? "replaceState" : "pushState"](null, "", target);
  dispatchEvent(new Event("viewchange"));
}

export const pageNumber = () => Math.min(1e6, Math.max(1, Math.floor(Number(view().page)) || 1));

/** Wires the search box, the routes' buttons and the pager of a page that lists things. */
export function followFilters() {
  const search = byId("search");
  const restore = () => (search.value = view().search ?? "");
  for (const event of ["popstate", "pageshow"]) addEventListener(event, restore);
  restore();
  search.addEventListener("input", () => go({ search: search.value, page: null }, { small: Boolean(view().search) }));
  byId("routes").addEventListener("click", ({ target }) => {
    if (target.closest("button")) go({ route: target.closest("button").value, page: null });
  });
  const turn = (by) => () => {
    go({ page: pageNumber() + by > 1 ? pageNumber() + by : null });
    search.closest("section").scrollIntoView();
  };
  byId("previous").addEventListener("click", turn(-1));
  byId("next").addEventListener("click", turn(1));
}

/** The span that charts show: the menu's, or a zoom. It fetches what lies in it. */
export class Span {
  constructor(path, automatic) {
    Object.assign(this, { ask: thrifty(path), automatic, charts: [], past: null });
    byId("span").addEventListener("change", ({ target }) => go({ span: target.value, until: null }));
    for (const event of ["popstate", "pageshow"]) addEventListener(event, () => this.showMenu());
    this.showMenu();
  }

  showMenu() {
    const { span = "", until } = view();
    const option = (value, text) => make("option", { value }, text);
    const own = until || (span && !SPANS.some(([length]) => length === Number(span)));
    const zoomed = own ? [make("option", { value: "zoomed", disabled: "" }, "Zoomed")] : [];
    fill("span", option("", this.automatic), ...SPANS.map(([length, text]) => option(length, `Last ${text}`)), ...zoomed);
    byId("span").value = own ? "zoomed" : span;
  }

  /** A chart that shares the span. */
  chart(element) {
    const bounds = () =>
      this.past.dated ? [this.latest - LONGEST, Math.max(this.latest, this.past.until)] : [this.past.since, this.past.until];
    const chart = new Chart(element, { bounds, onRange: (range) => this.zoom(range) });
    this.charts.push(chart);
    return chart;
  }

  zoom(range) {
    for (const chart of this.charts) chart.setRange(range);
    if (!this.past.dated) return;
    const round = (seconds) => Math.round(1000 * seconds) / 1000;
    const { span: menu, until } = view();
    if (!until) this.unzoomed = menu;
    const changes = range
      ? { span: round(range[1] - range[0]), until: round(range[1]) }
      : { span: this.unzoomed, until: null };
    clearTimeout(this.gesture);
    this.gesture = setTimeout(() => {
      this.gesture = null;
      go(changes, { small: Boolean(until && range) });
    }, SETTLE_MS);
  }

  /** A change in `subject` makes the last answer out of date. */
  async fetch(query, paused, subject) {
    const { span, until } = view();
    const end = until ?? (paused && this.past?.dated ? this.latest : null);
    this.past = await this.ask({ ...query, span, until: end }, paused, subject);
    if (!(paused && this.latest)) this.latest = this.past.now;
    if (!this.gesture) {
      this.showMenu();
      const { dated, since, until: end } = this.past;
      if (dated) for (const chart of this.charts) chart.zoomed = until ? [since, end] : null;
    }
    byId("span").hidden = !this.past.dated;
    return this.past;
  }
}
