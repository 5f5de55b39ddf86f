// The page's wiring: which model and files are chosen, when to ask the server, and what to redraw.

import { $, element, setText, throttled } from "./dom.js";
import { countsOf } from "./counts.js";
import { attempt, showError, startWith } from "./errors.js";
import { acceptFiles } from "./files.js";
import { showCounts, showMoment, showRemarks } from "./findings.js";
import { followResult, showLists } from "./lists.js";
import { momentAt } from "./moment.js";
import { drawOverlay } from "./overlay.js";
import { player } from "./player.js";
import { Reply } from "./reply.js";
import { Request } from "./request.js";
import { Run } from "./run.js";
import { describe, measure, read } from "./server.js";
import { asText, faultInForm, fitForm, optionsInForm, useFacts } from "./settings.js";
import { listShapes } from "./shape-list.js";
import { hasNamesake, store, stored } from "./shapes.js";
import { Sketch } from "./sketch.js";
import { showCode } from "./snippets.js";
import { showStatus } from "./status.js";
import { drawTimeline, movePlayhead, seekByKey } from "./timeline.js";

// A change waits this long for the next, so that several in a row make one request.
const SETTLE_MS = 350;
const NO_REPLY = new Reply();

let models = [];
let model = null; // the chosen one, with its `facts`, once it has been described
let wanted = null; // the request that the form makes, or null while it can make none
let run = null; // the latest for this model and these files
let finished = null; // the latest of those that was done, whose results can be counted again
let countsNext = false; // whether a shape has changed while the model was answering
let runTimer;

const kept = stored();
const sketch = new Sketch(kept.shapes, showPlace, () => {
  listShapes(sketch.shapes);
  onEdit();
});
const showReplySoon = throttled(showReply, 150);

const shownReply = () => run?.shown.reply ?? NO_REPLY;

/** Whether the boxes and labels on the screen are those that the form asks for. */
const resultsHold = () => !run || Boolean(wanted?.sharesResultsWith(run.shown.request));

/** The shape under which the results on the screen have the counts of `shape`, if they have them. */
const countedAs = (shape) => run && wanted?.counterpart(shape, run.shown.request);

/** The drawn shapes, and then those that come from Other options or from the model's defaults. */
function withFixed(drawn) {
  return [...drawn, ...(wanted?.shapes ?? []).filter((shape) => !hasNamesake(drawn, shape)).map((shape) => ({ ...shape, isFixed: true }))];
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
  followResult(moment?.number);
  movePlayhead();
}

function showReply() {
  const reply = shownReply();
  const guess = kindOfSource();
  player.learn(reply.source);
  if (kindOfSource() !== guess) onSettingsChange(); // a GIF has turned out to be a video, say
  document.body.classList.toggle("old-results", !resultsHold());
  document.body.classList.toggle("old-events", Boolean(run) && !wanted?.equals(run.shown.request));
  showStatus(run, wanted);
  drawTimeline(reply);
  showLists(reply);
  showCounts(reply, player.files.length ? withFixed(sketch.active) : [], countedAs, { run, holds: resultsHold() });
  showRemarks(reply);
  showPlace();
}

function kindOfSource() {
  if (player.isVideo || !player.files.length) return "video";
  return player.length > 1 ? "images" : "image";
}

/** Fit the form to the model and the files, find out what it now asks for, and redraw. */
function showChange() {
  const { files } = player;
  sketch.enable(fitForm(kindOfSource()));
  const options = optionsInForm(sketch.active);
  const fault = faultInForm();
  for (const notice of [$("fault"), $("form-fault")]) setText(notice, fault);
  wanted = model && files.length && !fault ? new Request({ model, files, options: asText(options) }) : null;
  $("run").disabled = !model || !files.length;
  const names = files.length ? files.map((file) => file.name) : ["clip.mp4"];
  showCode(model && !fault ? { model, options, names, isVideo: kindOfSource() === "video" } : null);
  showReply();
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
  else start(true);
}

/** Images may each have a size of their own, which a reply does not hold. So only a video is counted again. */
const canCountFrom = (earlier) => earlier && player.isVideo && wanted.canCountFrom(earlier.request);

/** Have the finished results counted again, if it `mayRecount` and they will do. Otherwise ask the model. */
async function start(mayRecount) {
  run?.cancel();
  showError(null);
  const own = new Run(wanted, mayRecount && canCountFrom(finished) ? finished : null);
  run = own;
  showReply();
  try {
    await own.start(showReplySoon);
  } catch (error) {
    if (own !== run) return;
    if (error.isForVideoOnly && player.isVideo) return openFiles(player.files, false);
    if (own.isRecount && error.isTooLarge && wanted) return start(false);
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
  else if (!run.isBusy && (isByButton || run.state !== "Done")) start(run.state !== "Done");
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

function onEdit() {
  store(sketch.shapes, $("anchor").value);
  onSettingsChange();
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
    if (!isSame) useFacts(null);
    showChange();
    throw error;
  });
  if (isOvertaken()) return;
  forget();
  model = { ...chosen, facts };
  useFacts(facts, isSame);
  showError(null);
  onSettingsChange();
}

async function connect() {
  const listing = await read("/models");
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

Object.assign(player, { onMove: showPlace, onChange: showChange, measure: (file) => measure(model, file) });
$("model").onchange = () => attempt(chooseModel);
$("cancel").onclick = () => {
  cancel();
  showReply();
};
$("settings").onchange = onEdit;
$("settings").oninput = showChange;
$("settings").onsubmit = (event) => {
  event.preventDefault();
  submit(!document.activeElement.matches("input, select"));
};
$("picture").onkeydown = (event) => {
  if (!sketch.press(event)) seekByKey(event);
};
if (kept.anchor === "bottom") $("anchor").value = kept.anchor;
listShapes(sketch.shapes);
acceptFiles(openFiles, (fault) => {
  const still = player.files.length ? " The page still shows what you gave before." : "";
  showError(Object.assign(new Error(fault + still), { isFinal: true }));
});
new ResizeObserver(showReplySoon).observe($("stage"));
startWith(connect);
