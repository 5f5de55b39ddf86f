// What was found, as text: the counts, the present frame, and the warnings.

import { countsOf, tile, totalsByLabel, totalsOf } from "./counts.js";
import { $, element, setItems } from "./dom.js";
import { player } from "./player.js";
import { boxName, counted, headline, percent } from "./words.js";

const MOST_ROWS = 8;
const LONGEST_TEXT = 20_000;

const isAboutCounts = ({ code }) => code === "undersampled";

/**
 * The totals for `shapes`. `countedAs` gives the shape under which `reply` has a shape's counts, if it has them.
 * `run` is the latest, and `holds` says whether its results are those that the form asks for.
 */
export function showCounts(reply, shapes, countedAs, { run, holds }) {
  const tilesOf = (name, own) => {
    const pairs = own && (reply.isWhole ? totalsOf(own, reply) : countsOf(own, reply));
    const made = tile(name, pairs ?? []);
    if (!pairs) made.append(" ", element("span", { className: "muted" }, run?.isBusy ? "counting…" : "not counted"));
    const labels = pairs ? totalsByLabel(own, reply) : [];
    return [made, ...labels.map(([label, counts]) => Object.assign(tile(label, counts), { className: "part" }))];
  };
  const tiles = shapes.filter(({ kind }) => kind !== "ground").flatMap((shape) => tilesOf(shape.name, countedAs(shape)));
  // A workflow's own settings may add shapes that the page cannot know of.
  for (const kind of holds ? ["line", "zone"] : []) {
    const isKnown = (name) => run.shown.request.shapes.some((shape) => shape.kind === kind && shape.name === name);
    const others = Object.keys(reply.summary?.[`${kind}s`] ?? {}).filter((name) => !isKnown(name));
    tiles.push(...others.flatMap((name) => tilesOf(name, { kind, name })));
  }
  const hasCounts = holds && reply.marks.length > 0;
  if (hasCounts && (reply.ids.size || run.shown.request.isTracked)) tiles.push(tile("Objects followed", [[reply.ids.size, ""]]));
  $("counts").replaceChildren(...tiles);
  $("counts-card").hidden = !tiles.length;
  $("counts-note").textContent = !hasCounts || reply.isWhole ? "" : run.isBusy ? "so far" : "of only a part";
  $("doubt").textContent = (hasCounts && reply.warnings.find(isAboutCounts)?.message) || "";
}

let shownResult;

/** The labels and boxes of `result`, which is undefined where no result holds. */
export function showMoment(reply, result) {
  $("moment-card").hidden = !reply.marks.length;
  if (result === shownResult && $("moment").children.length) return;
  shownResult = result;
  const things = [...(result?.boxes ?? []), ...(result?.labels ?? [])];
  const rows = things.slice(0, MOST_ROWS).map((thing) => {
    const bar = element("i");
    bar.style.width = `${thing.score * 100}%`;
    bar.style.background = reply.colourOf(thing);
    return element("li", {}, element("span", {}, boxName(thing)), element("span", { className: "muted" }, percent(thing.score)), bar);
  });
  const remark = (text) => rows.push(element("li", { className: "muted" }, text));
  if (things.length > MOST_ROWS) remark(`and ${things.length - MOST_ROWS} more`);
  if (!things.length) remark(result ? headline(result) : "no result here");
  if (result?.estimated) remark("estimated from the frames around it");
  $("moment").replaceChildren(...rows);
}

/** The server's warnings and failed frames, and a reply that the page cannot draw. */
export function showRemarks(reply) {
  const withFileName = (text) => text.replace(/^frame (\d+)/, (said, index) => player.fileAt(index)?.name ?? said);
  const texts = reply.warnings.filter((warning) => !isAboutCounts(warning)).map(({ message }) => withFileName(message));
  if (reply.failed) {
    const { index, error } = reply.results.find((result) => result.error);
    const which = reply.isVideo ? `frame ${index}` : player.nameOf(index);
    texts.push(`${counted(reply.failed, reply.isVideo ? "frame" : "image")} failed. The first is ${which}: ${error.message}`);
  }
  setItems($("warnings"), texts);
  $("foreign").textContent = reply.foreign?.text.slice(0, LONGEST_TEXT) ?? "";
}
