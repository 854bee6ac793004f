// A sensor's three charts. Each is a stack of lanes over one axis of time, with bands behind them.
import { stateHeight, stateName } from "./parts.js";

const GAP = 22; // pixels above a lane, for its title
const MARGIN = { l: 46, r: 8, t: 0, b: 40 };
const VALUE_AXIS = {
  tickmode: "auto",
  nticks: 4,
  ticklabelstandoff: 3,
  automargin: "left",
  fixedrange: true,
  hoverformat: ".6~g",
};
const NOTHING = { x: [], y: [] }; // an axis with no trace is dropped, and so is one laid over it
const MOST_STATES = 8;
const OUTAGE = 5; // times the spacing that nine readings in ten keep, as in a report
const DATED = 1e9; // seconds: a clock that leaps so far had not been set

const stroke = (colour) => ({ color: colour, width: 1.2 });

/** The last `span` readings, over their own times, or over their indexes if most have none. */
export function recent({ history, readings }, span) {
  const past = eachColumn(history, (column) => column.slice(-span));
  const known = past.time.filter((at) => at !== null);
  if (new Set(known.map((at) => Math.round(1000 * at))).size <= past.time.length / 20)
    return { ...past, x: past.time.map((_, t) => readings - past.time.length + t) };
  // A reading with no time, or a little late, stands with the one before it.
  const usual = usualSpacing(known);
  let [first, last] = [0, known[0]];
  const time = past.time.map((at, t) => {
    if (at === null) return last;
    const wasSet = at < last - OUTAGE * usual || (last < DATED && at - last > DATED);
    if (wasSet) first = t;
    return (last = wasSet ? at : Math.max(at, last));
  });
  const broken = withOutages(eachColumn({ ...past, time }, (column) => column.slice(first)));
  return { ...broken, x: broken.time.map((at) => new Date(1000 * at)), clockWasSet: first > 0 };
}

function usualSpacing(time) {
  const spacings = time.map((at, t) => at - time[t - 1]).filter((spacing) => spacing > 0);
  return spacings.sort((a, b) => a - b)[Math.floor(0.9 * (spacings.length - 1))] ?? 0;
}

function eachColumn(history, change) {
  const changed = (part, name) =>
    Array.isArray(part[0]) ? part.map((column) => change(column, name)) : change(part, name);
  return Object.fromEntries(
    Object.entries(history).map(([name, part]) => [name, changed(part, name)]),
  );
}

/** Adds empty rows in each long silence, so that no line or band is drawn across it. */
function withOutages(past) {
  const { time } = past;
  const spacings = time.map((at, t) => at - time[t - 1]);
  const usual = usualSpacing(time);
  const filler = (name, t) =>
    ({
      time: [time[t - 1] + usual, time[t] - usual, time[t] - usual],
      smoothed: [0, null, 0], // Plotly fills an area across a null
    })[name] ?? [null, null, null];
  return eachColumn(past, (column, name) =>
    column.flatMap((value, t) =>
      spacings[t] > OUTAGE * usual ? [...filler(name, t), value] : [value],
    ),
  );
}

const visited = (state) => [...new Set(state)].filter((k) => k !== null);

function band(x, flags, colour, more = {}) {
  const line = { shape: "hv", width: 0 };
  return {
    x,
    y: flags.map(Number),
    mode: "lines",
    line,
    fill: "tozeroy",
    fillcolor: colour,
    hoverinfo: "skip",
    ...more,
  };
}

function timeAxis(x, pixels) {
  const kind = x[0] instanceof Date ? { type: "date" } : { type: "linear", tickprefix: "#" };
  const ticks = {
    nticks: Math.ceil(pixels / 100),
    tickangle: 0,
    ticks: "outside",
    tickcolor: Plot.colour("line"),
  };
  const range = x.length > 1 ? [x[0], x.at(-1)] : undefined;
  return {
    ...kind,
    ...ticks,
    range,
    anchor: "free",
    position: 0,
    showgrid: false,
    fixedrange: true,
  };
}

function stack(element, x, lanes) {
  const height = lanes.reduce((sum, lane) => sum + lane.height + GAP, 0);
  const layout = {
    height: height + MARGIN.b,
    margin: MARGIN,
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    dragmode: false,
    annotations: [],
    xaxis: timeAxis(x, element.clientWidth),
  };
  const traces = [];
  let top = height;
  lanes.forEach((lane, position) => {
    top -= GAP;
    const domain = [(top - lane.height) / height, top / height];
    const [back, front] = [2 * position + 2, 2 * position + 3];
    layout[`yaxis${back}`] = { domain, range: [0, 1], visible: false, fixedrange: true };
    layout[`yaxis${front}`] = { overlaying: `y${back}`, ...VALUE_AXIS, ...lane.axis };
    layout.annotations.push({
      text: Plot.text(lane.title),
      font: { color: Plot.colour("ink") },
      showarrow: false,
      xref: "paper",
      x: 0,
      xanchor: "left",
      yref: "paper",
      y: domain[1],
      yanchor: "bottom",
    });
    traces.push(
      ...[...(lane.bands ?? []), NOTHING].map((trace) => ({ ...trace, yaxis: `y${back}` })),
    );
    traces.push(
      ...lane.traces.map((trace) => ({
        x,
        mode: x.length > 1 ? "lines" : "markers",
        ...trace,
        yaxis: `y${front}`,
      })),
    );
    top -= lane.height;
  });
  return Plot.draw(element, traces, layout);
}

/** The positions of the states that were visited most. */
export function mainStates({ states }, past) {
  const visits = states.map((_, state) => past.state.filter((at) => at === state).length);
  return [...states.keys()]
    .sort((a, b) => visits[b] - visits[a])
    .slice(0, MOST_STATES)
    .sort((a, b) => a - b);
}

function stateLane({ states }, { x, state }) {
  const step = (k) => state.map((at) => (at === k ? stateHeight(k, states.length) : 0));
  const bands = visited(state).map((k) => band(x, step(k), Plot.stateColour(k)));
  const text = state.map((k) => (k === null ? "no readings" : Plot.text(stateName(states[k]))));
  const names = { y: state.map(() => 0), text, hoverinfo: "x+text", line: { width: 0 } };
  return { title: "state", height: 26, bands, traces: [names], axis: { visible: false } };
}

function channelLane(title, y, symbols) {
  const colour = Plot.colour("ink");
  const trace = {
    y,
    name: Plot.text(title),
    line: { ...stroke(colour), shape: symbols ? "hv" : "linear" },
  };
  if (y.includes(null)) {
    // A value between two missing ones has no line to be on.
    const size = y.map((_, t) => ((y[t - 1] ?? y[t + 1] ?? null) === null ? 3 : 0));
    Object.assign(trace, {
      mode: "lines+markers",
      marker: { size, color: colour, line: { width: 0 } },
    });
  }
  const axis = symbols && {
    tickmode: "array",
    tickvals: [...symbols.keys()],
    ticktext: symbols.map(Plot.text),
  };
  return { title, traces: [trace], axis };
}

export function drawReadings(element, sensor, past) {
  const { x, state, values } = past;
  const tint = (k) =>
    band(
      x,
      state.map((at) => at === k),
      Plot.faded(Plot.stateColour(k), 0.24),
    );
  const shared = {
    height: Math.max(56, Math.min(160, 210 / values.length)),
    bands: visited(state).map(tint),
  };
  const lanes = sensor.channels.map((title, d) => ({
    ...channelLane(title, values[d], sensor.symbols?.[d]),
    ...shared,
  }));
  return stack(element, x, [stateLane(sensor, past), ...lanes]);
}

export function drawProbabilities(element, sensor, past) {
  const lanes = mainStates(sensor, past).map((state) => ({
    title: stateName(sensor.states[state]),
    height: 44,
    axis: {
      range: [0, 1.04],
      tickmode: "array",
      tickvals: [0, 1],
      ticktext: ["0", "100%"],
      hoverformat: ".1%",
    },
    traces: [
      {
        y: past.smoothed[state],
        name: "smoothed",
        line: stroke(Plot.stateColour(state)),
        fill: "tozeroy",
        fillcolor: Plot.faded(Plot.stateColour(state), 0.55),
      },
      { y: past.filtered[state], name: "filtered", line: { color: Plot.colour("ink"), width: 1 } },
    ],
  }));
  return stack(element, past.x, lanes);
}

export function drawSurprise(element, _sensor, { x, surprise, alarm }) {
  const colour = Plot.colour("alarm");
  const fillpattern = {
    shape: "/",
    size: 7,
    solidity: 0.15,
    fgcolor: Plot.faded(colour, 0.6),
    bgcolor: Plot.faded(colour, 0.1),
  };
  const traces = [{ y: surprise, name: "surprise", line: stroke(Plot.colour("ink")) }];
  return stack(element, x, [
    { title: "nats", height: 130, traces, bands: [band(x, alarm, colour, { fillpattern })] },
  ]);
}
