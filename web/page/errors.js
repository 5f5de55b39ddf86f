// Showing a failure, and asking for a token when that is what the server wants.

import { $ } from "./dom.js";
import { hasToken, useToken } from "./server.js";

export function showError(error) {
  const asksForToken = error?.needsToken;
  // Being asked for a token is no fault, but giving a wrong one is.
  $("error").hidden = !error || (asksForToken && !hasToken());
  $("error-text").textContent = error?.message ?? "";
  $("retry").hidden = Boolean(asksForToken || error?.isFinal);
  if (!asksForToken) return;
  $("token-form").hidden = false;
  $("token").focus();
  $("token").select();
}

/** Do `work`, and show why if it fails. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    const isUnreachable = error instanceof TypeError || error.name === "TimeoutError";
    showError(isUnreachable ? new Error(`The server cannot be reached (${error.message}). Check that it is running.`) : error);
  }
}

/** Call `connect` now, and again whenever the user gives a token or asks for another try. */
export function startWith(connect) {
  $("retry").onclick = () => attempt(connect);
  $("token-form").onsubmit = (event) => {
    event.preventDefault();
    useToken($("token").value);
    attempt(connect);
  };
  attempt(connect);
}
