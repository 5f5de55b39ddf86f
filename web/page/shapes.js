// Lines, zones and the ground. A shape has a `kind`, a `name`, and `points` in fractions of the frame.
// The ground is a rectangle in the world, and also has the `metres` of its first two sides.

const STORE = "framelane.shapes";
const VERSION = 1;
const MOST_CORNERS = 100;

export const inPairs = (numbers) => numbers.flatMap((x, n) => (n % 2 ? [] : [[x, numbers[n + 1]]]));

/** Whether another of `shapes` has the kind of `shape` and this name. */
export const hasNamesake = (shapes, shape, name = shape.name) => shapes.some((other) => other !== shape && other.kind === shape.kind && other.name === name);

/** The shapes in the text of the option `lines` or `zones`, or null if it cannot be read. */
export function shapesIn(kind, text) {
  const entries = text.split("|").filter((entry) => entry.trim()).map((entry) => /^(.*):(.*)$/s.exec(entry) ?? ["", "", ""]);
  const shapes = entries.map(([, name, numbers]) => ({ kind, name: name.trim(), points: inPairs(numbersIn(numbers)) }));
  return shapes.length && shapes.every(({ name, points }) => name && points.flat().every(Number.isFinite)) ? shapes : null;
}

/** The points in the text of the option `ground`, as a shape. */
export function groundIn(text) {
  const points = text.split("|").map((row) => numbersIn(row).slice(0, 2));
  return { kind: "ground", name: "ground", points: points.filter(([x, y]) => Number.isFinite(x + y)) };
}

const numbersIn = (text) => text.split(",").map((number) => (number.trim() ? Number(number) : NaN));

/** The rows of the option `ground`, or null while a length is missing. */
export function groundRows({ points, metres: [first, second] }) {
  const places = [[0, 0], [first, 0], [first, second], [0, second]];
  return first > 0 && second > 0 ? points.map((point, n) => [...point, ...places[n]]) : null;
}

/** Why the server would refuse a shape, or "". */
export function faultOf({ kind, points }) {
  const corners = points.filter((point, n) => String(point) !== String(points.at(n - 1)));
  if (kind === "line") return points.length === 2 && corners.length ? "" : "A line needs two different ends.";
  if (kind === "ground") {
    const turns = corners.map((corner, n) => turn(corners.at(n - 2), corners.at(n - 1), corner));
    const isConvex = points.length === 4 && turns.length === 4 && turns.every((each) => each && each === turns[0]);
    return isConvex ? "" : "The ground needs the four corners of a rectangle on it, in order around it.";
  }
  if (points.length > MOST_CORNERS) return `A zone has at most ${MOST_CORNERS} corners.`;
  if (!corners.slice(2).some((corner) => turn(corners[0], corners[1], corner))) return "A zone must enclose an area, and this one is flat.";
  const edges = edgesOf(corners);
  const crosses = edges.some((edge, n) => edges.slice(n + 2, n ? undefined : -1).some((other) => meet(...edge, ...other)));
  return crosses ? "A zone's edges may not cross. Give its corners in order around it." : "";
}

export const edgesOf = (points) => points.map((point, n) => [point, points[(n + 1) % points.length]]);

/** 1 or -1 for the side of the line through `a` and `b` that `c` is on, and 0 if it is on it. */
function turn(a, b, c) {
  const area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
  return Math.abs(area) > 1e-12 ? Math.sign(area) : 0;
}

/** Whether the edge from `a` to `b` crosses or touches the edge from `c` to `d`. */
function meet(a, b, c, d) {
  if (turn(a, b, c) || turn(a, b, d)) return turn(a, b, c) !== turn(a, b, d) && turn(c, d, a) !== turn(c, d, b);
  return [0, 1].every((n) => Math.max(a[n], b[n]) >= Math.min(c[n], d[n]) && Math.max(c[n], d[n]) >= Math.min(a[n], b[n]));
}

/** Keep the shapes and the anchor in this browser. One that has no storage keeps them until a reload. */
export function store(shapes, anchor) {
  try {
    localStorage.setItem(STORE, JSON.stringify({ version: VERSION, shapes, anchor }));
  } catch {}
}

/** The `shapes` and the `anchor` that were kept. Whatever is damaged is left out. */
export function stored() {
  const isPair = (pair) => Array.isArray(pair) && pair.length === 2;
  const isSound = (shape) => typeof shape?.name === "string" && Array.isArray(shape.points)
    && shape.points.every((point) => isPair(point) && point.every((n) => Number.isFinite(n) && n >= 0 && n <= 1))
    && (shape.kind === "ground" ? isPair(shape.metres) : ["line", "zone"].includes(shape.kind)) && !faultOf(shape);
  try {
    const { version, shapes, anchor } = JSON.parse(localStorage.getItem(STORE));
    if (version === VERSION) return { shapes: shapes.filter(isSound), anchor };
  } catch {}
  return { shapes: [] };
}
