// Calls to the server that served this page. The token leaves here only in a header.

/** The server's address. It keeps a proxy's path, and never holds a user or a password. */
export const ADDRESS = location.origin + location.pathname.replace(/\/[^/]*$/, "");

// A page whose server has frozen, or whose network has gone, must not go on looking live.
const READ_MS = 15_000;

let token = "";

export const hasToken = () => token !== "";

export function useToken(text) {
  token = text.trim();
}

/** A failure in the server's own words. */
export class Refusal extends Error {
  /** `fields` are those of Framelane's `error`, or of TorchServe's form. */
  constructor(fields) {
    super(fields.node ? `${fields.message} (in the node ${fields.node})` : fields.message);
    this.needsToken = fields.type === "InvalidKeyException";
    this.isTooLarge = fields.code === "too_large";
    // Only the server can tell that a file holds images, such as a zip or an MJPEG file does.
    this.isForVideoOnly = fields.code === "bad_option" && fields.message.startsWith("these images carry no");
  }
}

export const routeOf = ({ name, workflow }) => `/${workflow ? "wfpredict" : "predictions"}/${encodeURIComponent(name)}`;

/** The address of `path` on this server. `query` has pairs of a name and a value. */
export function addressOf(path, query = []) {
  const escaped = (text) => encodeURIComponent(text).replace(/%2C|%3A/g, decodeURIComponent);
  const text = [...query].map((pair) => pair.map(escaped).join("=")).join("&");
  return `${ADDRESS}${path}${text && "?"}${text}`;
}

/** What a model takes and gives, or null for one that cannot say, such as a stock model. */
export async function describe(model) {
  if (!model.task) return null;
  try {
    // A workflow's nodes are not called for an empty body.
    const facts = await (await ask(model, [["describe", "true"]], [new Blob(["describe"])])).json();
    return facts.task ? facts : null;
  } catch (error) {
    if (model.workflow && !error.needsToken) return null; // it may end in a stock model
    throw error;
  }
}

/** Send a request, and fill `reply` as the answer comes. `onNews` is called after each piece. */
export async function predict({ model, options, files }, reply, signal, onNews) {
  const streams = model.facts && model.facts.task !== "raw" && !model.workflow;
  const response = await ask(model, streams ? new Map([...options, ["stream", "true"]]) : options, files, signal);
  const source = response.headers.get("Framelane-Source");
  if (!source) return readWhole(response, reply);
  reply.source = JSON.parse(source);
  for await (const lines of linesOf(response)) {
    for (const fields of lines.map((line) => JSON.parse(line))) {
      if ("index" in fields) reply.add(fields);
      else if (fields.error) throw new Refusal(fields.error);
      else reply.end(fields);
    }
    onNews();
  }
}

/** Have the results of `earlier` counted with these `options`, and fill `reply`. No model runs. */
export async function analyse(earlier, options, reply, signal) {
  await readWhole(await call("/analyse", options, { method: "POST", body: JSON.stringify(earlier), signal }), reply);
}

/** The records of `reply` as a Blob of CSV, in which the source is called `name`. */
export async function tableOfObjects({ model, source, summary }, name) {
  const body = JSON.stringify({ model, source: { ...source, name }, results: [], warnings: [], summary });
  return (await call("/analyse", [], { method: "POST", body, headers: { Accept: "text/csv" } })).blob();
}

/** The width and height of an image that the browser cannot read. A reply gives only those of its first. */
export async function measure(model, file) {
  const { source } = await (await ask(model, [], [file])).json();
  return [source.width, source.height];
}

function ask(model, options, files, signal) {
  const form = new FormData();
  files.forEach((file, number) => form.append(`f${number}`, file));
  const body = files.length > 1 ? form : new Blob(files, { type: "application/octet-stream" });
  return call(routeOf(model), options, { method: "POST", body, signal });
}

async function readWhole(response, reply) {
  const body = await response.blob();
  const isText = /^$|json|^text/.test(body.type);
  const text = isText ? await body.text() : "";
  const fields = objectIn(text);
  if (fields.error?.message) throw new Refusal(fields.error);
  if (!fields.source || !Array.isArray(fields.results)) {
    reply.foreign = { body, text };
    return;
  }
  reply.source = fields.source;
  for (const result of fields.results) reply.add(result);
  reply.end(fields);
}

/** The whole lines of each piece of a streamed reply. */
async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield lines.filter(Boolean);
  }
  if (rest) yield [rest];
}

/** The JSON at `path` on this server, to which an empty value in `query` is none. */
export async function read(path, query = {}) {
  return (await call(path, Object.entries(query), { signal: AbortSignal.timeout(READ_MS) })).json();
}

/** The body at `path` as a Blob. */
export async function readBlob(path, query = {}) {
  return (await call(path, Object.entries(query))).blob();
}

/** What an image or a video takes as its source. Those send no token, so then the file is fetched. */
export async function sourceOf(path) {
  return hasToken() ? URL.createObjectURL(await readBlob(path)) : addressOf(path);
}

async function call(path, query, request = {}) {
  const headers = { ...request.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(addressOf(path, query), { ...request, headers, cache: "no-store" });
  if (response.ok) return response;
  const fields = objectIn(await response.text());
  const message = `The server answered ${response.status} ${response.statusText}`;
  throw new Refusal({ message, ...(fields.error ?? fields) });
}

function objectIn(text) {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}
