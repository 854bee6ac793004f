// What needs attention, and the plant's timeline. The server searches and pages the sensors.
import { control } from "./control.js";
import { ask, keepLive } from "./live.js";
import { address, byId, cell, fill, linkTo, make, meter, muted, routeButtons, row, show, tile } from "./parts.js";
import { States } from "./states.js";
import { followFilters, go, pageNumber, Span, view } from "./view.js";
import { condition, duration, inWords, moment, timeInState, timeLeft, warmUp, whole } from "./words.js";

const PAGE = 50;
const span = new Span("data/timeline", "Latest");
const chart = span.chart(byId("timeline"));
const nameOf = ({ route, key }) => JSON.stringify([route, key]);
let listed = {};

function showTiles(status) {
  const count = (label, number, kind, href) => tile(label, whole(number), { kind: number ? kind : "", href });
  const searching = (search) => `${address("./", { search, span: view().span })}#plant`;
  fill(
    "tiles",
    count("Sensors", status.sensors, "", searching("")),
    count("In alarm", status.in_alarm, "alarm", searching("alarm")),
    count("Silent", status.stale, "warning", searching("silent")),
    count("Readings", status.readings),
    count("Rejected", status.rejections, "warning", status.rejections && "#rejected"),
  );
  document.title = `${status.in_alarm ? `(${status.in_alarm}) ` : ""}streamhmm`;
}

function showAttention(status, urgent, canControl) {
  const item = (sensor) => {
    const since = sensor.alarm_since ? `since ${moment(sensor.alarm_since)}` : "";
    const blanks = sensor.reported !== sensor.valued ? ", and its later reports had none" : "";
    const heard = sensor.valued ? `Its last value was at ${moment(sensor.valued)}${blanks}.` : "Its reports have no value.";
    return make(
      "li",
      { class: sensor.alarm ? "alarm" : "warning" },
      make("div", { class: "title" }, linkTo(sensor), muted(sensor.route ?? ""), ...condition(sensor), muted(since)),
      make("div", { class: "why" }, ...(sensor.alarm ? inWords(sensor.alarm_kind, sensor.alarm_message) : [heard])),
      ...(canControl && sensor.alarm ? [control("accept", sensor)] : []),
    );
  };
  const all = (search, count, shown, what) =>
    count > shown ? [make("a", { href: `./?search=${search}#plant` }, `All ${whole(count)} ${what}`)] : [];
  fill("urgent", ...urgent.map(item));
  fill(
    "further",
    ...all("alarm", status.in_alarm, urgent.filter(({ alarm }) => alarm).length, "in alarm"),
    ...all("silent", status.stale, urgent.filter(({ stale }) => stale).length, "that are silent"),
  );
  show("attention", urgent.length);
  show("calm", status.sensors && !urgent.length);
}

function showRejections({ recent_rejections: letters }) {
  const rejection = ({ time, origin, reason }) => row(cell(make("div", {}, muted(`${moment(time)}, ${origin}`)), reason));
  fill("rejections", ...letters.map(rejection).reverse());
  show("rejected", letters.length);
}

function standing(sensor, states) {
  if (sensor.state === null) return sensor.warm_up ? [`warming up, ${warmUp(sensor)}`] : [];
  if (sensor.stale) return ["last ", states.label(sensor.state)];
  const time = sensor.cycle?.remaining >= 0.5 ? `${timeLeft(sensor.cycle)} in cycle` : timeInState(sensor);
  return [states.label(sensor.state), " · ", make("span", { class: "number" }, time)];
}

function lane(sensor, strip, dated) {
  const states = new States(sensor);
  const use = strip && states.utilisation(strip.seconds);
  const note = use && [
    make("strong", {}, use.text),
    make("span", {}, use.of === null ? (dated ? duration(use.length) : "") : states.briefLabel(use.of)),
    meter(use.of === null ? "link" : "muted", use.share),
  ];
  const { span: length, until } = view();
  return {
    name: [
      make("div", { class: "title" }, linkTo(sensor, { span: length, until }), ...condition({ ...sensor, alarm_channels: [] })),
      make("div", { class: "standing" }, ...standing(sensor, states)),
    ],
    label: `The states of ${sensor.key}`,
    note: note || (strip ? "no data" : ""),
    height: 38,
    ...states.lane(strip ?? { bars: [], alarms: [] }, dated),
  };
}

/** A route's name, and its legend if its sensors have one in common. */
function caption(route, sensors) {
  const legends = sensors.filter(({ legend }) => legend.length);
  const states = legends.length ? new States(legends[0]) : null;
  const shared = new Set(legends.map(({ legend }) => JSON.stringify(legend))).size === 1;
  const legend = shared ? states.legend.map(({ state }) => states.label(state)) : [];
  return {
    name: [...(route ? [make("h3", {}, route)] : []), make("span", { class: "legend" }, ...legend)],
    note: "Utilisation",
  };
}

function showTimeline({ sensors, total }, { dated, since, until, sensors: strips }, offset) {
  const stripOf = new Map(strips.map((strip) => [nameOf(strip), strip]));
  const lanes = [...new Set(sensors.map(({ route }) => route))].flatMap((route) => {
    const own = sensors.filter((sensor) => sensor.route === route);
    return [caption(route, own), ...own.map((sensor) => lane(sensor, stripOf.get(nameOf(sensor)), dated))];
  });
  show("timeline", total);
  show("signs", total);
  chart.draw({ extent: [since, until], dated, unit: "readings", lanes });
  const none = view().search ? "No sensor matches." : "Waiting for the first reading.";
  fill("range", total ? `${whole(offset + 1)}–${whole(offset + sensors.length)} of ${whole(total)}` : none);
  show("pages", total > PAGE);
  byId("previous").disabled = offset === 0;
  byId("next").disabled = offset + PAGE >= total;
}

followFilters();
keepLive(async (status, paused) => {
  const { search, route: asked = "" } = view();
  const route = Object.hasOwn(status.routes ?? {}, asked) ? asked : "";
  const query = { search, route, offset: PAGE * (pageNumber() - 1), limit: PAGE };
  if (!paused || listed.query !== JSON.stringify(query))
    listed = { ...(await ask("data/overview", query)), query: JSON.stringify(query) };
  if (query.offset && listed.total && !listed.sensors.length)
    return go({ page: Math.ceil(listed.total / PAGE) }, { small: true });
  const past = await span.fetch(query, paused, listed.sensors.map(nameOf));
  showTiles(status);
  showAttention(status, listed.urgent, status.control && !paused);
  fill("routes", ...routeButtons(status, route));
  showTimeline(listed, past, query.offset);
  showRejections(status);
});
