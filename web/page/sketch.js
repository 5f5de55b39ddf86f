// Drawing and changing lines and zones, by pointer and by keyboard. Points are fractions of the frame.

import { $, clamp } from "./dom.js";

const NEAR = 10; // pixels within which a press is on a corner
const KEYS = "By keyboard, the arrows move (further with Shift), Enter places a point, and Escape stops.";
const HINTS = {
  line: `Drag across the picture, or click the line's two ends. ${KEYS}`,
  zone: `Drag a rectangle, or click each corner and then the first or last one again. ${KEYS}`,
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const fraction = (value) => Math.round(clamp(value, 0, 1) * 1000) / 1000;

/**
 * `shapes` each have a `kind` ("line" or "zone"), a `name` and `points`.
 * `onMove` is called when there is something new to draw, and `onChange` when a shape is settled.
 */
export class Sketch {
  shapes = [];
  #isEnabled = false;
  #picture = $("picture");
  #kind = null;
  #points = [];
  #cursor = [0.5, 0.5];
  /** Where the pointer went down, and the `corner` that it holds, if any. */
  #press = null;

  constructor(onMove, onChange) {
    Object.assign(this, { onMove, onChange });
    for (const kind of ["line", "zone"]) {
      $(`draw-${kind}`).onclick = () => this.#begin(this.#kind === kind ? null : kind);
    }
    this.#picture.onpointerdown = (event) => this.#down(event);
    this.#picture.onpointermove = (event) => this.#move(event);
    this.#picture.onpointerup = (event) => this.#up(event);
    this.#picture.onpointercancel = () => {
      if (this.#press?.corner) this.onChange();
      this.#press = null;
    };
  }

  /** The shapes that count now. They are kept, but unused, while the model gives no boxes. */
  get active() {
    return this.#isEnabled ? this.shapes : [];
  }

  /** The shape that is being drawn, as far as the cursor, or null. */
  get draft() {
    if (!this.#kind) return null;
    const outline = this.#dragged() ?? [...this.#points, this.#cursor];
    return { kind: this.#kind, outline, cursor: this.#cursor };
  }

  enable(isEnabled) {
    this.#isEnabled = isEnabled;
    $("tools").hidden = $("shapes").hidden = !isEnabled;
    if (!isEnabled && this.#kind) this.#begin(null);
  }

  /** Act on a key while a shape is being drawn. Says whether it did. */
  press(event) {
    if (!this.#kind || event.altKey || event.ctrlKey || event.metaKey) return false;
    if (event.key in ARROWS) {
      const stride = event.shiftKey ? 0.1 : 0.02;
      this.#cursor = this.#cursor.map((value, n) => fraction(value + ARROWS[event.key][n] * stride));
      const [x, y] = this.#cursor.map((value) => Math.round(value * 100));
      $("hint").textContent = `${x}% across, ${y}% down. ${KEYS}`;
    } else if (event.key === "Enter" || event.key === " ") this.#place(1);
    else if (event.key === "Backspace") this.#points.pop();
    else if (event.key === "Escape") this.#begin(null);
    else return false;
    event.preventDefault();
    this.onMove();
    return true;
  }

  #begin(kind) {
    [this.#kind, this.#points, this.#cursor] = [kind, [], [0.5, 0.5]];
    for (const each of ["line", "zone"]) $(`draw-${each}`).setAttribute("aria-pressed", each === kind);
    this.#picture.classList.toggle("drawing", kind !== null);
    $("hint").textContent = HINTS[kind] ?? "";
    if (kind) this.#picture.focus();
    this.onMove();
  }

  #down(event) {
    if (event.button !== 0) return;
    this.#follow(event);
    this.#press = { at: this.#cursor, corner: this.#kind ? null : this.#cornerHere() };
    this.#picture.setPointerCapture(event.pointerId);
  }

  #move(event) {
    this.#follow(event);
    if (this.#press?.corner) this.#press.corner.splice(0, 2, ...this.#cursor);
    this.#picture.classList.toggle("gripping", !this.#kind && Boolean(this.#cornerHere()));
    if (this.#kind || this.#press?.corner) this.onMove();
  }

  #up(event) {
    if (!this.#press) return;
    this.#follow(event);
    const [dragged, { at, corner }] = [this.#dragged(), this.#press];
    this.#press = null;
    if (corner && String(at) !== String(this.#cursor)) this.onChange();
    else if (dragged) this.#finish(dragged);
    else if (this.#kind) this.#place(NEAR);
    this.onMove();
  }

  /** The whole shape that the present drag makes, or null if there is no such drag. */
  #dragged() {
    if (!this.#kind || !this.#press || this.#points.length || this.#isNear(this.#press.at, NEAR)) return null;
    const [[x1, y1], [x2, y2]] = [this.#press.at, this.#cursor];
    return this.#kind === "line" ? [[x1, y1], [x2, y2]] : [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
  }

  /** Add a point at the cursor. One within `reach` pixels of a zone's first or last closes it. */
  #place(reach) {
    const points = this.#points;
    if (!points.length || ![points[0], points.at(-1)].some((point) => this.#isNear(point, reach))) {
      points.push([...this.#cursor]);
      if (this.#kind === "line" && points.length === 2) this.#finish(points);
    } else if (points.length >= 3) this.#finish(points);
  }

  #finish(points) {
    const kind = this.#kind;
    let number = 1;
    while (this.shapes.some(({ name }) => name === `${kind}${number}`)) number += 1;
    this.shapes.push({ kind, name: `${kind}${number}`, points });
    this.#begin(null);
    this.onChange();
  }

  #follow({ clientX, clientY }) {
    const { left, top, width, height } = this.#picture.getBoundingClientRect();
    this.#cursor = [fraction((clientX - left) / width), fraction((clientY - top) / height)];
  }

  #cornerHere() {
    return this.active.flatMap(({ points }) => points).find((point) => this.#isNear(point, NEAR));
  }

  #isNear([x, y], reach) {
    const { clientWidth, clientHeight } = this.#picture;
    return Math.hypot((x - this.#cursor[0]) * clientWidth, (y - this.#cursor[1]) * clientHeight) <= reach;
  }
}
