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

/** The address that asks `model`. `options` is a Map of names to the text of their values. */
export function addressOf(model, options) {
  const route = model.workflow ? "wfpredict" : "predictions";
  return `${ADDRESS}/${route}/${encodeURIComponent(model.name)}${queryOf(options)}`;
}

function queryOf(options) {
  const escaped = (text) => encodeURIComponent(text).replace(/%2C|%3A/g, decodeURIComponent);
  const query = [...options].map((pair) => pair.map(escaped).join("=")).join("&");
  return query && `?${query}`;
}

/** The served `models`, and the files that were `refused`. */
export async function listModels() {
  return (await call(`${ADDRESS}/models`)).json();
}

/** What a model takes and gives, or null for one that cannot say, such as a stock model. */
export async function describe(model) {
  if (!model.task) return null;
  // A workflow's nodes are not called for an empty body.
  const request = { method: "POST", body: new Blob(["describe"], { type: "application/octet-stream" }) };
  try {
    const facts = await (await call(addressOf(model, [["describe", "true"]]), request)).json();
    return facts.task ? facts : null;
  } catch (error) {
    if (model.workflow && !error.needsToken) return null; // it may end in a stock model
    throw error;
  }
}

/** Send a request, and fill `reply` as the answer comes. `onNews` is called after each piece. */
export async function predict({ model, options, files, streams }, reply, signal, onNews) {
  let body = files[0].slice(0, files[0].size, "application/octet-stream");
  if (files.length > 1) {
    body = new FormData();
    files.forEach((file, number) => body.append(`f${number}`, file));
  }
  const asked = streams ? new Map([...options, ["stream", "true"]]) : options;
  const response = await call(addressOf(model, asked), { method: "POST", body, signal });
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
  await readWhole(await call(`${ADDRESS}/analyse${queryOf(options)}`, { method: "POST", body: JSON.stringify(earlier), signal }), reply);
}

/** The records of `reply` as a Blob of CSV, in which the source is called `name`. */
export async function tableOfObjects({ model, source, summary }, name) {
  const body = JSON.stringify({ model, source: { ...source, name }, results: [], warnings: [], summary });
  return (await call(`${ADDRESS}/analyse`, { method: "POST", body, headers: { Accept: "text/csv" } })).blob();
}

/** The width and height of an image that the browser cannot read. A reply gives only those of its first. */
export async function measure(model, file) {
  const body = file.slice(0, file.size, "application/octet-stream");
  const { source } = await (await call(addressOf(model, []), { method: "POST", body })).json();
  return [source.width, source.height];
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

/** The JSON at `path` on this server. The empty values of `query` are left out. */
export async function read(path, query) {
  return (await call(addressWith(path, query), { signal: AbortSignal.timeout(READ_MS) })).json();
}

/** The body at `path` as a Blob. */
export async function readBlob(path, query) {
  return (await call(addressWith(path, query))).blob();
}

/** What an image or a video takes as its source. Those send no token, so then the file is fetched. */
export async function sourceOf(path) {
  return hasToken() ? URL.createObjectURL(await readBlob(path)) : addressWith(path);
}

function addressWith(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  return `${ADDRESS}${path}${String(given) && "?"}${given}`;
}

async function call(address, request = {}) {
  const headers = { ...request.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(address, { ...request, headers, cache: "no-store" });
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
