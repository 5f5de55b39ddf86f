// The page's wiring: which model and files are chosen, when to ask the server, and what to redraw.

import { $, element, throttled } from "./dom.js";
import { attempt, showError, startWith } from "./errors.js";
import { acceptFiles } from "./files.js";
import { showCounts, showMoment, showRemarks } from "./findings.js";
import { Lists } from "./lists.js";
import { momentAt } from "./moment.js";
import { drawOverlay } from "./overlay.js";
import { Player } from "./player.js";
import { Reply } from "./reply.js";
import { Run } from "./run.js";
import { describe, listModels } from "./server.js";
import { Settings, asText } from "./settings.js";
import { listShapes } from "./shape-list.js";
import { Sketch } from "./sketch.js";
import { Snippets } from "./snippets.js";
import { Timeline } from "./timeline.js";

// A change waits this long for the next, so that several in a row make one request.
const SETTLE_MS = 350;
const NO_REPLY = new Reply();

let models = [];
let model = null; // the chosen one, once it has been described
let run = null;
let runTimer;

const player = new Player(showPlace, showSource);
const sketch = new Sketch(showPlace, () => {
  listShapes(sketch.shapes);
  onSettingsChange();
});
const timeline = new Timeline(player);
const lists = new Lists(player);
const settings = new Settings();
const snippets = new Snippets();
const showReplySoon = throttled(showReply, 150);

/** Redraw what depends on the place in the video. This runs for every frame that plays. */
function showPlace() {
  const reply = run?.reply ?? NO_REPLY;
  const moment = momentAt(reply, player.place);
  drawOverlay(reply, moment, player, sketch);
  showMoment(reply, moment?.result);
  lists.follow(moment?.number);
  timeline.movePlayhead();
}

function showReply() {
  const reply = run?.reply ?? NO_REPLY;
  const guess = kindOfSource();
  player.learn(reply.source);
  if (kindOfSource() !== guess) onSettingsChange(); // a GIF has turned out to be a video, say
  run?.showStatus();
  timeline.draw(reply);
  lists.show(reply);
  showCounts(reply, run?.request, player.frame);
  showRemarks(reply);
  showPlace();
}

function kindOfSource() {
  if (player.isVideo || !player.files.length) return "video";
  return player.length > 1 ? "images" : "image";
}

function showSource() {
  showSettings();
  showReply();
}

function showSettings() {
  const hasFiles = player.files.length > 0;
  const isVideo = kindOfSource() === "video";
  settings.fit(kindOfSource());
  sketch.enable(settings.takesShapes);
  $("run").disabled = !model || !hasFiles;
  const names = hasFiles ? player.files.map((file) => file.name) : ["clip.mp4"];
  snippets.show(model && { model, options: settings.options(sketch.active), names, isVideo });
}

async function start() {
  clearTimeout(runTimer);
  if (!model || !player.files.length || !$("settings").reportValidity()) return;
  run?.cancel();
  showError(null);
  const [options, shapes] = [asText(settings.options(sketch.active)), structuredClone(sketch.active)];
  const own = new Run({ model, facts: settings.facts, options, shapes, files: player.files });
  run = own;
  showReply();
  try {
    await own.start(showReplySoon);
  } catch (error) {
    if (own !== run) return;
    if (error.isForVideoOnly && player.isVideo) return openFiles(player.files, false);
    showError(error);
  }
  showReply();
}

function cancel() {
  clearTimeout(runTimer);
  run?.cancel();
  showReply();
}

/** Ask again soon, unless the latest request is just the one that would be sent. */
function onSettingsChange() {
  showSettings();
  showPlace();
  clearTimeout(runTimer);
  runTimer = setTimeout(() => {
    const options = asText(settings.options(sketch.active));
    const isSent = run?.request.model === model && JSON.stringify([...run.request.options]) === JSON.stringify([...options]);
    if (!isSent || !$("settings").checkValidity()) start();
  }, SETTLE_MS);
}

function openFiles(files, seemsVideo) {
  cancel();
  run = null;
  const hadFocus = document.activeElement === $("choose");
  $("welcome").hidden = true;
  $("viewer").hidden = false;
  player.open(files, seemsVideo);
  if (hadFocus) $("picture").focus();
  start();
}

const keyOf = (each) => `${each.workflow ? "workflow" : "model"}/${each.name}`;

async function chooseModel() {
  const chosen = models.find((each) => keyOf(each) === $("model").value);
  const isSame = model && keyOf(model) === keyOf(chosen);
  model = null;
  cancel();
  const facts = await describe(chosen);
  if (keyOf(chosen) !== $("model").value) return; // another was chosen meanwhile
  model = { ...chosen }; // a copy, so that it counts as a change even if it is chosen again
  if (isSame) settings.facts = facts;
  else settings.use(facts);
  showError(null);
  onSettingsChange();
}

async function connect() {
  const listing = await listModels();
  models = listing.models;
  $("token-form").hidden = true;
  if (!models.length) {
    const reasons = (listing.refused ?? []).map(({ file, message }) => ` ${file}: ${message}`);
    throw new Error(`This server has no models. Add one with framelane pack.${reasons.join("")}`);
  }
  const earlier = models.find((each) => keyOf(each) === $("model").value);
  const first = earlier ?? models.find((each) => each.task === "detect" && !each.workflow) ?? models[0];
  $("model").replaceChildren(...models.map((each) => {
    const kind = each.workflow ? "workflow" : each.task?.replace("_", "-");
    return element("option", { value: keyOf(each), selected: each === first }, kind ? `${each.name} (${kind})` : each.name);
  }));
  $("main").hidden = $("model-field").hidden = false;
  showSettings();
  await chooseModel();
}

$("model").onchange = () => attempt(chooseModel);
$("cancel").onclick = cancel;
$("settings").onchange = onSettingsChange;
$("settings").oninput = showSettings;
$("settings").onsubmit = (event) => {
  event.preventDefault();
  start();
};
$("picture").onkeydown = (event) => {
  if (!sketch.press(event)) timeline.press(event);
};
acceptFiles(openFiles, showError);
new ResizeObserver(showReplySoon).observe($("stage"));
startWith(connect);
