// The small pieces that the pages share. Text enters a page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function make(tag, { style, ...attributes } = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (style) element.style.cssText = style; // the page's policy refuses it as an attribute
  element.append(...children);
  return element;
}

export const fill = (id, ...children) => Chart.keep(byId(id), children);
export const show = (id, shown) => (byId(id).hidden = !shown);

export const muted = (...children) => make("span", { class: "muted" }, ...children);
export const badge = (text, kind = "") => make("span", { class: `badge ${kind}` }, text);
export const cell = (...children) => make("td", {}, ...children);
export const number = (...children) => make("td", { class: "number" }, ...children);
export const row = (...cells) => make("tr", {}, ...cells);

export function tile(label, value, { kind = "", href, note } = {}) {
  const parts = [label, make("strong", {}, value), ...(note ? [note] : [])];
  return make(href ? "a" : "div", { class: `tile ${kind}`, ...(href && { href }) }, ...parts);
}

/** A bar from `start` to `end`, both from 0 to 1. */
export function meter(colour, end, start = 0) {
  const style = `background: var(--${colour}); margin-left: ${100 * start}%; width: ${100 * (end - start)}%`;
  return make("div", { class: "meter" }, make("div", { style }));
}

export function address(page, fields) {
  const given = Object.entries(fields).filter(([, value]) => value || value === 0);
  return given.length ? `${page}?${new URLSearchParams(given)}` : page;
}

export const pageOf = ({ key, route }, view = {}) => address("sensor", { route, key, ...view });
export const keyName = (key) => (key.trim() ? key : JSON.stringify(key));
export const linkTo = (sensor, view) =>
  make("a", { class: "sensor", href: pageOf(sensor, view) }, keyName(sensor.key));

/** The span that shows an event with what led up to it. */
export function around(start, end) {
  const length = Math.max((end ?? start) - start, 20);
  return { span: Math.ceil(3 * length), until: Math.ceil(start + 2 * length) };
}

export function routeButtons(status, chosen) {
  const routes = Object.entries(status.routes ?? {});
  const button = ([name, { sensors, in_alarm: alarms }]) =>
    make(
      "button",
      { value: name, "aria-pressed": name === chosen },
      `${name || "All"} `,
      muted(sensors.toLocaleString()),
      alarms ? make("span", { class: "alarms" }, ` ▲ ${alarms.toLocaleString()}`) : "",
    );
  return routes.length > 1 ? [["", status], ...routes].map(button) : [];
}
