// The settings form. It shows only what the chosen model acts on, and gives the request's options.

import { $, element } from "./dom.js";
import { faultOf, groundRows, hasNamesake, shapesIn } from "./shapes.js";
import { counted } from "./words.js";

const ABOUT = {
  classify: "Names what each frame shows",
  detect: "Finds objects, and draws a box around each",
  embed: "Gives an embedding for each frame",
  image_text: "Scores your own words against each frame. With no prompts it gives embeddings",
  clip: "Names what happens in a clip",
  raw: "Gives its outputs as arrays, to download",
};
const FIELDS = ["prompts", "fps", "threshold", "classes", "track", "segments", "adaptive"];
const CHOICES = ["frames", "fps", "every", "indices", "times", "keyframes"];
const MOST_SUGGESTIONS = 12;

/** The model's answer to `describe`, or null if it has none. */
let facts = null;
let usable = new Set();

$("classes").oninput = $("classes").onfocus = suggestClasses;

/** Take a model's facts, and start afresh unless it `isSame` as the one before. */
export function useFacts(given, isSame = false) {
  facts = given;
  if (isSame) return;
  const { task, labels, options = [], defaults = {} } = facts ?? {};
  const count = labels?.length ? `. It knows ${counted(labels.length, "label")}` : "";
  $("about").textContent = task in ABOUT ? `${ABOUT[task]}${count}.` : "";
  // For tracking the server chooses the frames, unless the model's config asks for a rate.
  const isAutomatic = options.includes("auto_rate") && defaults.fps === 1 && defaults.auto_rate !== false;
  $("fps").value = facts?.clip_frames || isAutomatic ? "" : (defaults.fps ?? "");
  $("fps").placeholder = isAutomatic ? "automatic" : (defaults.fps ?? "default");
  $("threshold").placeholder = defaults.threshold ?? "default";
  $("threshold").value = $("classes").value = "";
  if (defaults.anchor) $("anchor").value = defaults.anchor;
  $("prompts").value ||= defaults.prompts?.join("\n") ?? "";
}

/** Show the fields that suit the model and a source of this `kind`: "video", "images" or "image". Says whether shapes do. */
export function fitForm(kind) {
  usable = new Set(facts ? [...(facts.options ?? []), "fps"] : []);
  if (kind !== "video") for (const name of ["fps", "track", "segments", "adaptive"]) usable.delete(name);
  if (facts?.task === "detect") usable.delete("segments"); // a workflow's labels are then its boxes'
  if (kind === "image") usable.delete("lines");
  for (const name of FIELDS) $(name).labels[0].hidden = $(name).disabled = !usable.has(name);
  return usable.has("lines");
}

/** Why the form can make no request, or "". The fields that are hidden are disabled, and so have no say. */
export function faultInForm() {
  const field = $("settings").querySelector(":is(input, textarea):invalid");
  if (!field) return "";
  return `${field.ariaLabel ?? field.labels[0].firstChild.textContent.trim()}: ${field.validationMessage}`;
}

/** The options as a Map. A value is a number, true, text, a list, or a Map of names to points. */
export function optionsInForm(shapes) {
  const prompts = $("prompts").value.split(/[\n|]/).map((text) => text.trim()).filter(Boolean);
  const givesLabels = !usable.has("prompts") || prompts.length > 0 || Boolean(facts.defaults?.prompts);
  const values = {
    fps: $("fps").valueAsNumber,
    prompts,
    threshold: givesLabels && $("threshold").valueAsNumber,
    classes: givesLabels && typedClasses().filter(Boolean),
    track: $("track").checked,
    segments: givesLabels && $("segments").checked,
    adaptive: $("adaptive").checked,
  };
  const isGiven = (value) => value !== false && !Number.isNaN(value) && value.length !== 0;
  const options = new Map(Object.entries(values).filter(([name, value]) => usable.has(name) && isGiven(value)));
  const more = [...new URLSearchParams($("more").value.trim())].map((pair) => pair.map((text) => text.trim()));
  if (more.some(([name]) => CHOICES.includes(name))) options.delete("fps");

  // Typed lines and zones are counted beside the drawn ones. The server says what is wrong with one that cannot be read.
  const shapesOf = ([name, text]) => (["lines", "zones"].includes(name) ? shapesIn(name.slice(0, -1), text) : null);
  const typed = more.flatMap((pair) => shapesOf(pair) ?? []);
  for (const kind of ["line", "zone"]) {
    const own = [...shapes, ...typed].filter((shape) => shape.kind === kind);
    if (own.length) options.set(`${kind}s`, new Map(own.map(({ name, points }) => [name, points.flat()])));
  }
  const ground = shapes.find(({ kind }) => kind === "ground");
  if (ground && groundRows(ground)) options.set("ground", groundRows(ground));
  const anchor = $("anchor").value;
  if (usable.has("lines") && anchor !== (facts.defaults?.anchor ?? "centre")) options.set("anchor", anchor);
  const hasTwoGrounds = ground && more.some(([name]) => name === "ground");
  $("more").setCustomValidity(hasTwoGrounds ? "The ground is also marked on the picture. Remove one of them." : faultAmong(typed, shapes));
  for (const pair of more) if (!shapesOf(pair)) options.set(...pair);
  return options;
}

function typedClasses() {
  const text = $("classes").value;
  return text.split(text.includes("|") ? "|" : ",").map((name) => name.trim());
}

/** Offer the model's labels that would complete the last name typed. */
function suggestClasses() {
  const done = typedClasses();
  const begun = done.pop().toLowerCase();
  const fitting = (facts?.labels ?? []).filter((label) => label.toLowerCase().includes(begun)).slice(0, MOST_SUGGESTIONS);
  $("class-names").replaceChildren(...fitting.map((label) => element("option", { value: namesAsText([...done, label]) })));
}

/** What is wrong with a shape that was `typed` among the other options, or "". */
function faultAmong(typed, drawn) {
  for (const shape of typed) {
    if (hasNamesake([...drawn, ...typed], shape)) return `Another ${shape.kind} is called ${shape.name}. Rename one of them.`;
    if (faultOf(shape)) return `${faultOf(shape)} Check ${shape.name}.`;
  }
  return "";
}

/** `options` with each value as the text that a query holds. */
export function asText(options) {
  const textOf = (name, value) => {
    if (value instanceof Map) return [...value].map(([key, numbers]) => `${key}:${numbers}`).join("|");
    if (!Array.isArray(value)) return String(value);
    return name === "prompts" || name === "ground" ? value.join("|") : namesAsText(value);
  };
  return new Map([...options].map(([name, value]) => [name, textOf(name, value)]));
}

/** Commas separate names, unless one holds a comma. Then a bar follows each. */
function namesAsText(names) {
  return names.some((name) => name.includes(",")) ? `${names.join("|")}|` : names.join(",");
}
