// The list in which shapes are renamed, moved by their numbers, and removed.

import { $, element } from "./dom.js";
import { faultOf, hasNamesake, inPairs } from "./shapes.js";

/** List `shapes`, which the list then changes in place. Its fields raise the form's `change`. */
export function listShapes(shapes) {
  $("shapes").replaceChildren(...shapes.map((shape) => rowOf(shape, shapes)));
}

function rowOf(shape, shapes) {
  const { kind } = shape;
  const remove = element("button", { type: "button", ariaLabel: `Remove the ${kind}`, title: "Remove" }, "×");
  remove.onclick = () => {
    shapes.splice(shapes.indexOf(shape), 1);
    listShapes(shapes);
    $(`draw-${kind}`).focus({ preventScroll: true });
    $("settings").dispatchEvent(new Event("change"));
  };
  if (kind !== "ground") return element("li", {}, nameField(shape, shapes), pointsField(shape), remove);
  const lengths = element("div", { className: "pair" }, lengthField(shape, 0), lengthField(shape, 1));
  return element("li", {}, element("span", {}, "Ground"), pointsField(shape), remove, lengths);
}

function nameField(shape, shapes) {
  const { kind } = shape;
  return checked({ value: shape.name, ariaLabel: `Name of the ${kind}` }, ({ value }) => {
    const text = value.trim();
    if (!text || text.includes("|")) return "Give a name with no | in it.";
    if (hasNamesake(shapes, shape, text)) return `Another ${kind} has this name.`;
    shape.name = text;
  });
}

function pointsField(shape) {
  return checked({ value: shape.points.join(" "), className: "points", ariaLabel: `Points of the ${shape.kind}` }, ({ value }) => {
    const numbers = value.split(/[\s,]+/).filter(Boolean).map(Number);
    if (numbers.length % 2 || !numbers.every((number) => number >= 0 && number <= 1)) {
      return "Give x,y for each point, as fractions from 0 to 1.";
    }
    const points = inPairs(numbers);
    const fault = faultOf({ ...shape, points });
    if (!fault) shape.points = points;
    return fault;
  });
}

function lengthField(shape, side) {
  const properties = { type: "number", step: "any", value: shape.metres[side] ?? "", placeholder: "needed" };
  const field = checked(properties, ({ value, valueAsNumber }) => {
    if (value && valueAsNumber <= 0) return "Give a length above 0.";
    shape.metres[side] = value ? valueAsNumber : null;
  });
  return element("label", {}, `Metres from ${side + 1} to ${side + 2}`, field);
}

/** A new field. `take` uses its new value, or gives the reason why it cannot. */
function checked(properties, take) {
  const field = element("input", properties);
  field.oninput = () => field.setCustomValidity(take(field) ?? "");
  return field;
}
