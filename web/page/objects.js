// The table with a row for each object that was followed. It shows a page at a time.

import { $, clamp, element } from "./dom.js";
import { percent, speed } from "./words.js";

const PAGE = 10;

export class ObjectsTable {
  #player;
  #summary;
  #records = [];
  #page = 0;

  constructor(player) {
    this.#player = player;
    $("objects-back").onclick = () => this.#turnTo(this.#page - 1);
    $("objects-on").onclick = () => this.#turnTo(this.#page + 1);
  }

  show({ summary, records }) {
    $("objects-card").hidden = !records.size;
    if (summary === this.#summary) return;
    [this.#summary, this.#records] = [summary, [...records.values()]];
    this.#turnTo(0);
  }

  /** Each column's heading, and what it holds for a record. */
  get #columns() {
    const when = (place) => this.#player.nameOf(place);
    const crossings = (name) => (record) => (record.crossings ?? [])
      .filter(({ line }) => line === name).map(({ direction, time }) => `${direction} at ${when(time)}`).join(", ");
    const visits = (name) => (record) => (record.visits ?? [])
      .filter(({ zone }) => zone === name).map(({ seconds }) => `${seconds.toFixed(1)} s`).join(", ");
    return [
      ["Object", (record) => this.#link(record)],
      ["Score", ({ score }) => (score == null ? "" : percent(score))],
      ["Seen", ({ start, end }) => `${when(start)} to ${when(end)}`],
      ...(this.#records.some(speed) ? [["Speed", speed]] : []),
      ...Object.keys(this.#summary?.lines ?? {}).map((name) => [name, crossings(name)]),
      ...Object.keys(this.#summary?.zones ?? {}).map((name) => [name, visits(name)]),
    ];
  }

  #link({ id, label, start, best }) {
    const onclick = () => this.#player.reveal(best?.time ?? best?.index ?? start);
    return element("button", { type: "button", onclick, title: "Show its best view" }, `#${id} ${label}`);
  }

  #turnTo(page) {
    const last = Math.max(Math.ceil(this.#records.length / PAGE) - 1, 0);
    this.#page = clamp(page, 0, last);
    const [first, columns] = [this.#page * PAGE, this.#columns];
    const records = this.#records.slice(first, first + PAGE);
    $("objects-place").textContent = `${first + 1}–${first + records.length} of ${this.#records.length.toLocaleString("en")}`;
    $("objects-back").disabled = this.#page === 0;
    $("objects-on").disabled = this.#page === last;
    $("objects").replaceChildren(
      element("thead", {}, element("tr", {}, ...columns.map(([heading]) => element("th", { scope: "col" }, heading)))),
      element("tbody", {}, ...records.map((record) => element("tr", {}, ...columns.map(([, cell]) => element("td", {}, cell(record)))))),
    );
  }
}
