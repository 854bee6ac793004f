// One sensor's page.
import { probabilityLanes, readingLanes } from "./charts.js";
import { attempt, control } from "./control.js";
import { showAlarms, showCycles, showEpisodes, showLearning, showStates } from "./lists.js";
import { ask, keepLive, Refusal } from "./live.js";
import { address, badge, byId, fill, keyName, make, muted, pageOf, show, tile } from "./parts.js";
import { States } from "./states.js";
import { Span, view } from "./view.js";
import { condition, duration, inWords, moment, percent, timeInState, timeLeft, warmUp, whole } from "./words.js";

const { key = "", route } = view();
const span = new Span("data/past", "Latest");
const [readings, probabilities] = ["readings", "probabilities"].map((id) => span.chart(byId(id)));
let sensor;

function showHeading(canControl) {
  const badges = condition(sensor);
  const normal = sensor.state !== null && !sensor.alarm && !sensor.stale;
  fill("condition", ...(normal ? [badge("Normal", "good")] : []), ...badges);
  fill("route", ...(sensor.route ? [make("a", { href: address("./", { route: sensor.route }) }, sensor.route), " /"] : []));
  const since = sensor.alarm_since ? [muted(` since ${moment(sensor.alarm_since)}`)] : [];
  const accept = canControl ? [control("accept", sensor)] : [];
  fill("why", make("div", {}, ...inWords(sensor.alarm_kind, sensor.alarm_message), ...since), ...accept);
  show("why", sensor.alarm);
  const steerable = canControl && sensor.legend.length;
  fill("steering", ...(steerable && sensor.learns ? [control(sensor.frozen ? "resume" : "freeze", sensor)] : []));
  show("rename", steerable);
}

function showTiles(past, states) {
  const { state, stale, cycle, reported, time, silent_seconds: silent } = sensor;
  const use = states.utilisation(past.seconds);
  const usual = sensor.stay_left === undefined ? "" : `likely ${duration(sensor.stay_left)} more`;
  const tiles = [
    sensor.warm_up && tile("Warming up", warmUp(sensor), { note: "readings before its states appear" }),
    state !== null && tile(stale ? "Last state" : "State", states.label(state), { note: `${percent(sensor.confidence)} sure` }),
    state !== null && !stale && tile("In this state", timeInState(sensor), { note: cycle ? "" : usual }),
    cycle && tile("Cycle", timeLeft(cycle), { note: cycle.start && `started at ${moment(cycle.start)}` }),
    use?.of === null && tile("Utilisation", use.text, { note: past.dated && `${duration(use.length)} of work in this span` }),
    tile("Last report", moment(reported ?? time), {
      kind: stale ? "warning" : "",
      note: silent >= 5 && !stale ? `${duration(silent)} ago` : `${whole(sensor.readings)} readings`,
    }),
  ];
  fill("tiles", ...tiles.filter(Boolean));
}

function showCharts(past, states) {
  const content = { extent: [past.since ?? 0, past.until ?? 1], dated: past.dated, unit: "reading" };
  const lanes = probabilityLanes(past, states);
  fill("legend", ...states.legend.map(({ state }) => states.label(state)));
  fill("lag", `smoothed, ${whole(sensor.lag)} later`);
  show("probabilities-card", lanes.length);
  readings.draw({ ...content, lanes: readingLanes(sensor, past, states) });
  probabilities.draw({ ...content, lanes });
  const before = past.earlier && make("a", { href: pageOf(sensor, { until: past.earlier }) }, "Show what came before");
  fill("outage", ...(before ? [`No data for ${duration(past.since - past.earlier)} before this. `, before] : []));
}

function askForNames() {
  const states = new States(sensor);
  const field = ({ state, name }) => {
    const input = make("input", { "data-state": state, value: name ?? "", maxlength: 60, placeholder: states.ownName(state) });
    const unnamed = new States({ legend: sensor.legend.map((entry) => ({ ...entry, name: null })) });
    return make("label", {}, unnamed.label(state), input);
  };
  byId("fields").replaceChildren(...states.legend.map(field));
  show("misnamed", false);
  byId("naming").showModal();
}

async function saveNames(event) {
  event.preventDefault();
  const inputs = [...byId("fields").querySelectorAll("input")];
  const names = Object.fromEntries(inputs.map(({ dataset, value }) => [dataset.state, value]));
  if (await attempt("name", { key, route, names }, "misnamed")) byId("naming").close();
}

fill("key", keyName(key));
document.title = `${key} · streamhmm`;
byId("rename").addEventListener("click", askForNames);
byId("cancel").addEventListener("click", () => byId("naming").close());
byId("naming").addEventListener("submit", saveNames);

keepLive(async (status, paused) => {
  let past, refusal;
  try {
    if (!(paused && sensor)) sensor = await ask("data/sensor", { key, route });
    past = await span.fetch({ key, route }, paused, [sensor.states, sensor.state, sensor.alarm, sensor.warm_up && sensor.readings]);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    refusal = error.message;
  }
  fill("notice", refusal ? `${refusal[0].toUpperCase()}${refusal.slice(1)}.` : "");
  show("notice", refusal);
  for (const id of ["figures", "condition", "steering"]) show(id, !refusal);
  if (refusal) return;

  const states = new States(sensor);
  show("tables", states.legend.length);
  showHeading(status.control && !paused);
  showTiles(past, states);
  showCharts(past, states);
  showStates(sensor, past, states);
  showCycles(sensor, past);
  showAlarms(sensor, past);
  showEpisodes(sensor, past, states);
  showLearning(sensor, states);
});
