// Numbers, results and events in words.

/** A small score keeps two digits, since an image-text model's best may be far under 1%. */
export function percent(score) {
  if (score >= 0.1 || !(score > 0)) return `${Math.round(score * 100)}%`;
  return score < 1e-8 ? "<0.000001%" : `${Number((score * 100).toPrecision(2))}%`;
}

export const amount = (number) => number.toLocaleString("en");

export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The speed of a box or an event, or nothing if it has none. */
export const speed = ({ speed_kmh: kmh }) => (typeof kmh === "number" ? `${Math.round(kmh)} km/h` : "");

export const sizeOf = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

/** Seconds as 1:05.2, with this many decimals. */
export function clock(seconds, decimals = 1) {
  const rounded = Number(Math.max(seconds, 0).toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

/** A length of time in its largest unit, such as 3 min. */
export function duration(seconds) {
  const [unit, size] = [["day", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= each) ?? ["s", 1];
  return unit === "day" ? counted(Math.floor(seconds / size), unit) : `${Math.floor(seconds / size)} ${unit}`;
}

/** A box's id and label. In a workflow, a later model's label for the box follows. */
export function boxName(box) {
  const closer = box.labels?.length ? `: ${box.labels[0].label}` : "";
  return `${box.id == null ? "" : `#${box.id} `}${box.label}${closer}`;
}

export function headline(result) {
  if (result.error) return `failed: ${result.error.message}`;
  if (result.boxes) {
    const counts = new Map();
    for (const { label } of result.boxes) counts.set(label, (counts.get(label) ?? 0) + 1);
    return [...counts].map(([label, count]) => `${count} ${label}`).join(", ") || "nothing found";
  }
  if (result.labels) {
    const best = result.labels.slice(0, 3).map(({ label, score }) => `${label} ${percent(score)}`);
    return best.join(", ") || "no label";
  }
  if (result.embedding) return `an embedding of ${counted(result.embedding.length, "number")}`;
  const { index, time, ...own } = result;
  return JSON.stringify(own).slice(0, 300);
}

export function eventLine(event) {
  const details = Object.entries(event.attributes ?? {}).flatMap(([name, answer]) => (answer?.label ? [`${name}: ${answer.label}`] : []));
  if (event.speed_kmh != null) details.push(speed(event));
  return happening(event) + (details.length ? ` (${details.join(", ")})` : "");
}

function happening(event) {
  const { type, time, ...own } = event;
  if (type === "cross") return `${boxName(event)} crossed ${event.line}, going ${event.direction}`;
  if (type === "enter") return `${boxName(event)} entered ${event.zone}`;
  if (type === "stay") return `${boxName(event)} has been in ${event.zone} for ${Math.round(event.seconds)} s`;
  if (type === "leave") return `${boxName(event)} left ${event.zone} after ${event.seconds.toFixed(1)} s`;
  if (type === "offline" || type === "online") return `The camera went ${type}`;
  return `${type} ${JSON.stringify(own)}`;
}
