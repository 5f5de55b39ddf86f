// One request's reply, as far as it has come, kept so that any moment is quick to look up.

import { GREY, nthColour } from "./colours.js";

// Browsers and the server round a frame's time differently.
const SLACK = 0.002;

/**
 * A "place" is where a result belongs: a second of a video, or the number of an image.
 * `marks` has each result with its `place`, in order of place.
 * `lanes` has for each label its colour, its weight, and its `best` box or label in each mark.
 * `records` has the record of each object by its id, once the summary has come.
 */
export class Reply {
  source = null;
  results = [];
  marks = [];
  events = [];
  lanes = new Map();
  warnings = [];
  summary = null;
  failed = 0;
  ids = new Set();
  records = new Map();
  isWhole = false;
  /** The `body` and `text` of a reply that is not Framelane's JSON, such as a stock model's. */
  foreign = null;

  constructor(request = null) {
    this.model = request?.model.name;
    this.isByBottom = Boolean(request?.isByBottom);
    const prompts = request?.options.get("prompts")?.split("|") ?? request?.model.facts?.defaults?.prompts;
    /** The texts that an image-text model was asked to score. Each has a lane, whether or not it is ever on top. */
    this.prompts = (prompts ?? []).map((text) => text.trim());
  }

  get isVideo() {
    return this.source?.kind === "video";
  }

  get hasSpeeds() {
    return [...this.records.values()].some((record) => record.speed_kmh != null);
  }

  /** The place at which the source ends. */
  get length() {
    const last = this.marks.at(-1)?.place ?? 0;
    return this.isVideo ? Math.max(this.source.duration ?? 0, last) : Math.max(this.source?.frames ?? 0, last + 1);
  }

  add(result) {
    const place = this.isVideo ? (result.start ?? result.time ?? 0) : result.index;
    const mark = { place, result };
    this.results.push(result);
    this.marks.splice(this.numberAt(place) + 1, 0, mark);
    if (result.error) this.failed += 1;
    for (const event of result.events ?? []) {
      this.events.push({ place: this.isVideo ? (event.time ?? place) : place, event });
    }
    for (const thing of result.boxes ?? result.labels?.slice(0, this.prompts.length ? undefined : 1) ?? []) {
      if (thing.id != null) this.ids.add(thing.id);
      const lane = this.#lane(thing.label);
      lane.weight += thing.score;
      if (thing.score >= (lane.best.get(mark)?.score ?? -Infinity)) lane.best.set(mark, thing);
    }
  }

  /** Take the fields that follow the results. */
  end({ warnings = [], summary = null }) {
    this.warnings.push(...warnings);
    this.summary = summary ?? this.summary;
    // A custom stage may have `tracks` of another form.
    const tracks = Array.isArray(this.summary?.tracks) ? this.summary.tracks : [];
    this.records = new Map(tracks.filter((record) => record?.id != null).map((record) => [record.id, record]));
    this.#agreeWithRecords();
  }

  /** The colour of a box or a label. Where objects are followed, each track has its own. */
  colourOf({ label, id }) {
    if (id != null) return nthColour(id - 1);
    return (!this.ids.size && this.lanes.get(label)?.colour) || GREY;
  }

  /** The number of the last mark at or before `place`, or -1. */
  numberAt(place) {
    let [low, high] = [0, this.marks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.marks[middle].place <= place + SLACK) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }

  /** The place up to which the mark with this number stands for the source. */
  endOf(number) {
    const { place, result } = this.marks[number];
    if (!this.isVideo) return (result.indices?.at(-1) ?? place) + 1;
    const next = this.marks[number + 1];
    if (next) return next.place;
    const step = number ? place - this.marks[number - 1].place : 0;
    return Math.max(place + step, result.end ?? 0) + (this.source.duration ?? 0) / this.source.frames;
  }

  /** The reply as the server gives it when it does not stream. One that was cut short says so. */
  toJSON() {
    const { model, source, results, summary } = this;
    const cut = { code: "incomplete", message: "the request ended early, so later results are missing" };
    const warnings = this.isWhole ? this.warnings : [...this.warnings, cut];
    return { model, source, results, warnings, ...(summary && { summary }) };
  }

  /** Streamed events and boxes have an object's label and speed as they stood then. Give them the final ones. */
  #agreeWithRecords() {
    const copy = (thing, names) => {
      const record = this.records.get(thing.id);
      for (const name of record ? names : []) {
        if (name in record) thing[name] = record[name];
        else if (name !== "label") delete thing[name];
      }
    };
    for (const { event } of this.events) {
      if (["cross", "enter", "leave"].includes(event.type)) copy(event, ["label", "speed_kmh", "attributes"]);
    }
    if (!this.hasSpeeds) return;
    for (const { boxes } of this.results) for (const box of boxes ?? []) copy(box, ["speed_kmh"]);
  }

  #lane(label) {
    if (!this.lanes.has(label)) {
      this.lanes.set(label, { label, colour: nthColour(this.lanes.size), weight: 0, best: new Map() });
    }
    return this.lanes.get(label);
  }
}
