// Shows the part that the address names, so that Back and a reload come to the same place:
// #sensor=KEY, with &alarm=N for one of its listed alarms, and &start=X&end=X for a zoom.
const report = JSON.parse(document.getElementById("data").textContent);
const chooser = document.querySelector("header select");
const views = [...(report.strips ? [null] : []), ...report.sensors]; // null is all the sensors
const templates = [...document.querySelectorAll("template")];
const parts = [document.querySelector(".part"), ...templates.map((each) => each.content.firstChild)];
const charts = new Map();

const place = () => new URLSearchParams(location.hash.slice(1));
const address = (sensor) => `#${sensor ? new URLSearchParams({ sensor: sensor.name }) : "all"}`;

function make(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function barsOf({ bars, states, colours }) {
  return bars.map(([start, end, state, height]) => [start, end, colours[state], states[state], height]);
}

/** Of the states that any of these sensors, which share their names, has been in. */
function legend(sensors) {
  const { states, colours } = sensors[0];
  const used = [...new Set(sensors.flatMap(({ bars }) => bars.map(([, , state]) => state)))].sort((a, b) => a - b);
  const entry = (state) => ({ className: "state", textContent: states[state], style: `--colour: var(--${colours[state]})` });
  return used.map((state) => make("span", entry(state)));
}

function stateLane(sensor, name) {
  const marks = sensor.marks.map(([start, end]) => [start, end, "alarm"]);
  return { name, label: `the states of ${sensor.name}`, bars: barsOf(sensor), marks };
}

/** With an alarm chosen, its channels come first, and only they are marked. */
function sensorLanes(sensor, chosen) {
  const rank = ({ name }) => (chosen?.channels.includes(name) ? chosen.channels.indexOf(name) : Infinity);
  const bands = barsOf(sensor);
  const lanes = sensor.tracks.map(({ name, symbol, spans, line, symbols }) => ({
    name: symbol === undefined ? name : `${name}: ${symbol}`,
    rank: rank({ name }),
    marked: rank({ name }) < Infinity,
    marks: (chosen ? [chosen] : sensor.incidents)
      .filter(({ channels, span }) => channels.includes(name) && (chosen || span[0] < span[1]))
      .map(({ span, sentence }) => [...span, sentence]),
    ...(line
      ? { line, symbols, bands, height: sensor.tracks.length > 4 ? 90 : 150 }
      : { bars: spans.map((span) => [...span, "muted", symbol]), height: 20 }),
  }));
  lanes.sort((a, b) => a.rank - b.rank || 0);
  const cycles = { name: "cycles", height: 12, bars: sensor.jobs.map((job) => [...job, "ink", "a cycle"]) };
  return [stateLane(sensor, legend([sensor])), ...(sensor.jobs.length ? [cycles] : []), ...lanes];
}

/** Sensors with no times cannot share an axis with those that have some. */
function overview() {
  const unit = report.strips.some((each) => each.unit === "date") ? "date" : report.strips[0].unit;
  const strips = report.strips.filter((each) => each.unit === unit);
  const extent = [Math.min, Math.max].map((pick, end) => pick(...strips.map((each) => each.extent[end])));
  const kind = ({ states }) => JSON.stringify(states);
  const lanes = [...new Set(strips.map(kind))].flatMap((states) => {
    const alike = strips.filter((each) => kind(each) === states);
    const link = (each) => make("a", { href: address(each), textContent: each.name });
    return [{ name: legend(alike) }, ...alike.map((each) => stateLane(each, link(each)))];
  });
  return { unit, extent, lanes };
}

function remember(range) {
  const here = place();
  ["start", "end"].forEach((name, at) => here.set(name, range ? range[at] : ""));
  history.replaceState(null, "", `#${here}`);
}

function draw(sensor, here) {
  const element = document.getElementById("timeline");
  if (!element) return;
  if (!charts.has(sensor)) charts.set(sensor, new Chart(element, { timeZone: report.zone, onRange: remember }));
  const chosen = sensor?.incidents[here.get("alarm")];
  const { unit, extent, lanes } = sensor ? { ...sensor, lanes: sensorLanes(sensor, chosen) } : overview();
  const zoom = ["start", "end"].map((name) => parseFloat(here.get(name)));
  document.getElementById("chosen").textContent = chosen?.sentence ?? "";
  charts.get(sensor).draw({ extent, lanes, unit, dated: unit === "date" });
  charts.get(sensor).setRange(zoom[0] < zoom[1] ? zoom : here.has("start") ? null : (chosen?.range ?? null));
}

function show() {
  const here = place();
  const at = Math.max(0, views.findIndex((sensor) => sensor?.name === here.get("sensor")));
  const shown = document.querySelector(".part");
  if (shown !== parts[at]) shown.replaceWith(parts[at]);
  chooser.selectedIndex = at;
  const [name, heading] = [views[at]?.name ?? "all sensors", document.getElementById("sensor")];
  const isTheFiles = !report.strips && heading.previousSibling.textContent.startsWith(`${name}.`);
  heading.textContent = isTheFiles ? "" : `: ${name}`;
  draw(views[at], here);
  document.body.ariaBusy = "false";
}

/** Only a click scrolls: after Back or a reload, the browser knows where the page stood. */
function go(hash) {
  if (hash !== location.hash) history.pushState(null, "", hash);
  show();
  if (place().has("alarm") || place().has("start")) document.getElementById("readings").scrollIntoView();
  else scrollTo(0, 0);
}

document.addEventListener("click", (event) => {
  const row = getSelection().isCollapsed ? event.target.closest("tr") : null;
  const link = event.target.closest("a") ?? row?.querySelector("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.hash);
});
chooser.append(...views.map((sensor) => make("option", { textContent: sensor?.name ?? "All sensors" })));
chooser.parentElement.hidden = !report.strips;
chooser.addEventListener("change", () => go(address(views[chooser.selectedIndex])));
addEventListener("popstate", show);
addEventListener("pageshow", show);
