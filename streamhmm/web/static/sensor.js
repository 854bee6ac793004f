// One sensor's page.
import { drawProbabilities, drawReadings, drawSurprise, mainStates, recent } from "./charts.js";
import { ask, keepLive } from "./live.js";
import {
  byId,
  condition,
  fill,
  inWords,
  keyName,
  make,
  noticeRow,
  percent,
  stateLabel,
  stateStyle,
  tile,
  timeInState,
  whole,
} from "./parts.js";

const MOST_DRIFTS = 6;
const asked = new URLSearchParams(location.search);
const [key, route] = ["key", "route"].map((name) => asked.get(name) ?? "");

const signed = (number, digits) =>
  number.toLocaleString(undefined, { signDisplay: "exceptZero", ...digits });

/** A row with a state, a bar from `start` to `end` (both from 0 to 1), and figures. */
function barRow(states, state, note, [start, end], ...figures) {
  const style = `${stateStyle(state, states.length)} margin-left: ${100 * start}%; width: ${100 * (end - start)}%`;
  return make(
    "tr",
    {},
    make("td", {}, stateLabel(states[state], states), make("span", { class: "muted" }, note)),
    make("td", {}, make("div", { class: "bar" }, make("div", { style }))),
    ...figures.map((figure) => make("td", { class: "number" }, figure)),
  );
}

function showFacts(sensor) {
  const last = sensor.time && new Date(sensor.time);
  const today = last?.toDateString() === new Date().toDateString();
  fill("condition", ...condition(sensor));
  fill("why", ...inWords(sensor.alarm_kind, sensor.alarm_message));
  fill("notices", ...sensor.notices.map((each) => noticeRow(each)).reverse());
  byId("noticed").hidden = !sensor.notices.length;
  const others = `./?${new URLSearchParams({ route: sensor.route })}`;
  fill("route", make("a", { href: others }, sensor.route ?? ""), " /");
  fill(
    "tiles",
    tile("State", stateLabel(sensor.state, sensor.states)),
    tile("Confidence", sensor.state === null ? "–" : percent(sensor.confidence)),
    tile("In this state", timeInState(sensor) || "–"),
    tile("Readings", whole(sensor.readings)),
    tile("Last reading", last ? (today ? last.toLocaleTimeString() : last.toLocaleString()) : "–"),
  );
}

function showShares({ states, counts }) {
  const total = counts.reduce((sum, count) => sum + count, 0);
  const shares = counts.map((count) => count / (total || 1));
  fill("counted", `Of the ${whole(total)} smoothed readings of this run.`);
  fill(
    "shares",
    ...shares.map((share, state) => barRow(states, state, "", [0, share], percent(share))),
  );
}

/** For a model with a window: each state's level, spread and frequencies. */
function showPortraits({ states, portraits }) {
  const figures = (state) =>
    portraits.map(([name, texts]) =>
      make("div", {}, make("span", { class: "muted" }, `${name} `), texts[state]),
    );
  const row = (name, state) =>
    make("tr", {}, make("td", {}, stateLabel(name, states)), make("td", {}, ...figures(state)));
  byId("portrayed").hidden = !portraits.length;
  fill("portraits", ...(portraits.length ? states.slice(0, portraits[0][1].length).map(row) : []));
}

function showLearning({ states, channels, learned }) {
  const moves = (learned?.deviations ?? [])
    .flatMap((row, state) => row.map((deviation, channel) => ({ state, channel, deviation })))
    .filter(({ state, deviation }) => deviation !== null && state < states.length);
  const largest = new Set(
    [...moves].sort((a, b) => Math.abs(b.deviation) - Math.abs(a.deviation)).slice(0, MOST_DRIFTS),
  );
  const scale = 2 * Math.max(2, ...moves.map(({ deviation }) => Math.abs(deviation)));
  const row = ({ state, channel, deviation }) =>
    barRow(
      states,
      state,
      ` ${channels[channel]}`,
      [0.5 + Math.min(0, deviation) / scale, 0.5 + Math.max(0, deviation) / scale],
      signed(learned.shift[state][channel], { maximumSignificantDigits: 2 }),
      `${signed(deviation, { minimumFractionDigits: 1, maximumFractionDigits: 1 })} σ`,
    );
  const which =
    moves.length > MOST_DRIFTS ? `The ${MOST_DRIFTS} largest moves` : "How far each mean has moved";
  fill("learning", learned ? `${which} from the starting model.` : "Learning is off.");
  fill("drift", ...moves.filter((move) => largest.has(move)).map(row));
}

function absence(sensor, refusal) {
  if (!sensor) return refusal === 400 ? "Several routes have this key." : "No sensor has this key.";
  if (sensor.state === null)
    return "This sensor is warming up: its states appear once a model is fitted to its first readings.";
  return sensor.history.time.length
    ? ""
    : "This sensor has sent no reading since the service started.";
}

fill("key", keyName(key));
document.title = `${key} · streamhmm`;

const refresh = keepLive(async () => {
  const { value: sensor, status } = await ask("api/sensor", { key, route });
  const text = absence(sensor, status);
  byId("why").hidden = !sensor?.alarm_kind;
  byId("route").hidden = !sensor?.route;
  fill("notice", text);
  byId("notice").hidden = !text;
  byId("figures").hidden = Boolean(text);
  byId("tiles").hidden = byId("condition").hidden = !sensor;
  if (sensor) showFacts(sensor);
  if (text) return;

  const past = recent(sensor, Number(byId("span").value));
  byId("clock").hidden = !past.clockWasSet;
  fill(
    "legend",
    ...mainStates(sensor, past).map((state) => stateLabel(sensor.states[state], sensor.states)),
  );
  fill("lag", `smoothed, ${whole(sensor.lag)} later`);
  showShares(sensor);
  showPortraits(sensor);
  showLearning(sensor);
  await drawReadings(byId("readings"), sensor, past);
  await drawProbabilities(byId("probabilities"), sensor, past);
  await drawSurprise(byId("surprise"), sensor, past);
});

byId("span").addEventListener("change", refresh);
