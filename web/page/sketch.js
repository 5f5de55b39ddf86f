// Drawing and moving lines, zones and the ground, by mouse, by touch and by keyboard.

import { $, clamp } from "./dom.js";
import { edgesOf, faultOf } from "./shapes.js";

// The pixels within which a press is on a corner or an edge.
const NEAR = { mouse: 10, touch: 22 };
const LEAST_DRAG = 3;
const KEYS = "By keyboard, the arrows move (further with Shift), Enter places a point, and Escape stops.";
const HINTS = {
  line: `Drag across the picture, or click the line's two ends. ${KEYS}`,
  zone: `Drag a rectangle, or click each corner and then the first or last one again. ${KEYS}`,
  ground: `Click the four corners of a rectangle on the ground whose size you know, such as a stretch of road. ${KEYS}`,
};
const ASK_FOR_METRES = "For speeds, give the ground's two lengths under Settings.";
const CORNERS = { line: 2, ground: 4 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const fraction = (value) => Math.round(clamp(value, 0, 1) * 1000) / 1000;

/**
 * It changes the list `shapes` in place, and only ever to shapes that the server takes.
 * `onMove` is called when there is something new to draw, and `onChange` when a shape is settled.
 */
export class Sketch {
  #isEnabled = false;
  #picture = $("picture");
  #kind = null;
  #points = [];
  #cursor = [0.5, 0.5];
  #reach = NEAR.mouse;
  /** Where the pointer went down. If it holds a `shape`, then `held` has those of its points that move. */
  #press = null;

  constructor(shapes, onMove, onChange) {
    Object.assign(this, { shapes, onMove, onChange });
    for (const kind of Object.keys(HINTS)) {
      $(`draw-${kind}`).onclick = () => this.#begin(this.#kind === kind ? null : kind);
    }
    const picture = this.#picture;
    picture.onpointerdown = (event) => event.isPrimary && event.button === 0 && this.#down(event);
    picture.onpointermove = (event) => event.isPrimary && this.#move(event);
    picture.onpointerup = (event) => event.isPrimary && this.#up(event);
    picture.onpointercancel = () => this.#letGo();
    picture.ondragstart = () => false; // a browser would carry a photo off
    // A finger that holds a shape must not scroll the page. Anywhere else it may.
    picture.addEventListener("touchstart", (event) => this.#press?.shape && event.preventDefault(), { passive: false });
  }

  /** The shapes that count now. They are kept, but unused, while the model gives no boxes. */
  get active() {
    return this.#isEnabled ? this.shapes : [];
  }

  /** The active shapes, with one that is being dragged as far as it has come. */
  get visible() {
    return this.active.map((shape) => (shape === this.#press?.shape ? this.#moved() : shape));
  }

  /** The shape that is being drawn, as far as the cursor, or null. */
  get draft() {
    if (!this.#kind) return null;
    const outline = this.#dragged() ?? [...this.#points, this.#cursor];
    return { kind: this.#kind, outline, cursor: this.#cursor };
  }

  enable(isEnabled) {
    this.#isEnabled = isEnabled;
    $("tools").hidden = $("counting").hidden = $("counting").disabled = !isEnabled;
    if (!isEnabled && this.#kind) this.#begin(null);
    const lacksMetres = this.active.some(({ metres }) => metres?.includes(null));
    if (["", ASK_FOR_METRES].includes($("hint").textContent)) $("hint").textContent = lacksMetres ? ASK_FOR_METRES : "";
  }

  /** Act on a key while a shape is being drawn or dragged. Says whether it did. */
  press(event) {
    if (event.key === "Escape") this.#letGo();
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
    for (const each of Object.keys(HINTS)) $(`draw-${each}`).setAttribute("aria-pressed", each === kind);
    this.#picture.classList.toggle("drawing", kind !== null);
    $("hint").textContent = HINTS[kind] ?? "";
    if (kind) this.#picture.focus();
    this.onMove();
  }

  #down(event) {
    this.#follow(event);
    this.#press = { at: this.#cursor, ...(!this.#kind && this.#gripHere()) };
    this.#picture.setPointerCapture(event.pointerId);
  }

  #move(event) {
    this.#follow(event);
    this.#picture.classList.toggle("gripping", !this.#kind && Boolean(this.#press?.shape ?? this.#gripHere()));
    if (this.#kind || this.#press?.shape) this.onMove();
  }

  #up(event) {
    if (!this.#press) return;
    this.#follow(event);
    const { at, shape } = this.#press;
    const [dragged, moved] = [this.#dragged(), shape && this.#distanceTo(at) >= LEAST_DRAG && this.#moved()];
    this.#press = null;
    if (moved) this.#settle(shape, moved);
    else if (dragged) this.#finish(dragged);
    else if (this.#kind) this.#place(this.#reach);
    this.onMove();
  }

  /** End a drag, and leave its shape where it was. */
  #letGo() {
    this.#press = null;
    this.onMove();
  }

  /** The shape that is held, moved with the pointer as far as the frame's edges let it go. */
  #moved() {
    const { at, shape, held } = this.#press;
    const shift = [0, 1].map((n) => {
      const sides = held.map((point) => point[n]);
      return clamp(this.#cursor[n] - at[n], -Math.min(...sides), 1 - Math.max(...sides));
    });
    const carry = (point) => point.map((value, n) => (shift[n] ? fraction(value + shift[n]) : value));
    return { ...shape, points: shape.points.map((point) => (held.includes(point) ? carry(point) : point)) };
  }

  #settle(shape, moved) {
    const fault = faultOf(moved);
    $("hint").textContent = fault && `${fault} It is back where it was.`;
    if (fault) return;
    shape.points = moved.points;
    this.onChange();
  }

  /** The whole shape that the present drag makes, or null if there is no such drag. */
  #dragged() {
    if (!this.#kind || !this.#press || this.#points.length || this.#distanceTo(this.#press.at) <= this.#reach) return null;
    const [[x1, y1], [x2, y2]] = [this.#press.at, this.#cursor];
    return this.#kind === "line" ? [[x1, y1], [x2, y2]] : [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
  }

  /** Add a point at the cursor. One within `reach` pixels of a zone's first or last closes it. */
  #place(reach) {
    const points = this.#points;
    if (!points.length || [points[0], points.at(-1)].every((point) => this.#distanceTo(point) > reach)) {
      points.push([...this.#cursor]);
      if (points.length === CORNERS[this.#kind]) this.#finish(points);
    } else if (this.#kind === "zone" && points.length >= 3) this.#finish(points);
  }

  #finish(points) {
    const kind = this.#kind;
    const fault = faultOf({ kind, points });
    if (fault) {
      this.#points = [];
      $("hint").textContent = `${fault} Draw it again.`;
      return;
    }
    let number = 1;
    while (this.shapes.some(({ name }) => name === `${kind}${number}`)) number += 1;
    const shape = kind === "ground" ? { kind, name: kind, points, metres: [null, null] } : { kind, name: `${kind}${number}`, points };
    const earlier = kind === "ground" && this.shapes.find((each) => each.kind === kind);
    if (earlier) Object.assign(earlier, shape);
    else this.shapes.push(shape);
    this.#begin(null);
    this.onChange();
  }

  #follow({ clientX, clientY, pointerType }) {
    const { left, top, width, height } = this.#picture.getBoundingClientRect();
    this.#cursor = [fraction((clientX - left) / width), fraction((clientY - top) / height)];
    this.#reach = NEAR[pointerType] ?? NEAR.mouse;
  }

  /** What a press here would hold: the nearest corner, or else a whole shape by its edge, or a zone by its inside. */
  #gripHere() {
    const nearest = (grips) => grips.filter(({ distance }) => distance <= this.#reach).sort((a, b) => a.distance - b.distance)[0];
    const whole = (shape, distance) => ({ shape, held: shape.points, distance });
    const { active } = this;
    return nearest(active.flatMap((shape) => shape.points.map((point) => ({ shape, held: [point], distance: this.#distanceTo(point) }))))
      ?? nearest(active.flatMap((shape) => edgesOf(shape.points).map((edge) => whole(shape, this.#distanceTo(...edge)))))
      ?? active.filter(({ kind, points }) => kind === "zone" && this.#isInside(points)).map((shape) => whole(shape, 0)).at(-1);
  }

  /** The pixels from the cursor to a point, or to the edge between two. */
  #distanceTo(start, end = start) {
    const { clientWidth, clientHeight } = this.#picture;
    const fromStart = ([x, y]) => [(x - start[0]) * clientWidth, (y - start[1]) * clientHeight];
    const [[x, y], [across, down]] = [this.#cursor, end].map(fromStart);
    const share = clamp((x * across + y * down) / (across ** 2 + down ** 2 || 1), 0, 1);
    return Math.hypot(x - share * across, y - share * down);
  }

  #isInside(points) {
    const [x, y] = this.#cursor;
    const isToTheRight = ([[x1, y1], [x2, y2]]) => (y1 > y) !== (y2 > y) && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
    return edgesOf(points).filter(isToTheRight).length % 2 === 1;
  }
}
