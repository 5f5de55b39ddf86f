// Helpers for the document. Text goes in only as text nodes, so a label can never become markup.

export const $ = (id) => document.getElementById(id);

/** A new element with these properties. Children may be elements or strings. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Make a group of buttons a choice of one. Gives a function that chooses by value. */
export function choiceOf(group, onChoose) {
  const choose = (value) => {
    for (const button of group.children) button.setAttribute("aria-pressed", button.value === value);
    onChoose(value);
  };
  for (const button of group.children) button.onclick = () => choose(button.value);
  return choose;
}

/** A cleared context that draws on `canvas` in CSS pixels, as sharply as the screen allows. */
export function freshContext(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across) canvas.width = across;
  if (canvas.height !== down) canvas.height = down;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return { context, width, height };
}

/** A function that has `work` done soon, once for all the calls within `milliseconds`. */
export function throttled(work, milliseconds) {
  let timer = null;
  return () => {
    timer ??= setTimeout(() => {
      timer = null;
      work();
    }, milliseconds);
  };
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** Change a node's text only if it differs, so that a selection and a screen reader are left alone. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const itemsShown = new WeakMap();

/** Give `parent` the child that `make` gives for each item. While the items stay the same, so do the children and the focus. */
export function setItems(parent, items, make = (text) => element("li", {}, text)) {
  const text = JSON.stringify(items);
  if (itemsShown.get(parent) !== text) parent.replaceChildren(...items.map(make));
  itemsShown.set(parent, text);
}

/** The same for a table. `cellsOf` gives the cells of one of the `rows`. */
export function setTable(table, headings, rows, cellsOf) {
  setItems(table.rows[0], headings, (text) => element("th", { scope: "col" }, text));
  setItems(table.tBodies[0], rows, (row) => element("tr", {}, ...cellsOf(row)));
}

/** Make these the children of `parent`. One that is already in its place keeps the focus. */
export function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, n) => parent.children[n] === child || parent.insertBefore(child, parent.children[n] ?? null));
}
