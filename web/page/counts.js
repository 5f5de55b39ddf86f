// Counts for lines and zones, made from the events so that they grow while a reply streams.

/**
 * For each of `shapes`, its counts up to the place `until`, as pairs of a number and its unit.
 * `frame` is the picture's width and height, which say whether a line counts up or sideways.
 */
export function countsOf(shapes, reply, frame, until = Infinity) {
  const tallies = { line: new Map(), zone: new Map() };
  for (const { kind, name } of shapes) tallies[kind].set(name, { up: 0, down: 0, left: 0, right: 0, enter: 0 });
  for (const { place, event } of reply.events) {
    const tally = event.type === "cross" ? tallies.line.get(event.line) : tallies.zone.get(event.zone);
    const key = event.direction ?? event.type;
    if (tally && key in tally && place <= until) tally[key] += 1;
  }
  return shapes.map(({ kind, name, points: [[x1, y1], [x2, y2]] }) => {
    const tally = tallies[kind].get(name);
    if (kind === "zone") return [[tally.enter, tally.enter === 1 ? "visit" : "visits"]];
    const isWide = Math.abs(x2 - x1) * frame[0] > Math.abs(y2 - y1) * frame[1];
    return (isWide ? ["up", "down"] : ["left", "right"]).map((way) => [tally[way], way]);
  });
}
