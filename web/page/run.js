// One request on its way.

import { Reply } from "./reply.js";
import { Refusal, analyse, predict } from "./server.js";
import { sizeOf } from "./words.js";

/**
 * `state` is "Sending", "Answering", "Counting", "Done", "Cancelled" or "Failed".
 * Given an `earlier` run that is done, it has the server count in that one's results, and sends no file.
 */
export class Run {
  seconds = 0;
  #stopper = new AbortController();
  #earlier;

  constructor(request, earlier = null) {
    this.request = request;
    this.reply = new Reply(request.model.name, request);
    this.#earlier = earlier;
    this.isRecount = Boolean(earlier);
    this.state = earlier ? "Counting" : "Sending";
  }

  get isBusy() {
    return ["Sending", "Answering", "Counting"].includes(this.state);
  }

  /** The run whose results are drawn. The earlier boxes stay while they are counted again. */
  get shown() {
    return this.#earlier ?? this;
  }

  get bytes() {
    return this.request.files.reduce((sum, file) => sum + file.size, 0);
  }

  /** Send the request, calling `onNews` as the reply grows. It throws if that fails, but not if cancelled. */
  async start(onNews) {
    const { model, facts, stages } = this.request;
    const streams = Boolean(facts) && facts.task !== "raw" && !model.workflow;
    const [began, { signal }] = [performance.now(), this.#stopper];
    try {
      if (this.#earlier) await analyse(this.#earlier.reply, stages, this.reply, signal);
      else {
        await predict({ ...this.request, streams }, this.reply, signal, () => {
          if (this.isBusy) this.state = "Answering";
          onNews();
        });
      }
      this.reply.isWhole = true;
      this.state = "Done";
      this.#earlier = null;
    } catch (error) {
      if (this.state === "Cancelled") return;
      this.state = "Failed";
      throw error instanceof Refusal ? error : this.#explained(error);
    } finally {
      this.seconds = (performance.now() - began) / 1000;
    }
  }

  cancel() {
    if (!this.isBusy) return;
    this.state = "Cancelled";
    this.#stopper.abort();
  }

  /** A browser does not say why a connection broke, and hides a refusal that comes mid-upload. */
  #explained(error) {
    const limit = this.request.facts?.limits?.request_bytes;
    if (this.bytes > limit) {
      return new Error(`The upload is ${sizeOf(this.bytes)}, and the server takes at most ${sizeOf(limit)}. `
        + "Use framelane predict, which sends a long video in parts.");
    }
    return new Error(`The request broke off (${error.message}). Check that the server is running, `
      + "and that the file has not been moved or changed.");
  }
}
