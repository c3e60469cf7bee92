// The server's public routes. Every URL is relative, so the console works under any prefix.

import { parse, stringify, tryParse } from "./json.js";
import { setServerTime } from "./time.js";
import { currentToken } from "./token.js";

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

let signInAgain = null;

/** `prompt` settles once there is a new token for the same person. The refused request is then sent again. */
export function whenUnauthorized(prompt) {
  signInAgain = prompt;
}

const segment = encodeURIComponent;
export const threadsPath = (agent) => `api/agents/${segment(agent)}/threads`;
export const threadPath = (agent, threadId) => `${threadsPath(agent)}/${segment(threadId)}`;
export const pausePath = (id) => `api/pauses/${segment(id)}`;

export function get(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return json(given.length ? `${path}?${new URLSearchParams(given)}` : path, options);
}

export const post = (path, body = {}) => json(path, { method: "POST", body });
export const remove = (path) => send(path, { method: "DELETE" });

/** Returns the error, and does not throw it, when someone or the clock came first: the form is about to go. */
export async function answer(pauseId, route, body) {
  try {
    await post(`${pausePath(pauseId)}/${route}`, body);
    return null;
  } catch (error) {
    if (!["already_decided", "expired"].includes(error.code)) throw error;
    return new ApiError(error.code, `Your answer was not taken. ${error.message}`);
  }
}

/** One run's events. Leaving early detaches from the run, and does not stop it. */
export async function* run(agent, body, signal) {
  const response = await send(`${segment(agent)}/agui`, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  let ended = false;
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) break;
    const lines = value.split("\n");
    lines[0] = unread + lines[0];
    unread = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const event = parse(line.slice("data:".length));
      ended = event.type === "RUN_FINISHED" || event.type === "RUN_ERROR";
      yield event;
    }
  }
  if (!ended) throw new ApiError("disconnected", "The connection broke. The run goes on without it.");
}

async function json(path, options) {
  const response = await send(path, options);
  const body = tryParse(await response.text().catch(unreachable));
  if (body === undefined) throw foreign(response);
  return body;
}

async function send(path, options) {
  const { method, body, signal, token = currentToken() } = options;
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const response = await fetch(path, { method, headers, signal, body: stringify(body) }).catch(unreachable);
  setServerTime(response.headers.get("date"));
  if (response.ok) return response;
  if (response.status === 401 && signInAgain && !options.token) {
    if (token === currentToken()) await signInAgain();
    return send(path, options);
  }
  const error = tryParse(await response.text().catch(unreachable));
  throw error?.code && error.message ? new ApiError(error.code, error.message) : foreign(response);
}

function unreachable() {
  throw new ApiError("unreachable", "The server cannot be reached. It is safe to try again.");
}

function foreign(response) {
  return new ApiError("unreachable", `Something other than Pausepoint answered, with status ${response.status}.`);
}
