// The list in which lines and zones are renamed, moved by their numbers, and removed.

import { $, element } from "./dom.js";

/** List `shapes`, which the list then changes in place. Its fields raise the form's `change`. */
export function listShapes(shapes) {
  $("shapes").replaceChildren(...shapes.map((shape) => rowOf(shape, shapes)));
}

function rowOf(shape, shapes) {
  const { kind } = shape;
  const name = element("input", { value: shape.name, ariaLabel: `Name of the ${kind}` });
  checked(name, () => {
    const text = name.value.trim();
    if (!text || text.includes("|")) return "Give a name with no | in it";
    if (shapes.some((other) => other !== shape && other.kind === kind && other.name === text)) {
      return `Another ${kind} has this name`;
    }
    shape.name = text;
  });

  const points = element("input", { value: shape.points.join(" "), className: "points", ariaLabel: `Points of the ${kind}` });
  checked(points, () => {
    const numbers = points.value.split(/[\s,]+/).filter(Boolean).map(Number);
    const fits = kind === "line" ? numbers.length === 4 : numbers.length >= 6 && numbers.length % 2 === 0;
    if (!fits || !numbers.every((number) => number >= 0 && number <= 1)) {
      return `Give x,y for ${kind === "line" ? "two ends" : "three or more corners"}, as fractions from 0 to 1`;
    }
    shape.points = numbers.flatMap((x, n) => (n % 2 ? [] : [[x, numbers[n + 1]]]));
  });

  const remove = element("button", { type: "button", ariaLabel: `Remove the ${kind}`, title: "Remove" }, "×");
  remove.onclick = () => {
    shapes.splice(shapes.indexOf(shape), 1);
    listShapes(shapes);
    $(`draw-${kind}`).focus({ preventScroll: true });
    $("settings").dispatchEvent(new Event("change"));
  };
  return element("li", {}, name, points, remove);
}

/** `take` uses a field's new value, or gives the reason why it cannot. */
function checked(field, take) {
  field.oninput = () => field.setCustomValidity(take() ?? "");
}
