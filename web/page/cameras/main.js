// The cameras' page: what is asked for again and again, and what happens when the server is gone.

import { $, setText } from "../dom.js";
import { showError, startWith } from "../errors.js";
import { read } from "../server.js";
import { showCameras, showFrames } from "./live.js";

const STATUS_MS = 1000;

let isConnected = false;

async function showStatus() {
  const status = await read("/status");
  showError(null);
  $("token-form").hidden = true;
  $("main").hidden = $("note").hidden = false;
  document.body.classList.remove("stale");
  showCameras(status.cameras);
  setText($("note"), "Camera preview");
  $("note").dataset.health = "good";
  isConnected = true;
  return STATUS_MS;
}

/** What is on the page stays, greyed, so that nobody takes an old picture for a live one. */
function showLoss(error) {
  isConnected = false;
  document.body.classList.add("stale");
  setText($("note"), "The stream has ended");
  if (!(error instanceof TypeError)) showError(error);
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

startWith(showStatus);
repeat(showStatus, () => !$("main").hidden && $("token-form").hidden);
repeat(showFrames, () => isConnected);
