// What to show at any moment. Only some frames are answered, so boxes glide between two results.

// Further than this from any answered frame, a box is a guess, and is drawn faintly.
const SURE_SECONDS = 1;
const TRAIL_SECONDS = 1;
const TRAIL_POINTS = 60;

/** The `result` that holds at `place`, with its `boxes` moved to that moment. Null if none holds. */
export function momentAt(reply, place) {
  const number = reply.numberAt(place);
  if (number < 0 || place >= reply.endOf(number)) return null;
  const [before, after] = [reply.marks[number], reply.marks[number + 1]];
  const since = Math.max(place - before.place, 0);
  if (!reply.isVideo || !before.result.boxes || !after?.result.boxes) {
    const isGuess = reply.isVideo && since > SURE_SECONDS;
    return { number, result: before.result, boxes: before.result.boxes ?? [], isGuess };
  }
  const share = since / (after.place - before.place || 1);
  const [near, far] = share < 0.5 ? [before, after] : [after, before];
  const boxes = near.result.boxes.map((box) => {
    const partner = partnerOf(box, far.result.boxes);
    return partner ? moved(box, partner.box, Math.min(share, 1 - share)) : box;
  });
  return { number, result: near.result, boxes, isGuess: Math.abs(place - near.place) > SURE_SECONDS };
}

/** For each track, its anchors in the last seconds up to the mark with this number, latest first. */
export function trailsTo(reply, number) {
  const trails = new Map();
  if (!reply.isVideo) return trails;
  for (const { place, result } of reply.marks.slice(Math.max(number - TRAIL_POINTS, 0), number + 1).reverse()) {
    if (place < reply.marks[number].place - TRAIL_SECONDS) break;
    for (const { id, box } of result.boxes ?? []) {
      if (id == null) continue;
      if (!trails.has(id)) trails.set(id, []);
      trails.get(id).push(anchorOf(box, reply));
    }
  }
  return trails;
}

/** The point of a box that lines and zones go by. */
export const anchorOf = ([x1, y1, x2, y2], { isByBottom }) => [(x1 + x2) / 2, isByBottom ? y2 : (y1 + y2) / 2];

/** The same object among `others`: by its id, or else the box with its label that overlaps it most. */
function partnerOf(box, others) {
  const same = box.id != null && others.find((other) => other.id === box.id);
  if (same) return same;
  let [best, most] = [null, 0.1];
  for (const other of others) {
    if (other.label !== box.label || (box.id != null && other.id != null)) continue;
    const shared = overlap(box.box, other.box);
    if (shared > most) [best, most] = [other, shared];
  }
  return best;
}

/** The intersection of two boxes over their union. */
function overlap(a, b) {
  const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
  const both = area(a.map((side, n) => (n < 2 ? Math.max : Math.min)(side, b[n])));
  return both / (area(a) + area(b) - both);
}

/** `box`, moved this share of the way to the corners `goal`. Its mask and its pose go with it. */
function moved(box, goal, share) {
  const from = box.box;
  const to = from.map((side, n) => side + (goal[n] - side) * share);
  const along = (value, n) => to[n] + ((value - from[n]) * (to[n + 2] - to[n])) / (from[n + 2] - from[n] || 1);
  const carry = ([x, y, ...rest]) => [along(x, 0), along(y, 1), ...rest];
  const polygons = box.polygons?.map((outline) => outline.map(carry));
  return { ...box, box: to, polygons, keypoints: box.keypoints?.map(carry) };
}
