// The page's wiring: which model and files are chosen, when to ask the server, and what to redraw.

import { $, element, setText, throttled } from "./dom.js";
import { countsOf } from "./counts.js";
import { attempt, showError, startWith } from "./errors.js";
import { acceptFiles } from "./files.js";
import { showCounts, showMoment, showRemarks } from "./findings.js";
import { Lists } from "./lists.js";
import { momentAt } from "./moment.js";
import { ObjectsTable } from "./objects.js";
import { drawOverlay } from "./overlay.js";
import { Player } from "./player.js";
import { Reply } from "./reply.js";
import { Request } from "./request.js";
import { Run } from "./run.js";
import { describe, listModels, measure } from "./server.js";
import { Settings, asText } from "./settings.js";
import { listShapes } from "./shape-list.js";
import { store, stored } from "./shapes.js";
import { Sketch } from "./sketch.js";
import { Snippets } from "./snippets.js";
import { showStatus } from "./status.js";
import { Timeline } from "./timeline.js";

// A change waits this long for the next, so that several in a row make one request.
const SETTLE_MS = 350;
const NO_REPLY = new Reply();

let models = [];
let model = null; // the chosen one, once it has been described
let wanted = null; // the request that the form makes, or null while it can make none
let run = null; // the latest for this model and these files
let finished = null; // the latest of those that was done, whose results can be counted again
let countsNext = false; // whether a shape has changed while the model was answering
let runTimer;

const kept = stored();
const player = new Player(showPlace, showChange, (file) => measure(model, file));
const sketch = new Sketch(kept.shapes, showPlace, () => {
  listShapes(sketch.shapes);
  keepShapes();
  onSettingsChange();
});
const timeline = new Timeline(player);
const lists = new Lists(player);
const objects = new ObjectsTable(player);
const settings = new Settings(kept.anchor);
const snippets = new Snippets();
const showReplySoon = throttled(showReply, 150);

const shownReply = () => run?.shown.reply ?? NO_REPLY;

/** Whether the boxes and labels on the screen are those that the form asks for. */
const resultsHold = () => !run || Boolean(wanted?.sharesResultsWith(run.shown.request));

/** The shape under which the results on the screen have the counts of `shape`, if they have them. */
const countedAs = (shape) => run && wanted?.counterpart(shape, run.shown.request);

/** The drawn shapes, and then those that come from Other options or from the model's defaults. */
function withFixed(drawn) {
  const isDrawn = ({ kind, name }) => drawn.some((shape) => shape.kind === kind && shape.name === name);
  return [...drawn, ...(wanted?.shapes ?? []).filter((shape) => !isDrawn(shape)).map((shape) => ({ ...shape, isFixed: true }))];
}

/** Redraw what depends on the place in the video. This runs for every frame that plays. */
function showPlace() {
  const reply = shownReply();
  const moment = momentAt(reply, player.place);
  const shapes = withFixed(sketch.visible);
  const counts = shapes.map((shape) => countsOf(countedAs(shape), reply, player.reached));
  const drawn = moment && player.isFrameKnown ? { ...moment, isGuess: moment.isGuess || !resultsHold() } : null;
  drawOverlay(reply, drawn, player.frame, shapes, counts, sketch.draft);
  showMoment(reply, moment?.result);
  lists.follow(moment?.number);
  timeline.movePlayhead();
}

function showReply() {
  const reply = shownReply();
  const guess = kindOfSource();
  player.learn(reply.source);
  if (kindOfSource() !== guess) onSettingsChange(); // a GIF has turned out to be a video, say
  document.body.classList.toggle("old-results", !resultsHold());
  document.body.classList.toggle("old-events", Boolean(run) && !wanted?.equals(run.shown.request));
  showStatus(run, wanted);
  timeline.draw(reply);
  lists.show(reply);
  objects.show(reply);
  showCounts(reply, player.files.length ? withFixed(sketch.active) : [], countedAs, { run, holds: resultsHold() });
  showRemarks(reply, player);
  showPlace();
}

function kindOfSource() {
  if (player.isVideo || !player.files.length) return "video";
  return player.length > 1 ? "images" : "image";
}

function showChange() {
  readSettings();
  showReply();
}

/** Fit the form to the model and the files, and find out what it now asks for. */
function readSettings() {
  const { files } = player;
  settings.fit(kindOfSource());
  sketch.enable(settings.takesShapes);
  const options = settings.options(sketch.active);
  const { fault } = settings;
  for (const notice of [$("fault"), $("form-fault")]) {
    setText(notice, fault);
    notice.hidden = !fault;
  }
  wanted = model && files.length && !fault ? new Request({ model, facts: settings.facts, files, options: asText(options) }) : null;
  $("run").disabled = !model || !files.length;
  const names = files.length ? files.map((file) => file.name) : ["clip.mp4"];
  snippets.show(model && !fault ? { model, options, names, isVideo: kindOfSource() === "video" } : null);
}

/** Get the answer to what the form asks for, with the least work that gives it. */
function update() {
  clearTimeout(runTimer);
  countsNext = false;
  if (!wanted || run?.request.equals(wanted)) return;
  if (finished?.request.equals(wanted)) {
    run.cancel();
    run = finished;
    showError(null);
    showReply();
  } else if (run?.isBusy && !run.isRecount && canCountFrom(run)) countsNext = true;
  else start(canCountFrom(finished) ? finished : null);
}

/** Images may each have a size of their own, which a reply does not hold. So only a video is counted again. */
const canCountFrom = (earlier) => earlier && player.isVideo && wanted.canCountFrom(earlier.request);

/** Ask the model, or else have the results of the run `earlier` counted again. */
async function start(earlier) {
  run?.cancel();
  showError(null);
  const own = new Run(wanted, earlier);
  run = own;
  showReply();
  try {
    await own.start(showReplySoon);
  } catch (error) {
    if (own !== run) return;
    if (error.isForVideoOnly && player.isVideo) return openFiles(player.files, false);
    if (earlier && error.isTooLarge && wanted) return start(null);
    showError(error);
  }
  if (own !== run) return;
  if (own.state === "Done") finished = own;
  showReply();
  if (countsNext) update();
}

/** Enter in a field repeats only what did not get done. The Run button also repeats what did. */
function submit(isByButton) {
  if (!$("settings").reportValidity() || !wanted) return;
  if (!run?.request.equals(wanted)) update();
  else if (!run.isBusy && (isByButton || run.state !== "Done")) start(run.state !== "Done" && canCountFrom(finished) ? finished : null);
}

function cancel() {
  clearTimeout(runTimer);
  countsNext = false;
  run?.cancel();
}

/** Drop the results, since they are those of another model or other files. */
function forget() {
  cancel();
  run = finished = null;
}

function onSettingsChange() {
  showChange();
  clearTimeout(runTimer);
  runTimer = setTimeout(update, SETTLE_MS);
}

function keepShapes() {
  store(sketch.shapes, $("anchor").value);
}

function openFiles(files, seemsVideo) {
  forget();
  if (model) showError(null); // with none, the error says why
  const hadFocus = document.activeElement === $("choose");
  $("welcome").hidden = true;
  $("viewer").hidden = false;
  player.open(files, seemsVideo);
  if (hadFocus) $("picture").focus();
  update();
}

const keyOf = (each) => `${each.workflow ? "workflow" : "model"}/${each.name}`;

async function chooseModel() {
  const chosen = models.find((each) => keyOf(each) === $("model").value);
  const isSame = model && keyOf(model) === keyOf(chosen);
  model = null;
  forget();
  showChange();
  const isOvertaken = () => keyOf(chosen) !== $("model").value;
  const facts = await describe(chosen).catch((error) => {
    if (isOvertaken()) return;
    if (!isSame) settings.use(null);
    showChange();
    throw error;
  });
  if (isOvertaken()) return;
  forget();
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
  await chooseModel();
}

$("model").onchange = () => attempt(chooseModel);
$("cancel").onclick = () => {
  cancel();
  showReply();
};
$("settings").onchange = () => {
  keepShapes();
  onSettingsChange();
};
$("settings").oninput = showChange;
$("settings").onsubmit = (event) => {
  event.preventDefault();
  submit(!document.activeElement.matches("input, select"));
};
$("picture").onkeydown = (event) => {
  if (!sketch.press(event)) timeline.press(event);
};
listShapes(sketch.shapes);
acceptFiles(openFiles, (fault) => {
  const still = player.files.length ? " The page still shows what you gave before." : "";
  showError(Object.assign(new Error(fault + still), { isFinal: true }));
});
new ResizeObserver(showReplySoon).observe($("stage"));
startWith(connect);
