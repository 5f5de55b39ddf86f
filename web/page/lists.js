// The lists of results, events and stretches, and the table of objects. They show a page at a time, so any length is quick.

import { $, choiceOf, clamp, element, setItems, setTable } from "./dom.js";
import { player } from "./player.js";
import { amount, eventLine, headline, percent, speed } from "./words.js";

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

let reply;
let listed = "results";
/** The number of the result that is on the screen. */
let present;

const turnList = pager($("list-pages"), () => LISTS[listed].entries(reply), drawList);
const turnObjects = pager($("objects-pages"), () => [...reply.records.values()], drawObjects);
const choose = choiceOf($("list-choice"), (name) => {
  listed = name;
  turnList(0);
});

export function showLists(shown) {
  const first = shown === reply ? undefined : 0;
  reply = shown;
  $("lists").hidden = !reply.marks.length;
  $("objects-card").hidden = !reply.records.size;
  const isEmpty = (name) => !LISTS[name].entries(reply).length;
  if (reply.isWhole && isEmpty(listed)) choose("results");
  for (const button of $("list-choice").children) button.hidden = isEmpty(button.value) && button.value !== listed;
  turnList(first);
  turnObjects(first);
}

/** Mark the result with this number as the one on the screen. Turn to it, unless the list is in use. */
export function followResult(number) {
  if (number === present || !reply) return;
  present = number;
  turnList(listed === "results" && !$("lists").matches(":hover, :focus-within") ? number : undefined);
}

/**
 * Gives a function that draws the page which holds the entry with some number, or with none the present page.
 * `controls` has a place for the page's range, and then the two buttons that turn it.
 */
function pager(controls, entriesOf, draw) {
  const [range, back, on] = controls.children;
  let first = 0;
  const turnTo = (number = first) => {
    const entries = entriesOf();
    first = Math.floor(clamp(number, 0, Math.max(entries.length - 1, 0)) / PAGE) * PAGE;
    const page = entries.slice(first, first + PAGE);
    range.textContent = page.length ? `${first + 1}–${first + page.length} of ${amount(entries.length)}` : "none yet";
    back.disabled = first === 0;
    on.disabled = first + PAGE >= entries.length;
    draw(page, first);
  };
  back.onclick = () => turnTo(first - PAGE);
  on.onclick = () => turnTo(first + PAGE);
  return turnTo;
}

function drawList(entries, first) {
  const rows = entries.map(LISTS[listed].row).map(([place, words]) => [place, player.nameOf(place), words]);
  setItems($("rows"), rows, ([place, when, words]) => element("li", {}, player.linkTo(
    place, {}, element("span", { className: "muted when" }, when), " ", element("span", { className: "said" }, words),
  )));
  [...$("rows").children].forEach((row, n) => (row.ariaCurrent = listed === "results" && first + n === present));
}

function drawObjects(records) {
  const when = (place) => player.nameOf(place);
  const crossings = (name) => (record) => (record.crossings ?? [])
    .filter(({ line }) => line === name).map(({ direction, time }) => `${direction} at ${when(time)}`).join(", ");
  const visits = (name) => (record) => (record.visits ?? [])
    .filter(({ zone }) => zone === name).map(({ seconds }) => `${seconds.toFixed(1)} s`).join(", ");
  const columns = [
    ["Score", ({ score }) => (score == null ? "" : percent(score))],
    ["Seen", ({ start, end }) => `${when(start)} to ${when(end)}`],
    ...(reply.hasSpeeds ? [["Speed", speed]] : []),
    ...Object.keys(reply.summary?.lines ?? {}).map((name) => [name, crossings(name)]),
    ...Object.keys(reply.summary?.zones ?? {}).map((name) => [name, visits(name)]),
  ];
  const rows = records.map((record) => [record, ...columns.map(([, textOf]) => textOf(record))]);
  setTable($("objects"), ["Object", ...columns.map(([heading]) => heading)], rows, ([{ id, label, start, best }, ...texts]) => {
    const link = player.linkTo(best?.time ?? best?.index ?? start, { title: "Show its best view" }, `#${id} ${label}`);
    return [link, ...texts].map((content) => element("td", {}, content));
  });
}
