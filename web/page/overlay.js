// Drawing on the picture: boxes, masks, poses, trails and labels, and the lines and zones.

import { INK, RED, inkOn } from "./colours.js";
import { $, clamp, freshContext } from "./dom.js";
import { anchorOf, trailsTo } from "./moment.js";
import { boxName, percent, speed } from "./words.js";

const TAG_HEIGHT = 19;
const SMALLEST_TAGGED = 220; // on a smaller picture, tags would hide what they name
const LONGEST_TAG = 48;
const GROUND = "#ffcd00";
const SEEN = 0.5; // a keypoint that scores less is hidden, and the model has only guessed its place
// The limbs that join COCO's 17 keypoints: the head, then the arms, the trunk and the legs.
const SKELETON = [
  [0, 1], [0, 2], [1, 3], [2, 4], [5, 7], [7, 9], [6, 8], [8, 10],
  [5, 6], [5, 11], [6, 12], [11, 12], [11, 13], [13, 15], [12, 14], [14, 16],
];

/** Draw on the page's picture as `drawFrame` does, with handles on the shapes, and the `draft` of a new one. */
export function drawOverlay(reply, moment, frame, shapes, counts, draft) {
  const pen = drawFrame($("overlay"), reply, moment, frame, shapes, counts);
  const onPicture = (point) => pen.place(point);
  const corners = [...shapes.flatMap(({ points, isFixed }) => (isFixed ? [] : points)), ...(draft?.outline ?? [])];
  if (draft) {
    const { kind, outline, cursor } = draft;
    drawShape(pen, kind, outline.map(onPicture));
    const [x, y] = onPicture(cursor);
    for (const arm of [[[x - 12, y], [x + 12, y]], [[x, y - 12], [x, y + 12]]]) pen.outlined(arm, false);
  }
  for (const corner of corners) pen.dot(onPicture(corner), 4.5, INK);
}

/** Draw `moment` and `shapes` on `canvas`, which lies over a picture of the size `frame`. Gives the pen. */
export function drawFrame(canvas, reply, moment, frame, shapes, counts = []) {
  const pen = new Pen(canvas);
  for (const { kind, points } of shapes) drawShape(pen, kind, points.map((point) => pen.place(point)));
  if (moment) drawAnswer(pen, reply, moment, frame);
  shapes.forEach(({ kind, name, points }, number) => {
    if (kind === "ground") {
      points.map((point) => pen.place(point)).forEach(([x, y], n) => pen.tag(`${n + 1}`, x + 6, y + 4, GROUND));
      return;
    }
    const said = counts[number] ? `: ${counts[number].map((pair) => pair.join(" ")).join(", ")}` : "";
    const [x, y] = pen.place(points.reduce((top, point) => (point[1] < top[1] - 0.02 ? point : top)));
    pen.tag(shortened(name) + said, x + 6, y - TAG_HEIGHT - 6, "white");
  });
  return pen;
}

function drawAnswer(pen, reply, { number, result, boxes, isGuess }, [width, height]) {
  const onPicture = ([x, y]) => [(x * pen.width) / width, (y * pen.height) / height];
  const trails = trailsTo(reply, number);
  pen.context.globalAlpha = isGuess ? 0.4 : 1;
  for (const box of [...boxes].reverse()) { // the best box ends up on top
    const colour = reply.colourOf(box);
    const [x1, y1, x2, y2] = box.box;
    for (const outline of box.polygons ?? []) {
      pen.fill(outline.map(onPicture), `${colour}60`);
      pen.stroke(outline.map(onPicture), colour, 1, true);
    }
    pen.stroke([[x1, y1], [x2, y1], [x2, y2], [x1, y2]].map(onPicture), colour, 2.5, true);
    if (trails.has(box.id)) pen.stroke([anchorOf(box.box, reply), ...trails.get(box.id)].map(onPicture), colour, 2);
    const joints = (box.keypoints ?? []).map((point) => (point[2] >= SEEN ? onPicture(point) : null));
    for (const [a, b] of joints.length === 17 ? SKELETON : []) {
      if (joints[a] && joints[b]) pen.stroke([joints[a], joints[b]], colour, 2);
    }
    for (const joint of joints) if (joint) pen.dot(joint, 3, colour);
  }
  for (const box of boxes) {
    const [x, y] = onPicture(box.box);
    const { score } = box.labels?.[0] ?? box;
    pen.tag(`${shortened(boxName(box))} ${percent(score)} ${speed(box)}`.trim(), x - 1, y - TAG_HEIGHT, reply.colourOf(box));
  }
  pen.context.globalAlpha = 1;
  if (result.error) pen.tag("This frame failed", 8, 8, RED);
  result.labels?.slice(0, 3).forEach(({ label, score }, line) => {
    const text = `${shortened(label)} ${percent(score)}`;
    pen.tag(text, 8, 8 + line * (TAG_HEIGHT + 2), line ? INK : reply.colourOf({ label }));
  });
}

function drawShape(pen, kind, points) {
  if (kind === "zone") pen.fill(points, "#ffffff26");
  pen.outlined(points, kind !== "line", kind === "ground" ? GROUND : "white");
}

function shortened(name) {
  const letters = [...String(name)];
  return letters.length > LONGEST_TAG ? `${letters.slice(0, LONGEST_TAG - 1).join("")}…` : letters.join("");
}

/** Plain shapes on a cleared canvas, in CSS pixels. */
class Pen {
  #tags = [];

  constructor(canvas) {
    Object.assign(this, freshContext(canvas));
    Object.assign(this.context, { font: "600 12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
  }

  /** The place on the canvas of a point that is in fractions of the frame. */
  place([x, y]) {
    return [x * this.width, y * this.height];
  }

  stroke(points, colour, lineWidth, isClosed = false) {
    this.#trace(points);
    if (isClosed) this.context.closePath();
    Object.assign(this.context, { strokeStyle: colour, lineWidth }).stroke();
  }

  /** A line with a dark edge, which shows on any picture. */
  outlined(points, isClosed, colour = "white") {
    this.stroke(points, "#0008", 4, isClosed);
    this.stroke(points, colour, 2, isClosed);
  }

  fill(points, colour) {
    this.#trace(points);
    Object.assign(this.context, { fillStyle: colour }).fill();
  }

  dot([x, y], radius, edge) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(this.context, { fillStyle: "white", strokeStyle: edge, lineWidth: 1.5 }).fill();
    this.context.stroke();
  }

  /** Text on a patch of colour, moved inside the picture and off other tags. With no room it is left out. */
  tag(text, left, top, colour) {
    if (Math.max(this.width, this.height) < SMALLEST_TAGGED) return;
    const width = Math.min(this.context.measureText(text).width + 10, this.width);
    const x = clamp(left, 0, this.width - width);
    const isFree = (y) => this.#tags.every((tag) => Math.abs(tag.y - y) >= TAG_HEIGHT || tag.x >= x + width || x >= tag.x + tag.width);
    const y = [0, 1, -1, 2, 3].map((rows) => clamp(top + rows * (TAG_HEIGHT + 1), 0, this.height - TAG_HEIGHT)).find(isFree);
    if (y === undefined) return;
    this.#tags.push({ x, y, width });
    Object.assign(this.context, { fillStyle: colour }).fillRect(x, y, width, TAG_HEIGHT);
    Object.assign(this.context, { fillStyle: inkOn(colour) }).fillText(text, x + 5, y + TAG_HEIGHT / 2 + 1, width - 10);
  }

  #trace(points) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(x, y);
  }
}
