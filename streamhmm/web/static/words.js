// Numbers, times and a sensor's condition, as people say them.
import { badge, make } from "./parts.js";

export const whole = (number) => number.toLocaleString();
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (0 < share && share < 0.005 ? "< 1%" : `${Math.round(100 * share)}%`);
export const figure = (value, digits = 4) => (value === null ? "–" : Chart.figure(value, digits));
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

export function duration(length) {
  if (length === null || length === undefined) return "–";
  if (0 < length && length < 9.95) return `${+length.toFixed(1)} s`;
  const total = Math.round(length);
  const count = (unit, within = Infinity) => Math.floor((total % within) / unit);
  const and = (rest, unit) => (rest ? ` ${rest} ${unit}` : "");
  if (total < 60) return `${total} s`;
  if (total < 3600) return `${count(60)} min${and(count(1, 60), "s")}`;
  if (total < 86400) return `${count(3600)} h${and(count(60, 3600), "min")}`;
  return `${count(86400)} d${and(count(3600, 86400), "h")}`;
}

/** With the day unless it is today, and the year unless it is this one. */
export function moment(time) {
  if (time === null || time === undefined) return "–";
  const [date, today] = [new Date(1000 * seconds(time)), new Date()];
  const day = date.toDateString() !== today.toDateString() && { day: "numeric", month: "short" };
  const year = date.getFullYear() !== today.getFullYear() && { year: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return date.toLocaleString(undefined, { ...clock, ...day, ...year });
}

/** An alarm's or a notice's kind and sentence. */
export const inWords = (kind, message) =>
  kind ? [make("span", { class: "kind" }, kind), ` ${message}`] : [];

export const silence = ({ silent_seconds: length }) =>
  length === null ? "Silent" : `Silent for ${duration(length)}`;

export function condition(sensor) {
  const { alarm, alarm_channels: channels, stale, frozen } = sensor;
  return [
    alarm && badge(`▲ Alarm${channels.length ? `: ${channels.join(", ")}` : ""}`, "alarm"),
    stale && badge(silence(sensor), "warning"),
    frozen && badge("Frozen"),
  ].filter(Boolean);
}

export function timeInState({ since_is_exact: exact, seconds_in_state: length, readings_in_state: count }) {
  return `${exact ? "" : "≥ "}${length === null ? counted(count, "reading") : duration(length)}`;
}

export const warmUp = ({ readings, warm_up: needed }) =>
  readings < needed ? `${whole(readings)} of ${whole(needed)}` : "fitting its model";

export function timeLeft({ remaining }) {
  if (remaining === null) return "under way";
  if (remaining < 0.5) return "due to end";
  const rounded = remaining < 120 ? Math.ceil(remaining) : 60 * Math.round(remaining / 60);
  return `about ${duration(rounded)} left`;
}
