// The table of counts: a row for each thing that is counted, and a column for each hour.

import { $, element, setTable, setText } from "../dom.js";
import { save } from "../downloads.js";
import { read, readBlob } from "../server.js";
import { amount } from "../words.js";
import { dayInWords, dayOf, isFiltered, queryOfFilters } from "./filters.js";

const query = () => ({ ...queryOfFilters(), tz: Intl.DateTimeFormat().resolvedOptions().timeZone });

let latestRequest = 0;

const scrollToLatest = () => ($("table-box").scrollLeft = $("table-box").scrollWidth);
new ResizeObserver(scrollToLatest).observe($("counts-card").firstElementChild);

export async function showHours() {
  const request = ++latestRequest;
  const { hours, rows, seconds_seen: seconds } = await read("/counts", query());
  if (request !== latestRequest) return;
  setText($("no-counts"), rows.length ? "" : `Nothing was counted ${dayInWords()}${isFiltered() ? " under these filters" : ""}.`);
  const box = $("table-box");
  const wasAtEnd = box.hidden || box.scrollLeft + box.clientWidth >= box.scrollWidth - 1;
  box.hidden = $("save-csv").disabled = !rows.length;
  for (const row of rows) row.watched = seconds[row.camera].map(Boolean);
  rows.sort((a, b) => a.camera.localeCompare(b.camera, [], { numeric: true }));
  setTable($("counts"), ["What", ...hours.map((hour) => hour.slice(11, 16)), "Total"], rows, cellsOf);
  if (wasAtEnd) scrollToLatest();
}

function cellsOf({ camera, line, zone, direction, label, counts, watched }) {
  const what = `${label ?? ""} ${line ? `across ${line}, ${direction}` : `into ${zone}`}`;
  const most = Math.max(...counts);
  const cells = counts.map((count, hour) => {
    if (!count && !watched[hour]) return element("td", { className: "none", title: "Not watched" }, "–");
    const cell = element("td", { className: count ? "" : "none" }, amount(count));
    cell.style.setProperty("--share", count / most);
    return cell;
  });
  const total = element("td", {}, amount(counts.reduce((sum, count) => sum + count)));
  return [element("th", { scope: "row" }, element("b", {}, camera), ` ${what}`), ...cells, total];
}

export async function saveHours() {
  const asked = query();
  save(await readBlob("/counts.csv", asked), `counts-${dayOf(new Date(asked.since))}.csv`);
}
