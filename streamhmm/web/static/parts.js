// The small pieces that both pages show. Text enters a page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Replaces only what differs, so that a link keeps its focus and a click is not lost. */
export function fill(id, ...children) {
  patch(byId(id), make("div", {}, ...children));
}

function patch(element, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, position) => {
    const present = element.childNodes[position];
    if (!present) element.append(child);
    else if (present.cloneNode().isEqualNode(child.cloneNode())) patch(present, child);
    else present.replaceWith(child);
  });
  while (element.childNodes.length > children.length) element.lastChild.remove();
}

export const whole = (number) => number.toLocaleString();
export const percent = (share) => `${Math.round(100 * share)}%`;
export const badge = (text, kind = "") => make("span", { class: `badge ${kind}` }, text);
export const tile = (label, value, kind = "") =>
  make("div", { class: `tile ${kind}` }, label, make("strong", {}, value));

export const stateHeight = (state, count) => (count > 1 ? 0.3 + (0.7 * state) / (count - 1) : 0.6);
export const stateStyle = (state, count) =>
  `--colour: var(--state-${state % 8}); --height: ${stateHeight(state, count)};`;

export const keyName = (key) => (key.trim() ? key : JSON.stringify(key));
export const stateName = (name) => (/^\d+$/.test(name) ? `state ${name}` : name);

export function stateLabel(name, states) {
  if (name === null) return make("span", {}, "warming up");
  const style = stateStyle(states.indexOf(name), states.length);
  return make("span", {}, make("i", { class: "key state", style }), stateName(name));
}

export const pageOf = ({ key, route }) =>
  `sensor?${new URLSearchParams(route ? { route, key } : { key })}`;

/** An alarm's or a notice's kind and sentence. */
export const inWords = (kind, message) => (kind ? [make("strong", {}, kind), `: ${message}`] : []);

export function noticeRow({ time, index, kind, message }, ...about) {
  const when = time ? new Date(time).toLocaleString() : `reading ${whole(index)}`;
  const heading = make("div", { class: "muted" }, when, ...about);
  return make("tr", {}, make("td", {}, heading, ...inWords(kind, message)));
}

export function condition({ alarm, alarm_channels: channels, stale, state }) {
  const badges = [];
  if (alarm)
    badges.push(badge(`▲ Alarm${channels.length ? `: ${channels.join(", ")}` : ""}`, "alarm"));
  if (stale) badges.push(badge("Stale", "warning"));
  return badges.length || state === null ? badges : [badge("Normal", "good")];
}

export function timeInState(sensor) {
  return sensor.state === null ? "" : `${sensor.since_is_exact ? "" : "≥ "}${stayLength(sensor)}`;
}

function stayLength({ seconds_in_state: seconds, readings_in_state: readings }) {
  if (seconds === null) return `${whole(readings)} reading${readings === 1 ? "" : "s"}`;
  const count = (unit, within = Infinity) => Math.floor((seconds % within) / unit);
  if (seconds < 60) return `${count(1)} s`;
  if (seconds < 3600) return `${count(60)} min ${count(1, 60)} s`;
  if (seconds < 86400) return `${count(3600)} h ${count(60, 3600)} min`;
  return `${count(86400)} d ${count(3600, 86400)} h`;
}
