// Saving a reply as JSON, as the CSV that `framelane stream` writes, or as the table of objects.

import { element } from "./dom.js";
import { tableOfObjects } from "./server.js";

const COLUMNS = [
  "source", "index", "time", "start", "end", "label", "score", "x1", "y1", "x2", "y2", "error",
  "other", "id", "at", "events",
];

export function saveJson(reply, files) {
  save(new Blob([JSON.stringify(reply), "\n"]), nameFor(reply, files, "json"));
}

export function saveCsv(reply, files) {
  // Where one of several files holds many images, the reply does not say which is whose.
  const fileOf = ({ index }) => (files.length === 1 ? files[0] : reply.source.frames === files.length && files[index]);
  const rows = reply.results.flatMap((result) => rowsOf(result, fileOf(result)?.name));
  const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((name) => row[name]))];
  // Without the mark at its start, Excel does not read the file as UTF-8.
  save(new Blob(["\ufeff", ...lines.map((cells) => `${cells.map(cell).join(",")}\r\n`)]), nameFor(reply, files, "csv"));
}

export async function saveObjects(reply, files) {
  save(await tableOfObjects(reply, files.length > 1 ? "images" : files[0].name), nameFor(reply, files, "objects.csv"));
}

/** Save a reply that is not Framelane's JSON, just as it came. */
export function saveForeign(reply, files) {
  const { body, text } = reply.foreign;
  save(body, nameFor(reply, files, text ? "txt" : body.type.includes("safetensors") ? "safetensors" : "bin"));
}

/** A row for each label or box, and one for a result with neither. Events are on the first alone. */
function rowsOf(result, source) {
  const { index, time, start, end, at, labels, boxes, error, events, ...extra } = result;
  const shared = { source, index, time, start, end, at, error: error && `${error.code}: ${error.message}` };
  const things = [...(labels ?? []), ...(boxes ?? [])];
  return (things.length ? things : [{}]).map(({ label, score, id, box = [], ...own }, number) => {
    const [x1, y1, x2, y2] = box;
    const ownFields = Object.entries(own).map(([name, value]) => [Object.hasOwn(extra, name) ? `box.${name}` : name, value]);
    const other = { ...extra, ...Object.fromEntries(ownFields) };
    return {
      ...shared, label, score, id, x1, y1, x2, y2,
      other: Object.keys(other).length ? JSON.stringify(other) : null,
      events: number === 0 && events?.length ? JSON.stringify(events) : null,
    };
  });
}

/** Text is quoted, and gets a leading ' if a spreadsheet would run it as a formula. */
function cell(value) {
  if (typeof value === "number") return value;
  return `"${String(value ?? "").replace(/^[=+\-@\t\r\n]/, "'$&").replaceAll('"', '""')}"`;
}

function nameFor(reply, files, ending) {
  return `${files.length > 1 ? "images" : files[0].name}${reply.isWhole ? "" : ".partial"}.${ending}`;
}

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
