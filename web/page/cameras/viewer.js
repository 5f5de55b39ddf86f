// One event, large: its clip and its picture.

import { $, choiceOf } from "../dom.js";
import { sourceOf } from "../server.js";
import { eventLine } from "../words.js";
import { dayOf } from "./filters.js";

const ENDINGS = { clip: "mp4", snapshot: "jpg" };

let event;
let latestChoice = 0;

const choose = choiceOf($("media-choice"), async (kind) => {
  const choice = clear();
  if (!event[kind]) return;
  const source = await sourceOf(event[kind]).catch(() => null);
  if (choice !== latestChoice) return URL.revokeObjectURL(source);
  if (!source) return showLoss(kind);
  $(kind).src = $("save-media").href = source;
  $(kind).hidden = $("save-media").hidden = false;
  const at = new Date(event.at);
  $("save-media").download = `${event.camera} ${dayOf(at)} ${at.toTimeString().slice(0, 8).replaceAll(":", "")}.${ENDINGS[kind]}`;
  if (kind !== "clip") return;
  $("clip").currentTime = event.clip_offset;
  $("clip").play().catch(() => {}); // the controls can still start it
});

export function openViewer(chosen) {
  event = chosen;
  $("viewer-title").textContent = eventLine(event);
  $("viewer-facts").textContent = [event.camera, event.alert, new Date(event.at).toLocaleString()].filter(Boolean).join(" · ");
  for (const button of $("media-choice").children) button.hidden = !event[button.value];
  choose(event.clip ? "clip" : "snapshot");
  if (!event.clip) $("viewer-note").textContent = event.snapshot ? "It has no clip." : "It has no picture and no clip.";
  $("viewer").showModal();
}

/** Let go of what is shown. Gives the number of the choice that follows. */
function clear() {
  for (const id of ["clip", "snapshot"]) {
    URL.revokeObjectURL($(id).src);
    $(id).removeAttribute("src");
    $(id).hidden = true;
  }
  $("clip").load(); // which ends its download
  $("save-media").hidden = true;
  $("viewer-note").textContent = "";
  return ++latestChoice;
}

function showLoss(kind) {
  $("viewer-note").textContent = `The ${kind === "clip" ? "clip cannot be played" : "picture cannot be shown"} here, or has been deleted.`;
}

for (const kind of Object.keys(ENDINGS)) $(kind).onerror = () => showLoss(kind);
$("close-viewer").onclick = () => $("viewer").close();
$("viewer").onclose = () => $("viewer").open || clear();
