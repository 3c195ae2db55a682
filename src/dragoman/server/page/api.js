// Requests to the server. Every failure becomes a RequestError whose message is fit to show.

const SLOW_AFTER_MS = 8000;
const UNREACHABLE = "The server cannot be reached.";

export const SLOW_MESSAGE = "The server has not answered yet.";

/** A failed request. `status` is 0 if the server did not answer, and `code` is the server's name for the cause. */
export class RequestError extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Gets the JSON of a route. */
export async function getJson(route, signal) {
  return readJson(await request(route, { signal }));
}

/** Posts fields as JSON, and returns the JSON of the answer. */
export async function postJson(route, fields, signal) {
  const headers = { "Content-Type": "application/json" };
  return readJson(await request(route, { method: "POST", headers, body: JSON.stringify(fields), signal }));
}

/** Posts fields, files among them, as a form, and returns the JSON of the answer. */
export async function postForm(route, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return readJson(await request(route, { method: "POST", body, signal }));
}

/** Fetches a translated file, given the server's URL for it, and returns it as a named File. */
export async function getFile(url, signal) {
  // Behind a proxy, the server does not know its own address.
  const response = await request(`download_file/${url.split("/").pop()}`, { signal });
  const encodedName = /filename\*=UTF-8''([^;]+)/i.exec(response.headers.get("Content-Disposition"))?.[1];
  if (!encodedName) throw foreignAnswer(response);
  const content = await response.blob().catch(throwUnreachable);
  // As mere bytes, a translated web page cannot run as part of this one.
  return new File([content], decodeURIComponent(encodedName), { type: "application/octet-stream" });
}

/**
 * Awaits some requests, and calls `onSlow` if they take long.
 * They are never timed out, since a long text may rightly take minutes.
 */
export async function watchForDelay(requests, onSlow) {
  const timer = setTimeout(onSlow, SLOW_AFTER_MS);
  try {
    return await requests;
  } finally {
    clearTimeout(timer);
  }
}

async function request(route, options) {
  const response = await fetch(route, options).catch(throwUnreachable);
  if (response.ok) return response;
  const answer = await readJson(response);
  if (typeof answer.error !== "string") throw foreignAnswer(response);
  throw new RequestError(answer.error, response.status, answer.code);
}

async function readJson(response) {
  const answer = await response.json().catch(() => null);
  if (answer === null) throw foreignAnswer(response);
  return answer;
}

function throwUnreachable() {
  throw new RequestError(UNREACHABLE);
}

/** Describes an answer that is not the server's own, such as a proxy's error page or its form to sign in. */
function foreignAnswer(response) {
  if (response.status === 413) return new RequestError("It is too large for the server. Send it in parts.", 413);
  if (response.ok) return new RequestError("The server's answer could not be read.");
  return new RequestError(`The server is not available (status ${response.status}).`);
}
