// The counts of a line or a zone, as pairs of a number and its unit. The server does the counting.

import { element } from "./dom.js";
import { amount } from "./words.js";

/** A name with its counts, which are pairs of a number and its unit. */
export const tile = (name, pairs) => element("li", {}, element("span", {}, name), ...pairs.map(([number, unit]) => (
  element("span", { className: "muted" }, " ", element("b", {}, amount(number)), ` ${unit}`)
)));

/** The events of `shape` up to the place `until`. They grow while a reply streams. Null if it was not counted. */
export function countsOf(shape, reply, until = Infinity) {
  if (!shape || shape.kind === "ground" || !reply.marks.length) return null;
  const { kind, name, points } = shape;
  const events = reply.events.filter(({ place, event }) => place <= until && event[kind] === name).map(({ event }) => event);
  if (kind === "zone") return [visits(events.filter(({ type }) => type === "enter").length)];
  const [[x1, y1], [x2, y2]] = points;
  const isWide = Math.abs(x2 - x1) * reply.source.width > Math.abs(y2 - y1) * reply.source.height;
  return (isWide ? ["up", "down"] : ["left", "right"]).map((way) => (
    [events.filter(({ type, direction }) => type === "cross" && direction === way).length, way]
  ));
}

/** The totals that the summary has for `shape`, or null. */
export function totalsOf({ kind, name }, { summary }) {
  const all = summary?.[`${kind}s`] ?? {};
  if (!Object.hasOwn(all, name)) return null;
  if (kind === "zone") return [visits(all[name].visits), [Number(all[name].seconds?.toFixed(1)), "s"]];
  return Object.entries(all[name]).map(([way, count]) => [count, way]);
}

/** Each label that crossed a line with its totals, the commonest first. */
export function totalsByLabel({ kind, name }, { summary }) {
  const rows = kind === "line" && Array.isArray(summary?.counts) ? summary.counts.filter(({ line }) => line === name) : [];
  const sum = (pairs) => pairs.reduce((total, [count]) => total + count, 0);
  return [...new Set(rows.map(({ label }) => label))].map((label) => [label, Object.keys(summary.lines[name]).map((way) => (
    [rows.find((row) => row.label === label && row.direction === way)?.count ?? 0, way]
  ))]).sort(([, a], [, b]) => sum(b) - sum(a));
}

const visits = (count) => [count, count === 1 ? "visit" : "visits"];
