// The timeline: a lane for each prompt, or each of the commonest labels, which seeks by pointer and by keyboard.

import { GREY, INK, RED } from "./colours.js";
import { $, clamp, element, freshContext, setItems } from "./dom.js";
import { player } from "./player.js";
import { clock, percent } from "./words.js";

const LANE = 20;
const PROMPT_LANE = 38;
const AXIS = 18;
const MOST_LANES = 6;
const MOST_PROMPT_LANES = 24;
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 36000];

let reply;

$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("lanes").onkeydown = seekByKey;
$("lanes").onpointerdown = (event) => {
  $("lanes").setPointerCapture(event.pointerId);
  seekByPointer(event);
};
$("lanes").onpointermove = (event) => {
  if ($("lanes").hasPointerCapture(event.pointerId)) seekByPointer(event);
};

function seekByPointer({ clientX }) {
  const { left, width } = $("lanes").getBoundingClientRect();
  player.seek(((clientX - left) / width) * player.length);
}

/** Act on a key that plays or seeks. */
export function seekByKey(event) {
  const leap = Math.max(player.length / 10, player.isVideo ? 0 : 1);
  const action = {
    " ": () => player.toggle(),
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    PageDown: () => player.seek(player.place - leap),
    PageUp: () => player.seek(player.place + leap),
    Home: () => player.seek(0),
    End: () => player.seek(player.length),
  }[event.key];
  if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
}

export function movePlayhead() {
  const { reached, length, isVideo } = player;
  const place = Math.min(reached, length);
  const said = isVideo ? `${clock(place)} of ${clock(length)}` : `image ${place + 1} of ${length}`;
  $("playhead").style.left = `${clamp((place + (isVideo ? 0 : 0.5)) / (length || 1), 0, 1) * 100}%`;
  $("clock").textContent = said;
  Object.assign($("lanes"), { ariaValueNow: place.toFixed(2), ariaValueMax: length, ariaValueText: said });
}

export function drawTimeline(shown) {
  reply = shown;
  const lanes = lanesOf(reply);
  const names = [...lanes, ...(reply.events.length ? [{ label: "events" }] : [])];
  const height = lanes[0].peak ? PROMPT_LANE : LANE;
  $("timeline").classList.toggle("prompts", height === PROMPT_LANE);
  $("timeline").style.setProperty("--lane", `${height}px`);
  nameLanes(names);
  $("lane-marks").style.height = `${names.length * height + AXIS}px`;
  const { context, width } = freshContext($("lane-marks"));
  const across = (place) => Math.round((place / (player.length || 1)) * width);
  const paint = (colour, row, left, right, share = 1) => {
    const tall = Math.max(share * (height - 4), 1);
    context.fillStyle = colour;
    context.fillRect(left, (row + 1) * height - 2 - tall, right - left, tall);
  };
  names.forEach((_, row) => paint(INK, row, 0, width));

  // Many results may share a column of pixels, which then shows the strongest.
  const spans = new Map(reply.marks.map((mark, n) => [mark, [across(mark.place), across(reply.endOf(n))]]));
  lanes.forEach(({ best, colour, peak }, row) => {
    const columns = new Array(width);
    for (const [mark, thing] of best) {
      const [left, right] = spans.get(mark);
      for (let x = left; x < Math.min(Math.max(right, left + 1), width); x++) {
        if (thing.score >= (columns[x]?.score ?? -Infinity)) columns[x] = thing;
      }
    }
    columns.forEach((thing, x) => {
      context.globalAlpha = peak ? 1 : 0.3 + 0.7 * clamp(thing.score, 0, 1);
      paint(colour ?? reply.colourOf(thing), row, x, x + 1, peak ? clamp(thing.score / (peak.score || 1), 0, 1) : 1);
    });
  });
  context.globalAlpha = 1;
  for (const x of new Set(reply.events.map(({ place }) => across(place)))) paint("white", lanes.length, x - 1, x + 2);
  drawAxis(context, width, names.length * height);
}

/** Name the lanes. A prompt's name also says what the top of its lane stands for, and leads there. */
function nameLanes(lanes) {
  const said = lanes.map(({ label, peak }) => [String(label), peak?.place, peak && (peak.place === undefined
    ? "no score"
    : `top ${percent(peak.score)}, ${player.isVideo ? "at" : "in"} ${player.nameOf(peak.place)}`)]);
  setItems($("lane-names"), said, ([title, place, top]) => {
    if (!top) return element("div", { title }, title);
    return player.linkTo(place, { title, disabled: place === undefined }, element("span", {}, title), " ", element("small", {}, top));
  });
}

/** Go to the next result, or with -1 to the one before. Where there is none, go a second or an image. */
function step(by) {
  const number = by > 0 ? reply.numberAt(player.place) + 1 : reply.numberAt(player.place - 0.005);
  player.pause();
  player.seek((player.isVideo ? reply.marks[number]?.place : null) ?? player.place + by);
}

function drawAxis(context, width, top) {
  const { length, isVideo } = player;
  const tick = TICKS.find((each) => (each / length) * width >= 56) ?? length;
  Object.assign(context, { fillStyle: GREY, font: "11px system-ui, sans-serif", textBaseline: "top" });
  for (let place = 0; place < length; place += tick) {
    const [x, text] = [Math.round((place / length) * width), isVideo ? clock(place, 0) : `${place + 1}`];
    context.fillRect(x, top, 1, 6);
    if (x + 4 + context.measureText(text).width < width) context.fillText(text, x + 4, top + 4);
  }
}

/** The lanes of the prompts, or of the weightiest labels in the order in which they came. Then the rest, then failures. */
function lanesOf(reply) {
  const prompts = reply.lanes.size && !reply.results.some(({ boxes }) => boxes) ? reply.prompts : [];
  const unscored = (label) => ({ label, weight: 0, best: new Map() });
  const all = [...new Set([...prompts, ...reply.lanes.keys()])].map((label) => reply.lanes.get(label) ?? unscored(label));
  const chosen = new Set([...all].sort((a, b) => b.weight - a.weight).slice(0, prompts.length ? MOST_PROMPT_LANES : MOST_LANES));
  const lanes = all.filter((lane) => chosen.has(lane)).map(({ label, best }) => ({ label, best, peak: prompts.length ? peakOf(best) : null }));
  const plain = (label, colour, marks) => ({ label, colour, best: marks.map((mark) => [mark, { score: 0.6 }]) });
  const rest = all.filter((lane) => !chosen.has(lane));
  if (rest.length) lanes.push(plain(`${rest.length} more`, GREY, rest.flatMap((lane) => [...lane.best.keys()])));
  if (!lanes.length) lanes.push(plain("results", GREY, reply.marks.filter(({ result }) => !result.error)));
  if (reply.failed) lanes.push(plain("failed", RED, reply.marks.filter(({ result }) => result.error)));
  return lanes;
}

/** The highest `score` in a lane, and its `place`. */
function peakOf(best) {
  let peak = {};
  for (const [{ place }, { score }] of best) if (!(score <= peak.score)) peak = { score, place };
  return peak;
}
