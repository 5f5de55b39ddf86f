// What was found, as text: the counts, the present frame, and the warnings.

import { countsOf } from "./counts.js";
import { $, element } from "./dom.js";
import { boxName, counted, headline, percent } from "./words.js";

const MOST_ROWS = 8;
const LONGEST_TEXT = 20_000;

const isAboutCounts = ({ code }) => code === "undersampled";

/** A name with its counts, which are pairs of a number and its unit. */
export const tile = (name, pairs) => element("li", {}, element("span", {}, name), ...pairs.map(([number, unit]) => (
  element("span", { className: "muted" }, " ", element("b", {}, number.toLocaleString("en")), ` ${unit}`)
)));

/** The totals for the lines, zones and tracks that `request` asked for. It may be undefined. */
export function showCounts(reply, request, frame) {
  const shapes = request?.shapes ?? [];
  const tiles = countsOf(shapes, reply, frame).map((pairs, number) => {
    const { kind, name } = shapes[number];
    const seconds = kind === "zone" ? reply.summary?.zones?.[name]?.seconds : undefined;
    return tile(name, seconds === undefined ? pairs : [...pairs, [Number(seconds.toFixed(1)), "s"]]);
  });
  const isTracked = shapes.length || reply.ids.size || request?.options.get("track") === "true";
  if (isTracked) tiles.push(tile("Objects followed", [[reply.ids.size, ""]]));
  $("counts").replaceChildren(...tiles);
  $("counts-card").hidden = !tiles.length;
  $("counts-note").textContent = reply.isWhole ? "" : "so far";
  $("doubt").textContent = reply.warnings.find(isAboutCounts)?.message ?? "";
  $("doubt").hidden = !$("doubt").textContent;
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
    bar.style.width = percent(thing.score);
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
  const texts = reply.warnings.filter((warning) => !isAboutCounts(warning)).map(({ message }) => message);
  if (reply.failed) {
    const { index, error } = reply.results.find((result) => result.error);
    const which = reply.isVideo ? `frame ${index}` : `image ${index + 1}`;
    texts.push(`${counted(reply.failed, "frame")} failed. The first is ${which}: ${error.message}`);
  }
  $("warnings").replaceChildren(...texts.map((text) => element("li", {}, text)));
  $("warnings").hidden = !texts.length;
  $("foreign").textContent = reply.foreign?.text.slice(0, LONGEST_TEXT) ?? "";
  $("foreign").hidden = !$("foreign").textContent;
}
