// One camera's card: its latest frame with the answer drawn on it, its counts, and its health.

import { nthColour } from "../colours.js";
import { tile } from "../counts.js";
import { $, element, setItems, setText } from "../dom.js";
import { drawFrame } from "../overlay.js";
import { amount, duration } from "../words.js";

const TRAIL_MARKS = 30;
const LONG_SILENCE = 3; // seconds
// The states of a stream's sources and of watched cameras. Any other is on its way up.
const HEALTH = { reading: "good", watching: "good", done: "over", ended: "over", failed: "bad", offline: "bad" };

const labelColours = new Map();

/** A track has its own colour, and a label has one colour on every camera. */
function colourOf({ label, id }) {
  if (id != null) return nthColour(id - 1);
  if (!labelColours.has(label)) labelColours.set(label, nthColour(labelColours.size));
  return labelColours.get(label);
}

const outlineOf = ({ name, points }) => [name, points];

export class Camera {
  element = $("camera").content.firstElementChild.cloneNode(true);
  /** The index of the frame that is shown, or -1 if another is wanted whatever its index. */
  index = -1;
  #screen = this.#part(".screen");
  #shapes = [];
  #marks = [];
  #size;

  constructor(name) {
    this.name = this.#part("b").textContent = name;
    this.#screen.ariaLabel = name;
    this.#screen.onclick = () => {
      this.#screen.ariaExpanded = this.#screen.ariaExpanded !== "true";
      this.element.scrollIntoView({ block: "nearest" });
    };
    new ResizeObserver(() => {
      this.index = -1;
      this.#draw();
    }).observe(this.#screen);
  }

  /** How many pixels wide its picture can be shown, or 0 if it is off the screen. */
  get wantedWidth() {
    const { top, bottom, width } = this.#screen.getBoundingClientRect();
    return bottom > 0 && top < innerHeight ? Math.ceil(width * Math.min(devicePixelRatio, 2)) : 0;
  }

  /** Show one of the `cameras` of the server's status. */
  showStatus({ state, error, shapes, warnings, answered, dropped, latency_ms: latency, silent_seconds: silence }) {
    const isLive = HEALTH[state] === "good" || state === "dropping";
    const facts = [state, `${amount(answered)} answered`, `${amount(dropped)} dropped`];
    if (isLive && silence >= LONG_SILENCE) facts.push(`last frame ${duration(silence)} ago`);
    else if (isLive && latency != null) facts.push(`${Math.round(latency)} ms`);
    setText(this.#part(".lamp"), facts.join(", "));
    this.#part(".lamp").dataset.health = error && !isLive ? "bad" : (HEALTH[state] ?? "");
    setText(this.#part(".fault"), error ?? "");

    const since = state === "offline" && silence ? ` for ${duration(silence)}` : "";
    setText(this.#part(".veil"), isLive ? "" : `${state[0].toUpperCase()}${state.slice(1)}${since}`);
    this.#part(".title span").hidden = HEALTH[state] === "bad";
    const unitOf = (count, unit) => (count === 1 && unit === "visits" ? "visit" : unit);
    this.#part(".tiles").replaceChildren(...shapes.map(({ name, counts }) => (
      tile(name, counts.map(([count, unit]) => [count, unitOf(count, unit)]))
    )));
    setItems(this.#part(".notice"), warnings);
    const hasMoved = String(shapes.map(outlineOf)) !== String(this.#shapes.map(outlineOf));
    this.#shapes = shapes;
    if (hasMoved) this.#draw();
  }

  /** Show one of the server's live `frames`. */
  async showFrame({ jpeg, size, result, headline }) {
    const image = element("img", { decoding: "sync", src: `data:image/jpeg;base64,${jpeg}`, alt: `${this.name}, ${size.join("x")}` });
    this.index = result.index;
    await new Promise((done) => (image.onload = image.onerror = done)); // so that the picture and its boxes change together
    this.#part("img").replaceWith(image);
    this.#part(".frame").hidden = false;
    this.#part(".frame").style.setProperty("--shape", size[0] / size[1]);
    setText(this.#part(".title span"), headline);
    const place = result.time ?? result.index;
    this.#marks = [...this.#marks.filter((mark) => mark.place < place).slice(-TRAIL_MARKS), { place, result }];
    this.#size = size;
    this.#draw();
  }

  #draw() {
    if (!this.#size) return;
    const { result } = this.#marks.at(-1);
    const moment = { number: this.#marks.length - 1, result, boxes: result.boxes ?? [] };
    drawFrame(this.#part("canvas"), { isVideo: true, marks: this.#marks, colourOf }, moment, this.#size, this.#shapes);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }
}
