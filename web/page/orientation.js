// The EXIF rotation of a WebP or a PNG. The server always applies it, and browsers only sometimes do.

// Where each kind's chunks start, and how the one at `at` says its name, its content and its end.
const KINDS = [
  [/^RIFF....WEBP/s, 12, (view, at) => {
    const size = view.getUint32(at + 4, true);
    return { isExif: view.getUint32(at) === 0x45584946, end: at + 8 + size + (size % 2) };
  }],
  [/^.PNG\r\n/s, 8, (view, at) => ({ isExif: view.getUint32(at + 4) === 0x65584966, end: at + 12 + view.getUint32(at) })],
];

/** Gives the `blob` to show, in which a browser finds no rotation to apply, and the `turn` that is left to us. */
export async function withoutTurn(file) {
  try {
    const head = String.fromCharCode(...new Uint8Array(await file.slice(0, 12).arrayBuffer()));
    const [, first, chunkAt] = KINDS.find(([pattern]) => pattern.test(head)) ?? [];
    const view = first && new DataView(await file.arrayBuffer());
    for (let at = first; view && at + 8 <= view.byteLength; at = chunkAt(view, at).end) {
      const { isExif, end } = chunkAt(view, at);
      const turn = isExif && turnIn(view, at + 8);
      if (!turn) continue;
      // A WebP states its whole size, so its chunk is renamed. A PNG's has a checksum, so it is left out.
      const parts = head.startsWith("RIFF") ? ["JUNK", file.slice(at + 4)] : [file.slice(end)];
      return { blob: new Blob([file.slice(0, at), ...parts]), turn };
    }
  } catch {} // a damaged file is shown as the browser sees fit
  return { blob: file, turn: null };
}

/** From an EXIF block: whether to `transpose`, and then the signs of `x` and `y`. Null if it is upright. */
function turnIn(view, from) {
  const start = from + (view.getUint32(from) === 0x45786966 ? 6 : 0); // some begin with "Exif"
  const isLittle = view.getUint16(start) === 0x4949;
  const [short, long] = ["getUint16", "getUint32"].map((read) => (at) => view[read](start + at, isLittle));
  const directory = long(4);
  for (let entry = directory + 2; entry < directory + 2 + 12 * short(directory); entry += 12) {
    if (short(entry) !== 0x0112) continue;
    const value = (short(entry + 2) === 4 ? long : short)(entry + 8);
    const sign = (flipped) => (flipped.includes(value) ? -1 : 1);
    return value >= 2 && value <= 8 ? { transpose: value >= 5, x: sign([2, 3, 6, 7]), y: sign([3, 4, 7, 8]) } : null;
  }
  return null;
}

/** The CSS transform that turns a picture which fills a box, whose width over its height is `shape`. */
export function transformOf(turn, shape) {
  if (!turn) return "";
  return turn.transpose ? `matrix(0, ${turn.y / shape}, ${turn.x * shape}, 0, 0, 0)` : `scale(${turn.x}, ${turn.y})`;
}
