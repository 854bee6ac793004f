// The buttons of --http-control. Each has its action in `data-action`, and its sensor beside it.
import { command } from "./live.js";
import { fill, make, show } from "./parts.js";

const LABELS = { accept: "Accept", freeze: "Freeze learning", resume: "Resume learning" };

export const control = (action, { key, route = "" }) =>
  make("button", { "data-action": action, "data-key": key, "data-route": route }, LABELS[action]);

/** Whether it was done. If not, the element `where` says why. */
export async function attempt(action, body, where = "refusal") {
  let refusal = "";
  try {
    await command(action, body);
  } catch (error) {
    refusal = `Could not ${action}: ${error.message}`;
  }
  fill(where, refusal);
  show(where, refusal);
  dispatchEvent(new Event("viewchange"));
  return !refusal;
}

document.addEventListener("click", async ({ target }) => {
  const { action, key, route } = target.dataset ?? {};
  if (!action) return;
  const question = `End the alarm of ${key}, and take its present readings as normal from now on?`;
  if (action !== "accept" || confirm(question)) await attempt(action, { key, route });
});
