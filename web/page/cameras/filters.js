// Which events and counts are asked for: a camera, a label, and some hours of one day.

import { $, element, setChildren } from "../dom.js";

let followsToday = true;

/** The day of `date` in the browser's time zone, as a date input has it. */
export const dayOf = (date) => new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

export const isFiltered = () => ["camera-filter", "label-filter", "from", "to"].some((id) => $(id).value);

export const dayInWords = () => (followsToday ? "today" : `on ${new Date(`${$("day").value}T12:00`).toLocaleDateString([], { dateStyle: "long" })}`);

export function onFilterChange(listener) {
  $("filters").onsubmit = (event) => event.preventDefault();
  $("filters").onchange = () => {
    followsToday = $("day").value === dayOf(new Date());
    listener();
  };
}

/** The query for the present filters. A page that shows today goes on to the next day at midnight. */
export function queryOfFilters() {
  // A date that is being typed is incomplete for a while.
  if (!$("day").checkValidity() && document.activeElement !== $("day")) followsToday = true;
  if (followsToday && $("day").value !== dayOf(new Date())) $("day").value = dayOf(new Date());
  const day = $("day").checkValidity() ? $("day").value : dayOf(new Date());
  const [since, until] = [$("from"), $("to")].map((input) => new Date(`${day}T${input.value || "00:00"}`));
  if (until <= since) until.setDate(until.getDate() + 1); // from 22:00 to 06:00 is one night
  const [camera, label] = [$("camera-filter").value, $("label-filter").value];
  return { camera, label, since: since.toISOString(), until: until.toISOString() };
}

/** Offer the cameras and labels that the server knows. One that is chosen stays on offer. */
export function offer({ cameras, labels }) {
  for (const [select, names] of [[$("camera-filter"), cameras], [$("label-filter"), labels]]) {
    const optionFor = (value) => [...select.options].find((option) => option.value === value) ?? element("option", { value }, value);
    setChildren(select, [...new Set(["", ...names, select.value])].map(optionFor));
  }
}
