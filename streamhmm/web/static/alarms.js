// The past alarms or notices, the newest first.
import { keepLive, thrifty } from "./live.js";
import { around, badge, byId, cell, fill, linkTo, make, muted, number, routeButtons, row, show } from "./parts.js";
import { followFilters, go, pageNumber, view } from "./view.js";
import { duration, inWords, moment, whole } from "./words.js";

const PAGE = 50;
const fetchList = thrifty("data/alarms");

function line(told, notices) {
  const { start, end, seconds, index, route, kind, message } = told;
  const lasted = end === null ? badge("Still on", "alarm") : duration(seconds);
  return row(
    cell(start === null ? `reading ${whole(index)}` : moment(start)),
    cell(linkTo(told, start === null ? {} : around(start, end)), make("div", {}, muted(route ?? ""))),
    cell(...inWords(kind, message)),
    number(notices || start === null ? "" : lasted),
  );
}

followFilters();
byId("of").addEventListener("change", ({ target }) => go({ of: target.value, page: null }));
keepLive(async (status, paused) => {
  const { search, route = "", of = "" } = view();
  const offset = PAGE * (pageNumber() - 1);
  const { listed, more, cut } = await fetchList({ search, route, of, offset, limit: PAGE }, paused);
  const what = of === "notices" ? "notices" : "alarms";
  byId("of").value = of === "notices" ? of : "";
  fill("routes", ...routeButtons(status, route));
  fill("lasted", of === "notices" ? "" : "Lasted");
  fill("told", ...listed.map((told) => line(told, of === "notices")));
  show("list", listed.length);
  const range = listed.length ? `${whole(offset + 1)}–${whole(offset + listed.length)}` : `No ${what}.`;
  const limit = cut && !more ? ` The history starts at ${moment(cut.before)}, for its limit of ${cut.by}.` : "";
  fill("range", status.history ? range + limit : "The service keeps no history.");
  show("pages", more || offset);
  byId("previous").disabled = !offset;
  byId("next").disabled = !more;
});
