// A sensor's states, by its legend, from the lowest level. A state has a height as well as a colour.
import { make } from "./parts.js";
import { duration, figure, moment, percent } from "./words.js";

const NUMBERED = /^\d+$/;
const SLIGHT = 1e-4; // of another state's level: such a one is named as 0

export class States {
  constructor({ legend }) {
    const placed = legend.map((entry, place) => ({ ...entry, place })); // in the model
    this.legend = placed.sort((a, b) => a.level - b.level);
    this.entries = new Map(this.legend.map((entry, rank) => [entry.state, { ...entry, rank }]));
  }

  /** A state of an earlier model has no colour of its own. */
  colour(state) {
    return this.entries.has(state) ? Chart.state(this.entries.get(state).colour) : "muted";
  }

  height(state) {
    const rank = this.entries.get(state)?.rank;
    return rank === undefined || this.legend.length < 2 ? 0.65 : 0.3 + (0.7 * rank) / (this.legend.length - 1);
  }

  ownName(state) {
    return NUMBERED.test(state) ? `state ${state}` : state;
  }

  /** A number alone tells people nothing, so it comes with its level. */
  name(state) {
    const { name, level = null, channel } = this.entries.get(state) ?? {};
    if (name || !NUMBERED.test(state) || level === null) return name || this.ownName(state);
    const slight = this.legend.some((other) => Math.abs(level) < SLIGHT * Math.abs(other.level));
    return `state ${state} (${channel} ≈ ${figure(slight ? 0 : level, 3)})`;
  }

  briefLabel(state) {
    return this.label(state, this.entries.get(state)?.name ?? this.ownName(state));
  }

  label(state, text = this.name(state)) {
    const style = `background: var(--${this.colour(state)}); --height: ${this.height(state)}`;
    return make("span", { class: "state" }, make("i", { class: "key", style }), text);
  }

  /** The parts of a chart's lane. */
  lane({ bars, alarms, cycles = [] }, dated) {
    const cycle = (start, end, finished) =>
      finished ? `cycle of ${duration(end - start)}, from ${moment(start)}` : `cycle since ${moment(start)}`;
    return {
      bars: bars.map(([start, end, state]) => [start, end, this.colour(state), this.name(state), this.height(state)]),
      marks: alarms.map(([start, end, message]) => [start, end, dated ? `Alarm: ${message}` : "Alarm"]),
      braces: cycles.map(([start, end, finished]) => [start, end, cycle(start, end, finished)]),
    };
  }

  /** The share of work in the time with data or, if nothing tells work from rest, the commonest state's. */
  utilisation(seconds) {
    const known = Object.entries(seconds).filter(([state]) => this.entries.has(state));
    const sum = (entries) => entries.reduce((total, [, length]) => total + length, 0);
    if (!sum(known)) return null;
    const ofWork = this.legend[0].rest !== null;
    const counted = ofWork
      ? known.filter(([state]) => !this.entries.get(state).rest)
      : known.sort((a, b) => b[1] - a[1]).slice(0, 1);
    const share = sum(counted) / sum(known);
    return { share, text: percent(share), length: sum(counted), of: ofWork ? null : counted[0][0] };
  }
}
