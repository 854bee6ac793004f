// Keeps a page up to date. It asks again only after it has drawn, so nothing queues up for it.
import { address, badge, byId, fill, show } from "./parts.js";
import { duration, moment } from "./words.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 30000;
const SLOW_SECONDS = 3;
const [REST, LONGEST_REST_MS] = [10, 10000]; // times as long as an answer took

class Offline extends Error {}

export class Refusal extends Error {}

let [answeredAt, waitingSince] = [null, null];

async function request(path, options) {
  let response, text;
  try {
    waitingSince ??= Date.now();
    // Not relative to the page's own address, which may hold a password that fetch refuses.
    const url = new URL(path, location.origin + location.pathname);
    response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
    text = await response.text();
  } catch (cause) {
    throw new Offline("the service does not answer", { cause });
  } finally {
    waitingSince = null;
  }
  if (response.status > 500) throw new Offline("the service does not answer"); // a proxy's word
  answeredAt = Date.now();
  if (!response.ok) throw new Refusal(text.trim());
  return text && JSON.parse(text);
}

export const ask = (path, query = {}) => request(address(path, query));

/** Asks again for the same thing only after a rest, which is long if the answer was slow. */
export function thrifty(path) {
  let last = {};
  return async (query, paused, subject) => {
    const [wish, began] = [JSON.stringify([query, subject]), Date.now()];
    if (wish === last.wish && (paused || began < last.due)) return last.answer;
    const answer = await ask(path, query);
    last = { wish, answer, due: began + Math.min(LONGEST_REST_MS, REST * (Date.now() - began)) };
    return answer;
  };
}

export const command = (action, body) =>
  request(`api/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

/** A word for the header, and the sentence behind it. */
function health(status, failure) {
  const waited = waitingSince ? (Date.now() - waitingSince) / 1000 : 0;
  const asOf = answeredAt ? ` This page is as of ${moment(answeredAt / 1000)}.` : "";
  if (waited >= SLOW_SECONDS || failure instanceof Offline)
    return ["No answer", "alarm", `The service does not answer.${asOf} It keeps trying.`];
  if (failure) return ["Error", "alarm", `This page cannot be shown: ${failure.message}`];
  if (!status) return ["Connecting", ""];
  if (status.busy_seconds >= SLOW_SECONDS)
    return ["Stuck", "alarm", `Readings are waiting: the service has been at one thing for ${duration(Math.floor(status.busy_seconds))}.`];
  const down = Object.keys(status.connections).filter((name) => !status.connections[name]);
  return down.length ? ["Disconnected", "warning", `No connection to ${down.join(", ")}.`] : ["Live", "good"];
}

/** The browser tries this before the page has anything to scroll. */
function scrollToPlace() {
  const top = history.state?.top;
  if (top === undefined) byId(location.hash.slice(1))?.scrollIntoView();
  else scrollTo(0, top);
}

/**
 * Calls `update(status, paused)` every second, and returns a function that calls it at once.
 * While paused it is called only on demand, and should keep to the moment that it last showed.
 */
export function keepLive(update) {
  let [paused, wanted, wake] = [false, true, () => {}];
  let status, failure, placed;

  function tell() {
    const [word, kind, sentence] = paused && !failure ? ["Paused", ""] : health(status, failure);
    fill("connection", badge(word, kind));
    fill("trouble", sentence ?? "");
    show("trouble", sentence);
    byId("trouble").className = kind;
    document.body.classList.toggle("offline", word === "No answer");
  }

  function refresh() {
    wanted = true;
    wake();
  }

  async function loop() {
    for (;;) {
      if (wanted || !(paused || document.hidden)) {
        wanted = false;
        try {
          if (!(paused && status)) status = await ask("api/status");
          await update(status, paused);
          if (!placed) scrollToPlace();
          [failure, placed] = [null, true];
        } catch (error) {
          failure = error;
          if (!(error instanceof Offline || error instanceof Refusal)) reportError(error);
        }
        tell();
      }
      if (!wanted) await new Promise((resolve) => setTimeout((wake = resolve), PERIOD_MS));
    }
  }

  byId("pause").addEventListener("click", ({ target }) => {
    paused = !paused;
    target.textContent = paused ? "Resume" : "Pause";
    refresh();
  });
  for (const event of ["popstate", "pageshow", "viewchange"]) addEventListener(event, refresh);
  addEventListener("scrollend", () => placed && history.replaceState({ top: scrollY }, ""));
  document.addEventListener("visibilitychange", refresh);
  setInterval(tell, PERIOD_MS / 2);
  loop();
  return refresh;
}
