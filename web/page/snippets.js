// The request as a curl command, a Python program and a file for `framelane watch`.
// This module never sees the token. The code reads it from the environment.

import { $, choiceOf } from "./dom.js";
import { ADDRESS, addressOf, hasToken, routeOf } from "./server.js";
import { asText } from "./settings.js";

// JSON's strings and lists are also Python's and YAML's.
const quoted = JSON.stringify;
const list = (items) => `[${items.map((item) => quoted(item)).join(", ")}]`;
const shellWord = (text) => (/^[\w./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function curl({ model, options, names }) {
  const words = ["curl"];
  if (names.length > 1) {
    const part = (name) => (/^[\w.-]+$/.test(name) && name !== "-" ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);
    words.push(...names.map((name, number) => `-F ${shellWord(`f${number}=@${part(name)}`)}`));
  } else {
    if (/[[\]{}]/.test(names[0])) words.push("--globoff");
    words.push(`-T ${shellWord(names[0].replace(/^-/, "./-"))}`);
  }
  if (hasToken()) words.push('-H "Authorization: Bearer $FRAMELANE_TOKEN"');
  return `${words.join(" ")} \\\n  ${shellWord(addressOf(routeOf(model), asText(options)))}`;
}

function python({ model, options, names }) {
  const literal = (value) => {
    if (value instanceof Map) return `{${[...value].map(([name, points]) => `${quoted(name)}: ${list(points)}`).join(", ")}}`;
    if (Array.isArray(value)) return list(value);
    return value === true ? "True" : quoted(value);
  };
  const keyword = ([name, value]) => (/^[a-z_]+$/.test(name) ? `${name}=${literal(value)}` : `**{${quoted(name)}: ${literal(value)}}`);
  const source = names.length > 1 ? list(names) : quoted(names[0]);
  const given = [quoted(model.name), source, ...(model.workflow ? ["workflow=True"] : []), ...[...options].map(keyword)];
  const isSummed = ["track", "lines", "zones", "ground", "segments"].some((name) => options.has(name));
  return [
    ...(hasToken() ? ["import os", ""] : []),
    "from framelane.client import Client",
    "",
    `client = Client(${quoted(ADDRESS)}${hasToken() ? ', token=os.environ["FRAMELANE_TOKEN"]' : ""})`,
    "prediction = client.predict(",
    ...given.map((argument) => `    ${argument},`),
    ")",
    "for result in prediction.results:",
    "    print(result.to_dict())",
    ...(isSummed ? ["print(prediction.summary)"] : []),
  ].join("\n");
}

function watch({ model, options, names, isVideo }) {
  const key = (name) => (/^[a-z_]+\d*$/.test(name) && !/^(y|n|yes|no|on|off|true|false|null)$/.test(name) ? name : quoted(name));
  // `watch` would take ${...} in a value for a variable.
  const value = (given) => (Array.isArray(given) ? list(given) : quoted(given)).replaceAll("${", () => "$${");
  const entry = ([name, given]) => (given instanceof Map
    ? [`${name}:`, ...[...given].map(([shape, points]) => `  ${key(shape)}: ${list(points)}`)]
    : [`${key(name)}: ${value(given)}`]);
  const settings = [
    `source: ${value(isVideo ? names[0] : "rtsp://camera.example/live")}  # or your camera`,
    `model: ${value(model.name)}`,
    ...(model.workflow ? ["workflow: true"] : []),
    ...[...options].flatMap(entry),
  ];
  return [
    "# framelane watch cameras.yaml",
    ...(hasToken() ? ["# It reads the token from FRAMELANE_TOKEN."] : []),
    `server: ${value(ADDRESS)}`,
    "cameras:",
    "  camera1:",
    ...settings.map((line) => `    ${line}`),
  ].join("\n");
}

let language = "curl";
let request = null;

choiceOf($("code-choice"), (chosen) => {
  language = chosen;
  showCode(request);
});

/** `shown` has the `model`, its `options`, the `names` of the files, and `isVideo`. */
export function showCode(shown) {
  request = shown;
  const code = request ? { curl, python, watch }[language](request) : "";
  if (code === $("code").textContent) return;
  $("code").textContent = code;
  $("code").classList.toggle("unwrapped", language !== "curl");
  $("copied").textContent = "";
}

$("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText($("code").textContent);
    $("copied").textContent = "Copied";
  } catch {
    // A page that came over plain HTTP from another machine has no clipboard.
    getSelection().selectAllChildren($("code"));
    $("copied").textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
  }
};
