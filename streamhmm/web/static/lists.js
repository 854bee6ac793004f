// The tables of a sensor's page.
import { around, badge, cell, fill, make, meter, muted, number, pageOf, row, show } from "./parts.js";
import { counted, duration, figure, inWords, moment, percent, seconds, timeLeft, whole } from "./words.js";

const MOST_DRIFTS = 6;
const MOST_FIGURES = 6; // channels, in one cell

const signed = (value, digits) => value.toLocaleString(undefined, { signDisplay: "exceptZero", ...digits });
const named = (name, text) => make("div", {}, muted(`${name} `), text);

function unitOf(sensor, channel) {
  return sensor.units?.[sensor.channels.indexOf(channel)] ?? "";
}

/** The figure of the channel that tells the states apart best. */
function mainFigure(sensor, values) {
  const all = Object.entries(values);
  const [name, value] = all.find(([name]) => name === sensor.legend[0]?.channel) ?? all[0] ?? [];
  return cell(name === undefined ? "" : named(name, `${figure(value)} ${unitOf(sensor, name)}`));
}

/** A cycle's energy, if a channel tells it. */
function energy({ meter: [channel, unit, factor] }, integrals) {
  const used = Object.hasOwn(integrals, channel) ? integrals[channel] : null;
  return cell(used === null ? "" : named(channel, `${figure(factor * used)} ${unit || "× h"}`));
}

/** A time that leads to the chart. */
function when(sensor, start, end) {
  return cell(make("a", { href: pageOf(sensor, around(seconds(start), seconds(end))) }, moment(start)));
}

export function showStates(sensor, past, states) {
  const lengths = new Map(Object.entries(past.seconds));
  const total = [...lengths.values()].reduce((sum, each) => sum + each, 0);
  const typical = (n) => {
    if (sensor.portraits?.length) return sensor.portraits.map(([name, texts]) => named(name, texts[n] ?? ""));
    const level = (name, channel) => {
      const [mean, spread] = [sensor.levels?.[n]?.[channel] ?? null, sensor.spreads?.[n]?.[channel] ?? null];
      const text = `${figure(mean, 3)}${spread === null ? "" : ` ± ${figure(spread, 2)}`} ${unitOf(sensor, name)}`;
      return mean === null ? [] : [named(name, text)];
    };
    return sensor.channels.slice(0, MOST_FIGURES).flatMap(level);
  };
  const line = (state) => {
    const [length, name] = [lengths.get(state) ?? 0, states.entries.get(state)?.name];
    const starts = past.starts && Object.hasOwn(past.starts, state) ? past.starts[state] : 0;
    return row(
      cell(states.briefLabel(state), make("div", {}, muted(name ? states.ownName(state) : ""))),
      cell(...(states.entries.has(state) ? typical(states.entries.get(state).place) : [muted("of an earlier model")])),
      number(past.dated ? duration(length) : counted(length, "reading"), make("div", {}, muted(past.dated ? counted(starts, "start") : ""))),
      number(percent(length / (total || 1)), meter(states.colour(state), length / (total || 1))),
    );
  };
  const former = [...lengths.keys()].filter((state) => lengths.get(state) && !states.entries.has(state));
  fill("shares", ...[...states.entries.keys(), ...former].map(line));
  const missing = past.until - past.since - total;
  const noted = past.dated && missing > 0.01 * (past.until - past.since);
  fill("missing", noted ? `No data for ${duration(missing)} of this span.` : "");
}

export function showEpisodes(sensor, { episodes = [], episode_count: count }, states) {
  const line = ({ start, end, state, seconds: length, means }) =>
    row(when(sensor, start, end), cell(states.briefLabel(state)), number(duration(length)), mainFigure(sensor, means));
  fill("episodes", ...episodes.map(line));
  fill("episode-count", count > episodes.length ? `The last ${whole(episodes.length)} of ${whole(count)}` : "");
  show("episodes-card", episodes.length);
}

export function showCycles(sensor, { finished = [], cycles = [] }) {
  const line = ({ start, end, seconds: length, integrals }) =>
    row(when(sensor, start, end), number(duration(length)), energy(sensor, integrals));
  const running = sensor.cycle && cycles.some(([, , ended]) => !ended);
  const present = running ? [row(cell(moment(sensor.cycle.start)), number(badge("Running", "good")), cell(sensor.cycle.remaining === null ? "" : timeLeft(sensor.cycle)))] : [];
  fill("cycles", ...present, ...finished.map(line));
  show("cycles-card", running || finished.length);
}

export function showAlarms(sensor, { told = [], notices = [] }) {
  const all = [...told, ...notices.map((notice) => ({ ...notice, start: seconds(notice.time), brief: true }))];
  const line = ({ start, end, seconds: length, kind, message, brief }) =>
    row(
      when(sensor, start, end),
      cell(...inWords(kind, message)),
      number(brief ? muted("notice") : end === null ? badge("Still on", "alarm") : duration(length)),
    );
  fill("told", ...all.sort((a, b) => b.start - a.start).map(line));
  show("told-card", all.length);
}

export function showLearning({ legend, channels, learned, frozen }, states) {
  const moves = (learned?.deviations ?? [])
    .flatMap((own, state) => own.map((deviation, channel) => ({ state, channel, deviation })))
    .filter(({ state, deviation }) => deviation !== null && state < legend.length);
  const size = ({ deviation }) => Math.abs(deviation);
  const largest = new Set([...moves].sort((a, b) => size(b) - size(a)).slice(0, MOST_DRIFTS));
  const scale = 2 * Math.max(2, ...moves.map(size));
  const line = ({ state, channel, deviation }) =>
    row(
      cell(states.briefLabel(legend[state].state), muted(` ${channels[channel]}`)),
      cell(meter(states.colour(legend[state].state), 0.5 + Math.max(0, deviation) / scale, 0.5 + Math.min(0, deviation) / scale)),
      number(signed(learned.shift[state][channel] ?? 0, { maximumSignificantDigits: 2 })),
      number(`${signed(deviation, { minimumFractionDigits: 1, maximumFractionDigits: 1 })} σ`),
    );
  const which = moves.length > MOST_DRIFTS ? `The ${MOST_DRIFTS} largest moves` : "How far each mean has moved";
  fill("learning", `${frozen ? "Learning is frozen. " : ""}${learned ? `${which} from the starting model.` : "Learning is off."}`);
  fill("drift", ...moves.filter((move) => largest.has(move)).map(line));
}
