// The stored events, a page at a time.

import { $, element, setChildren, setText } from "../dom.js";
import { read, sourceOf } from "../server.js";
import { eventLine } from "../words.js";
import { dayInWords, isFiltered, queryOfFilters } from "./filters.js";
import { openViewer } from "./viewer.js";

const PAGE = 24;

/** The cursor of each page up to the one that is shown. The first page has none. */
let cursors = [null];
let next = null;
let cards = new Map();
let latestRequest = 0;

class Card {
  #thumbnail = element("span", { className: "thumbnail" });
  #badge = element("span", { className: "badge" }, "▶ Clip");
  #image = element("img", { alt: "", loading: "lazy" });
  #event;

  constructor(event) {
    const time = element("time", { dateTime: event.at }, new Date(event.at).toLocaleTimeString());
    this.element = element("li", {}, element(
      "button",
      { type: "button", onclick: () => openViewer(this.#event) },
      this.#thumbnail,
      element("span", {}, element("b", {}, event.camera), " ", element("small", {}, time)),
      element("span", {}, eventLine(event)),
      element("small", {}, event.alert ?? ""),
    ));
    this.#thumbnail.append(event.snapshot ? this.#image : "No picture", this.#badge);
    const showLoss = () => this.#image.replaceWith("No picture");
    this.#image.onerror = showLoss;
    if (event.snapshot) sourceOf(event.snapshot).then((source) => (this.#image.src = source), showLoss);
  }

  /** An event's clip comes some seconds after it. */
  update(event) {
    this.#event = event;
    this.#badge.hidden = !event.clip;
  }

  release() {
    URL.revokeObjectURL(this.#image.src);
  }
}

/** Go one page to the older events, or with -1 to the newer ones. With no step, go to the newest. */
export function turnPage(step) {
  if (step > 0 && next) cursors.push(next);
  else if (step < 0 && cursors.length > 1) cursors.pop();
  else if (!step) cursors = [null];
  next = null;
}

export async function showEvents() {
  const request = ++latestRequest;
  const page = await read("/events", { ...queryOfFilters(), cursor: cursors.at(-1), limit: PAGE });
  if (request !== latestRequest) return;
  const before = cards;
  cards = new Map(page.events.map((event) => [event.event_id, before.get(event.event_id) ?? new Card(event)]));
  for (const [id, card] of before) if (!cards.has(id)) card.release();
  for (const event of page.events) cards.get(event.event_id).update(event);
  setChildren($("events"), [...cards.values()].map((card) => card.element));
  setText($("no-events"), cards.size ? "" : `No events ${dayInWords()}${isFiltered() ? " fit these filters" : ""}.`);
  next = page.next;
  $("newer").disabled = cursors.length === 1;
  $("older").disabled = !next;
  $("pages").hidden = $("newer").disabled && $("older").disabled;
  setText($("page-place"), `Page ${cursors.length}`);
}
