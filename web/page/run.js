// One request on its way, and the status bar that tells of it.

import { $ } from "./dom.js";
import { saveCsv, saveForeign, saveJson } from "./downloads.js";
import { Reply } from "./reply.js";
import { Refusal, predict } from "./server.js";
import { counted, sizeOf } from "./words.js";

/**
 * `request` has the `model`, its `facts`, the `options` as text, the `files` and the `shapes`.
 * `state` is "Sending", "Answering", "Done", "Cancelled" or "Failed".
 */
export class Run {
  state = "Sending";
  #stopper = new AbortController();
  #seconds = 0;

  constructor(request) {
    this.request = request;
    this.reply = new Reply(request.model.name);
  }

  get isBusy() {
    return this.state === "Sending" || this.state === "Answering";
  }

  /** Send the request, calling `onNews` as the reply grows. It throws if that fails, but not if cancelled. */
  async start(onNews) {
    const { model, facts } = this.request;
    const streams = Boolean(facts) && facts.task !== "raw" && !model.workflow;
    const began = performance.now();
    try {
      await predict({ ...this.request, streams }, this.reply, this.#stopper.signal, () => {
        if (this.isBusy) this.state = "Answering";
        onNews();
      });
      this.reply.isWhole = true;
      this.state = "Done";
    } catch (error) {
      if (this.state === "Cancelled") return;
      this.state = "Failed";
      throw error instanceof Refusal ? error : this.#explained(error);
    } finally {
      this.#seconds = (performance.now() - began) / 1000;
    }
  }

  cancel() {
    if (!this.isBusy) return;
    this.state = "Cancelled";
    this.#stopper.abort();
  }

  showStatus() {
    const { reply, state, isBusy, request: { files } } = this;
    const count = reply.results.length;
    if ($("status").textContent !== state) $("status").textContent = state;
    $("tally").textContent = {
      Sending: `${sizeOf(this.#bytes)}, and waiting for the first result`,
      Answering: `${counted(count, "result")} so far`,
      Done: `${reply.foreign ? "" : `${counted(count, "result")} `}in ${this.#seconds.toFixed(1)} s`,
    }[state] ?? (count ? `after ${counted(count, "result")}` : "");
    if (state === "Sending") $("progress").removeAttribute("value");
    else $("progress").value = isBusy && count ? reply.endOf(count - 1) / (reply.length || 1) : 0;

    if (!isBusy && document.activeElement === $("cancel")) $("run").focus({ preventScroll: true });
    $("cancel").hidden = !isBusy;
    for (const [id, save] of [["save-json", saveJson], ["save-csv", saveCsv]]) {
      Object.assign($(id), { hidden: isBusy || Boolean(reply.foreign), disabled: !count, onclick: () => save(reply, files) });
    }
    Object.assign($("save-reply"), { hidden: !reply.foreign, onclick: () => saveForeign(reply, files) });
  }

  get #bytes() {
    return this.request.files.reduce((sum, file) => sum + file.size, 0);
  }

  /** A browser does not say why a connection broke, and hides a refusal that comes mid-upload. */
  #explained(error) {
    const limit = this.request.facts?.limits?.request_bytes;
    if (this.#bytes > limit) {
      return new Error(`The upload is ${sizeOf(this.#bytes)}, and the server takes at most ${sizeOf(limit)}. `
        + "Use framelane predict, which sends a long video in parts.");
    }
    return new Error(`The request broke off (${error.message}). Check that the server is running, `
      + "and that the file has not been moved or changed.");
  }
}
