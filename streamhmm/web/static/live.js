// Keeps a page up to date. It asks again only after it has drawn, so nothing queues up for it.
import { badge, byId, fill } from "./parts.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 15000;

class Offline extends Error {}

/** The answer's value and headers; the value is null if there is no such thing. */
export async function ask(path, query = {}) {
  try {
    const address = new URL(
      `${path}?${new URLSearchParams(query)}`,
      location.origin + location.pathname,
    );
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return {
      value: [400, 404].includes(response.status) ? null : await response.json(),
      status: response.status,
      headers: response.headers,
    };
  } catch (cause) {
    throw new Offline(path, { cause });
  }
}

/** Calls `update(status)` every second, and returns a function that calls it at once. */
export function keepLive(update) {
  let paused = false;
  let wanted = true;
  let wake = () => {};

  function refresh() {
    wanted = true;
    wake();
  }

  async function turn() {
    let state;
    try {
      const status = (await ask("api/status")).value;
      await update(status);
      const down = Object.keys(status.connections).find((name) => !status.connections[name]);
      state = down ? badge(`No connection to ${down}`, "warning") : badge("Live", "good");
      if (status.stuck) state = badge("Stuck: readings are waiting", "alarm");
    } catch (error) {
      if (!(error instanceof Offline)) reportError(error);
    }
    document.body.classList.toggle("offline", !state);
    fill("connection", paused ? badge("Paused") : (state ?? badge("Reconnecting…", "warning")));
  }

  async function loop() {
    for (;;) {
      if (wanted || !(paused || document.hidden)) {
        wanted = false;
        await turn();
      }
      if (!wanted) await new Promise((resolve) => setTimeout((wake = resolve), PERIOD_MS));
    }
  }

  byId("pause").addEventListener("click", ({ target }) => {
    paused = !paused;
    target.textContent = paused ? "Resume" : "Pause";
    refresh();
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
  loop();
  return refresh;
}
