// The lanes of a sensor's two charts.
import { muted } from "./parts.js";
import { duration, percent } from "./words.js";

const MOST_CHANNELS = 24;
const MOST_STATES = 8;

export function readingLanes(sensor, past, states) {
  const { x, mean, low, high, surprise } = past.curves;
  const own = states.lane(past, past.dated);
  const bars = own.bars.map(([start, end, colour, name, height]) => [
    start, end, colour, past.dated ? `${name}, ${duration(end - start)}` : name, height,
  ]);
  const bands = bars.map((bar) => bar.slice(0, 4));
  const blamed = (name) => sensor.alarm && sensor.alarm_channels.includes(name);
  const marksOf = (name) => own.marks.filter((_, n) => past.alarms[n][3]?.includes(name));
  const channels = past.channels
    .map((name, n) => ({
      name: [name, muted(sensor.units?.[n] ? ` ${sensor.units[n]}` : "")],
      marked: blamed(name),
      height: past.channels.length > 2 ? 84 : 150,
      symbols: sensor.symbols?.[n] ?? undefined,
      line: { x, y: mean[n], low: low[n], high: high[n] },
      bands,
      marks: marksOf(name),
    }))
    .sort((a, b) => (past.channels.length > MOST_CHANNELS ? b.marked - a.marked : 0))
    .slice(0, MOST_CHANNELS);
  if (sensor.warm_up) return channels;
  return [
    { name: "state", height: 44, ...own, bars },
    ...channels,
    { name: ["surprise", muted(" nats")], height: 64, line: { x, y: surprise }, marks: own.marks },
  ];
}

/** For the states that were visited most. None if no reading of the span has its probabilities. */
export function probabilityLanes(past, states) {
  const { x, filtered, smoothed } = past.curves;
  if (!filtered[0]?.some((share) => share !== null)) return [];
  const visits = (state) => past.seconds[state] ?? 0;
  const shown = new Set([...past.states].sort((a, b) => visits(b) - visits(a)).slice(0, MOST_STATES));
  const lane = (state, n) => ({
    name: states.label(state),
    height: 48,
    limits: [0, 1],
    format: percent,
    line: { x, y: filtered[n] },
    area: { x, y: smoothed[n], colour: states.colour(state) },
  });
  const listed = states.legend.map(({ state }) => state).filter((state) => shown.has(state));
  return listed.map((state) => lane(state, past.states.indexOf(state)));
}
