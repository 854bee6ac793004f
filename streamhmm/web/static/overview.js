// The list of sensors. The server searches, sorts and pages, so their number does not matter here.
import { ask, keepLive } from "./live.js";
import {
  byId,
  condition,
  fill,
  inWords,
  keyName,
  make,
  noticeRow,
  pageOf,
  percent,
  stateLabel,
  stateStyle,
  tile,
  timeInState,
  whole,
} from "./parts.js";

const PAGE = 50;
let offset = 0;
let route = new URLSearchParams(location.search).get("route") ?? "";

function timeline({ timeline: runs, states }) {
  const spans = runs.map(([state, alarm, length]) =>
    make("span", {
      class: alarm ? "alarm" : "",
      style: `${stateStyle(state, states.length)} flex: ${length}`,
      title: states[state],
    }),
  );
  const label = runs
    .slice(-5)
    .map(([state]) => states[state])
    .join(", then ");
  return make("div", { class: "timeline", role: "img", "aria-label": label }, ...spans);
}

function row(sensor) {
  const { key, state, states, confidence, drift } = sensor;
  const within = sensor.route ? [make("div", { class: "muted" }, sensor.route)] : [];
  const why = make("div", { class: "why" }, ...inWords(sensor.alarm_kind, sensor.alarm_message));
  const sure = make("span", { class: "muted" }, state === null ? "" : ` ${percent(confidence)}`);
  return make(
    "tr",
    { class: sensor.alarm ? "alarm" : "" },
    make("td", {}, make("a", { href: pageOf(sensor) }, keyName(key)), ...within),
    make("td", {}, stateLabel(state, states), sure),
    make("td", {}, timeInState(sensor)),
    make("td", {}, timeline(sensor)),
    make("td", { class: "number" }, drift === null ? "" : `${drift.toFixed(1)} σ`),
    make("td", {}, ...condition(sensor), why),
  );
}

function showRoutes(routes) {
  const button = (name, { sensors, in_alarm: alarms }) =>
    make(
      "button",
      { value: name, "aria-pressed": name === route },
      `${name || "All"} `,
      make("span", { class: "muted" }, whole(sensors)),
      alarms ? make("span", { class: "alarms" }, ` ▲ ${whole(alarms)}`) : "",
    );
  fill("routes", ...routes.map(([name, counts]) => button(name, counts)));
  byId("routes").hidden = routes.length < 3;
}

function showStatus(status) {
  showRoutes([["", status], ...Object.entries(status.routes ?? {})]);
  const notice = (each) => {
    const name = `${each.route ? `${each.route} / ` : ""}${keyName(each.key)}`;
    return noticeRow(each, ", ", make("a", { href: pageOf(each) }, name));
  };
  fill("notices", ...status.recent_notices.map(notice).reverse());
  byId("noticed").hidden = !status.recent_notices.length;
  document.title = `${status.in_alarm ? `(${status.in_alarm}) ` : ""}streamhmm`;
  const count = (label, number, kind) => tile(label, whole(number), number ? kind : "");
  fill(
    "tiles",
    count("Sensors", status.sensors),
    count("In alarm", status.in_alarm, "alarm"),
    count("Stale", status.stale, "warning"),
    count("Readings", status.readings),
    count("Rejected", status.rejections, "warning"),
  );
  const rejection = ({ time, origin, reason }) =>
    make(
      "tr",
      {},
      make(
        "td",
        {},
        make("div", { class: "muted" }, `${new Date(time).toLocaleString()}, ${origin}`),
        reason,
      ),
    );
  fill("rejections", ...status.recent_rejections.map(rejection).reverse());
  byId("rejected").hidden = !status.recent_rejections.length;
}

function showSensors(sensors, total, search) {
  fill("rows", ...sensors.map(row));
  const none = search ? "No sensor matches." : "Waiting for the first reading.";
  fill(
    "range",
    total ? `${whole(offset + 1)}–${whole(offset + sensors.length)} of ${whole(total)}` : none,
  );
  byId("pages").hidden = total <= PAGE;
  byId("previous").disabled = offset === 0;
  byId("next").disabled = offset + PAGE >= total;
  // Sensors that found their own states have no legend in common.
  const shared = new Set(sensors.map(({ states }) => JSON.stringify(states))).size === 1;
  const states = shared ? sensors[0].states : [];
  fill("legend", ...states.map((name) => stateLabel(name, states)));
}

const refresh = keepLive(async (status) => {
  const search = byId("search").value;
  if (!Object.hasOwn(status.routes ?? {}, route)) route = "";
  const { value, headers } = await ask("api/sensors", { search, route, offset, limit: PAGE });
  if (offset && !value.length) return turnTo(0);
  showStatus(status);
  showSensors(value, Number(headers.get("X-Total-Count")), search);
});

function turnTo(position) {
  offset = Math.max(0, position);
  refresh();
}

byId("routes").addEventListener("click", ({ target }) => {
  route = target.closest("button")?.value ?? route;
  history.replaceState(null, "", route ? `?${new URLSearchParams({ route })}` : "./");
  turnTo(0);
});
byId("search").addEventListener("input", () => turnTo(0));
byId("previous").addEventListener("click", () => turnTo(offset - PAGE));
byId("next").addEventListener("click", () => turnTo(offset + PAGE));
