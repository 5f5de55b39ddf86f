// The lists of results, events and stretches. They show a page at a time, so any length is quick.

import { $, choiceOf, clamp, element } from "./dom.js";
import { eventLine, headline, percent } from "./words.js";

const PAGE = 10;

/** For each list: its entries in a reply, and an entry's place and words. */
const LISTS = {
  results: {
    entries: (reply) => reply.marks,
    row: ({ place, result }) => [place, headline(result)],
  },
  events: {
    entries: (reply) => [...reply.events].sort((a, b) => a.place - b.place),
    row: ({ place, event }) => [place, eventLine(event)],
  },
  segments: {
    entries: (reply) => reply.summary?.segments ?? [],
    row: ({ label, start, end, score }) => [start, `${label} ${percent(score)}, for ${(end - start).toFixed(1)} s`],
  },
};

export class Lists {
  #player;
  #reply;
  #name = "results";
  #page = 0;
  #shown = "";
  #present;
  #choose;

  constructor(player) {
    this.#player = player;
    this.#choose = choiceOf($("list-choice"), (name) => {
      this.#name = name;
      this.#turnTo(0);
    });
    $("page-back").onclick = () => this.#turnTo(this.#page - 1);
    $("page-on").onclick = () => this.#turnTo(this.#page + 1);
  }

  show(reply) {
    if (reply !== this.#reply) [this.#reply, this.#page, this.#shown] = [reply, 0, ""];
    $("lists").hidden = !reply.marks.length;
    const isEmpty = (name) => !LISTS[name].entries(reply).length;
    for (const button of $("list-choice").children) button.hidden = isEmpty(button.value) && button.value !== this.#name;
    if (reply.isWhole && this.#name !== "results" && isEmpty(this.#name)) {
      this.#choose("results");
      this.show(reply);
    } else this.#turnTo(this.#page);
  }

  /** Mark the result with this number as the one on the screen. Turn to it, unless the list is in use. */
  follow(number) {
    if (number === this.#present || !this.#reply) return;
    this.#present = number;
    const turns = this.#name === "results" && number !== undefined && !$("lists").matches(":hover, :focus-within");
    this.#turnTo(turns ? Math.floor(number / PAGE) : this.#page);
  }

  #turnTo(page) {
    const list = LISTS[this.#name];
    const entries = list.entries(this.#reply);
    const last = Math.max(Math.ceil(entries.length / PAGE) - 1, 0);
    this.#page = clamp(page, 0, last);
    const first = this.#page * PAGE;
    const rows = entries.slice(first, first + PAGE).map(list.row);
    const total = entries.length.toLocaleString("en");
    $("page-place").textContent = rows.length ? `${first + 1}–${first + rows.length} of ${total}` : "none yet";
    $("page-back").disabled = this.#page === 0;
    $("page-on").disabled = this.#page === last;
    // Rows that have not changed are left alone, so that they keep the focus while results arrive.
    if (JSON.stringify(rows) !== this.#shown) {
      this.#shown = JSON.stringify(rows);
      $("rows").replaceChildren(...rows.map(([place, words]) => this.#row(place, words)));
    }
    [...$("rows").children].forEach((row, n) => (row.ariaCurrent = this.#name === "results" && first + n === this.#present));
  }

  #row(place, words) {
    const onclick = () => this.#player.reveal(place);
    const when = element("span", { className: "muted when" }, this.#player.nameOf(place));
    const button = element("button", { type: "button", onclick }, when, " ", element("span", { className: "said" }, words));
    return element("li", {}, button);
  }
}
