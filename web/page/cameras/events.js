// The stored events, a page at a time.

import { $, element, setChildren, setText } from "../dom.js";
import { hasToken, read, sourceOf } from "../server.js";
import { eventLine } from "../words.js";
import { dayInWords, isFiltered, queryOfFilters } from "./filters.js";
import { openViewer } from "./viewer.js";

const PAGE = 24;

/** The cursor of each page up to the one that is shown. The first page has none. */
let cursors = [""];
let next = null;
let cards = new Map();
let latestRequest = 0;

function cardOf(event) {
  // A picture that was fetched with the token is let go once it has loaded, so it must not wait to be seen.
  const image = element("img", { alt: "", loading: hasToken() ? "eager" : "lazy" });
  image.onload = image.onerror = () => {
    URL.revokeObjectURL(image.src);
    if (!image.naturalWidth) image.replaceWith("No picture");
  };
  if (event.snapshot) sourceOf(event.snapshot).then((source) => (image.src = source), image.onerror);
  const time = element("time", { dateTime: event.at }, new Date(event.at).toLocaleTimeString());
  return element("li", {}, element(
    "button",
    { type: "button" },
    element("span", { className: "thumbnail" }, event.snapshot ? image : "No picture", element("span", { className: "badge" }, "▶ Clip")),
    element("span", {}, element("b", {}, event.camera), " ", element("small", {}, time)),
    element("span", {}, eventLine(event)),
    element("small", {}, event.alert ?? ""),
  ));
}

/** Go one page to the older events, or with -1 to the newer ones. With no step, go to the newest. */
export function turnPage(step) {
  if (step > 0 && next) cursors.push(next);
  else if (step < 0 && cursors.length > 1) cursors.pop();
  else if (!step) cursors = [""];
  next = null;
}

export async function showEvents() {
  const request = ++latestRequest;
  const page = await read("/events", { ...queryOfFilters(), cursor: cursors.at(-1), limit: PAGE });
  if (request !== latestRequest) return;
  cards = new Map(page.events.map((event) => {
    const card = cards.get(event.event_id) ?? cardOf(event);
    // An event's clip comes some seconds after it.
    card.querySelector(".badge").hidden = !event.clip;
    card.firstChild.onclick = () => openViewer(event);
    return [event.event_id, card];
  }));
  setChildren($("events"), [...cards.values()]);
  setText($("no-events"), cards.size ? "" : `No events ${dayInWords()}${isFiltered() ? " fit these filters" : ""}.`);
  next = page.next;
  $("newer").disabled = cursors.length === 1;
  $("older").disabled = !next;
  $("pages").hidden = $("newer").disabled && $("older").disabled;
  setText($("page-place"), `Page ${cursors.length}`);
}
