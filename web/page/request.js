// What is asked of the server, and how two such requests compare.

import { asText } from "./settings.js";
import { groundIn, shapesIn } from "./shapes.js";

// The options that change neither which frames the model sees nor what it says of them.
const COUNTING = ["lines", "zones", "ground", "anchor"];
const STAGES = [...COUNTING, "track", "segments"];

const isYes = (text) => /^(true|1|yes)$/i.test(text);

/**
 * `options` is a Map of names to text, and the model's `facts` are its answer to `describe`.
 * `stages` has the options of the stages as the server will take them, so with the model's defaults.
 * `shapes` has the lines, the zones and the ground that are in those.
 */
export class Request {
  constructor({ model, files, options }) {
    Object.assign(this, { model, files, options });
    const followsIn = (given) => isYes(given.get("track")) || ["lines", "zones", "ground"].some((name) => given.has(name));
    const overruled = followsIn(options) ? ["track"] : options.has("track") ? ["lines", "zones", "ground"] : [];
    const defaults = Object.entries(model.facts?.defaults ?? {}).filter(([name]) => STAGES.includes(name) && !overruled.includes(name));
    const inOurForm = ([name, value]) => [name, ["lines", "zones"].includes(name) ? new Map(Object.entries(value)) : value];
    this.stages = new Map([...asText(new Map(defaults.map(inOurForm))), ...[...options].filter(([name]) => STAGES.includes(name))]);
    this.isTracked = followsIn(this.stages);
    this.shapes = ["line", "zone"].flatMap((kind) => shapesIn(kind, this.stages.get(`${kind}s`) ?? "") ?? []);
    if (this.stages.has("ground")) this.shapes.push(groundIn(this.stages.get("ground")));
  }

  get isByBottom() {
    return this.stages.get("anchor")?.toLowerCase() === "bottom";
  }

  equals(other) {
    return this.#isLike(other, []);
  }

  /**
   * Whether the model gives both the same boxes. The frames that the server chooses depend on whether
   * objects are followed, but not on where a line is.
   */
  sharesResultsWith(other) {
    return this.equals(other) || (this.isTracked && other.isTracked && this.#isLike(other, [...COUNTING, "track"]));
  }

  /**
   * Whether a count of the other's results is just what this request would give. A workflow's nodes and a
   * handler's own stages may act on the counts, and `options` may hide a line.
   */
  canCountFrom(other) {
    const isPlain = this.model.facts && !this.model.facts.own_stages && !this.model.workflow && !this.options.has("options");
    return Boolean(isPlain) && this.isTracked && this.sharesResultsWith(other);
  }

  /** The shape of `other` whose counts hold for this request's `shape`, whatever it is called there. */
  counterpart(shape, other) {
    if (!this.sharesResultsWith(other) || this.isByBottom !== other.isByBottom) return undefined;
    return other.shapes.find(({ kind, points }) => kind === shape.kind && String(points) === String(shape.points));
  }

  #isLike(other, butFor) {
    const rest = ({ options }) => JSON.stringify([...options].filter(([name]) => !butFor.includes(name)));
    return this.model === other.model && this.files === other.files && rest(this) === rest(other);
  }
}
