// The status bar and its downloads. Only the answer to what the form now asks is "Done", or can be saved.

import { $, setText } from "./dom.js";
import { saveCsv, saveForeign, saveJson, saveObjects } from "./downloads.js";
import { attempt } from "./errors.js";
import { counted, sizeOf } from "./words.js";

const SAVES = { "save-json": saveJson, "save-csv": saveCsv, "save-reply": saveForeign, "save-objects": saveObjects };

/** `run` is the latest, and `wanted` is the request that the form makes. Either may be null. */
export function showStatus(run, wanted) {
  const isBusy = Boolean(run?.isBusy);
  const current = run && wanted?.equals(run.request) ? run : null;
  const [state, tally] = current || isBusy ? [run.state, tallyOf(run)]
    : run ? ["Out of date", "What is shown is for the earlier settings"] : ["Not run", ""];
  setText($("status"), state);
  setText($("tally"), tally);

  const count = run?.reply.results.length;
  if (isBusy && state !== "Answering") $("progress").removeAttribute("value");
  else $("progress").value = isBusy && count ? run.reply.endOf(count - 1) / (run.reply.length || 1) : 0;
  if (!isBusy && document.activeElement === $("cancel")) $("run").focus({ preventScroll: true });
  $("cancel").hidden = !isBusy;

  const reply = isBusy ? null : current?.reply;
  $("save-json").hidden = $("save-csv").hidden = Boolean(reply?.foreign);
  $("save-reply").hidden = !reply?.foreign;
  for (const [id, save] of Object.entries(SAVES)) {
    $(id).disabled = !(reply?.results.length || reply?.foreign);
    // The second click of a double click may have been meant for Cancel, which has gone.
    $(id).onclick = ({ detail }) => detail > 1 || attempt(() => save(reply, run.request.files));
  }
}

function tallyOf({ state, reply, bytes, seconds, isRecount }) {
  const results = counted(reply.results.length, "result");
  return {
    Sending: `${sizeOf(bytes)}, and waiting for the first result`,
    Answering: `${results} so far`,
    Counting: "again, in the results that are here",
    Done: `${reply.foreign ? "" : `${results}${isRecount ? ", counted again" : ""} `}in ${seconds.toFixed(1)} s`,
  }[state] ?? (reply.results.length ? `after ${results}` : "");
}
