// How a site is: in a few words at the top, in full where something is wrong, and for each receiver.

import { $, element, setItems, setText } from "../dom.js";
import { amount, counted } from "../words.js";

export function showHealth({ cameras, receivers, faults }) {
  const count = (...states) => cameras.filter(({ state }) => states.includes(state)).length;
  const [live, dropping] = [count("watching", "dropping"), count("dropping")];
  // A camera's own card says what is wrong with it.
  const others = faults.filter(({ part }) => part !== "cameras");
  const words = [
    cameras.length ? `${live} of ${counted(cameras.length, "camera")} live` : "No camera is watched",
    ...(dropping ? [`${dropping} dropping frames`] : []),
    ...new Set(others.map(({ kind }) => kind)),
  ];
  setText($("note"), words.join(", "));
  $("note").dataset.health = faults.length > count("starting") ? "bad" : faults.length || dropping ? "" : "good";
  setItems($("faults"), others.map(({ message }) => message));
  setItems($("doubts"), cameras.flatMap(({ name, warnings }) => warnings.map((text) => `${name}: ${text}`)));
  $("receivers-card").hidden = !receivers.length;
  $("receivers").replaceChildren(...receivers.map(receiverRow));
}

function receiverRow({ name, delivered, pending, dropped, error }) {
  const lost = Object.values(dropped).reduce((sum, count) => sum + count, 0);
  const facts = `${amount(delivered)} delivered, ${amount(pending)} waiting, ${amount(lost)} dropped`;
  const row = element("li", { className: "lamp" }, element("b", {}, name), " ", element("small", {}, error ? `${facts}: ${error}` : facts));
  row.dataset.health = error ? "bad" : "good";
  return row;
}
