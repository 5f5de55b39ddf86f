// The cameras' page: what is asked for again and again, and what happens when the server is gone.

import { $, setText } from "../dom.js";
import { attempt, showError, startWith } from "../errors.js";
import { Refusal, read } from "../server.js";
import { showEvents, turnPage } from "./events.js";
import { offer, onFilterChange } from "./filters.js";
import { showHealth } from "./health.js";
import { saveHours, showHours } from "./hours.js";
import { showCameras, showFrames } from "./live.js";

const STATUS_MS = 1000;
const HISTORY_MS = 3000;

let isConnected = false;
let isSite = false; // a stream's preview has only its cameras

async function showStatus() {
  const status = await read("/status");
  showError(null);
  $("token-form").hidden = true;
  $("main").hidden = $("note").hidden = false;
  document.body.classList.remove("stale");
  showCameras(status.cameras);
  isSite = "faults" in status;
  $("history").hidden = $("links").hidden = !isSite;
  if (isSite) showHealth(status);
  else {
    setText($("note"), "Camera preview");
    $("note").dataset.health = "good";
  }
  isConnected = true;
  return STATUS_MS;
}

async function showHistory() {
  await Promise.all([showEvents(), read("/filters").then(offer)]);
  return HISTORY_MS;
}

/** A large site's table takes a while to make, so it is asked for less often. */
async function showCounts() {
  const began = performance.now();
  await showHours();
  return Math.max(HISTORY_MS, 50 * Math.min(performance.now() - began, 400));
}

async function showPage(step) {
  turnPage(step);
  await showEvents();
  $("events-card").scrollIntoView();
}

/** What is on the page stays, greyed, so that nobody takes an old picture for a live one. */
function showLoss(error) {
  isConnected = false;
  document.body.classList.add("stale");
  setText($("note"), isSite ? "Not connected" : "The stream has ended");
  if (error instanceof Refusal) showError(error);
  else if (isSite) showError(new Error("framelane watch cannot be reached, so nothing here is live. This page keeps trying."));
}

/** Do `work` whenever `isDue` and the page is looked at. It gives the milliseconds to wait after it. */
async function repeat(work, isDue) {
  let pause = STATUS_MS / 10;
  try {
    if (!document.hidden && isDue()) pause = await work();
  } catch (error) {
    showLoss(error);
    pause = STATUS_MS;
  }
  setTimeout(repeat, pause, work, isDue);
}

$("newer").onclick = () => attempt(() => showPage(-1));
$("older").onclick = () => attempt(() => showPage(1));
$("save-csv").onclick = () => attempt(saveHours);
onFilterChange(() => {
  turnPage();
  attempt(showEvents);
  attempt(showHours);
});
startWith(showStatus);
repeat(showStatus, () => !$("main").hidden && $("token-form").hidden);
repeat(showFrames, () => isConnected);
for (const work of [showHistory, showCounts]) repeat(work, () => isConnected && isSite);
