// One request on its way.

import { Reply } from "./reply.js";
import { Refusal, analyse, predict } from "./server.js";
import { sizeOf } from "./words.js";

/** Given an `earlier` run that is done, it has the server count in that one's results, and sends no file. */
export class Run {
  seconds = 0;
  #stopper = new AbortController();
  #earlier;
  /** "Done", "Cancelled" or "Failed", once it is. */
  #end = null;

  constructor(request, earlier = null) {
    this.request = request;
    this.reply = new Reply(request);
    this.#earlier = earlier;
    this.isRecount = Boolean(earlier);
  }

  get state() {
    return this.#end ?? (this.isRecount ? "Counting" : this.reply.results.length ? "Answering" : "Sending");
  }

  get isBusy() {
    return !this.#end;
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
    const { request, reply } = this;
    const [began, { signal }] = [performance.now(), this.#stopper];
    try {
      if (this.#earlier) await analyse(this.#earlier.reply, request.stages, reply, signal);
      else await predict(request, reply, signal, onNews);
      reply.isWhole = true;
      this.#end = "Done";
      this.#earlier = null;
    } catch (error) {
      if (signal.aborted) return;
      this.#end = "Failed";
      throw error instanceof Refusal ? error : this.#explained(error);
    } finally {
      this.seconds = (performance.now() - began) / 1000;
    }
  }

  cancel() {
    if (!this.isBusy) return;
    this.#end = "Cancelled";
    this.#stopper.abort();
  }

  /** A browser does not say why a connection broke, and hides a refusal that comes mid-upload. */
  #explained(error) {
    const limit = this.request.model.facts?.limits?.request_bytes;
    if (this.bytes > limit) {
      return new Error(`The upload is ${sizeOf(this.bytes)}, and the server takes at most ${sizeOf(limit)}. `
        + "Use framelane predict, which sends a long video in parts.");
    }
    return new Error(`The request broke off (${error.message}). Check that the server is running, `
      + "and that the file has not been moved or changed.");
  }
}
