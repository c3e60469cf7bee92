// One thread, kept in step with the server. The server holds the conversation: a request carries only what is
// new, and whatever a stream showed is replaced by the stored thread when it ends.

import * as api from "../lib/api.js";
import { newId } from "../lib/dom.js";
import { latest, poll, sleep } from "../lib/poll.js";
import { applyEvent } from "./events.js";

const POLL_MS = 1500;
// The answer was not taken and the pause is still open, so its card says why.
const REFUSALS = ["invalid_answer", "partial_resume", "not_an_approver"];

export class Thread {
  messages = [];
  state = {};
  /** Those that are open. */
  pauses = [];
  /** Open or closed, by call id. */
  pausesByCall = new Map();
  /** Team members' names, by the id of their delegation. */
  members = new Map();
  warnings = [];
  error = null;
  retry = null;
  /** Why the stored thread could not be read, until it can. */
  readError = null;
  /** How the last run failed, even if nobody was listening to it. */
  lastError = null;
  loaded = false;
  running = false;
  stopping = false;
  stopped = false;

  #signal;
  #changed;
  #path;
  /** The request whose events are being read. */
  #request = null;

  constructor(agent, id, signal, changed) {
    this.agent = agent;
    this.id = id ?? newId("thread");
    this.#signal = signal;
    this.#changed = changed;
    this.#path = api.threadPath(agent, this.id);
    if (id) this.#refresh();
    else this.loaded = true;
    poll(POLL_MS, signal, () => this.#watch());
  }

  get busy() {
    return this.running || this.#request !== null;
  }

  /** Rejects if the server did not take the message. */
  async say(content) {
    const message = { id: newId("msg"), role: "user", content };
    this.messages.push(message);
    try {
      await this.#run({ messages: [message] });
    } catch (error) {
      this.messages = this.messages.filter((each) => each !== message);
      this.error = error;
      this.#changed();
      throw error;
    }
  }

  /** A run must answer every open pause, so all but the last are answered as the inbox does, one at a time. */
  async answer(pause, entry) {
    if (this.pauses.length === 1 && !this.#request) return this.#run({ resume: [{ interruptId: pause.id, ...entry }] });
    this.error = await api.answer(pause.id, "answer", entry);
    await this.#refresh();
  }

  fail(pause, error) {
    return this.#run({
      messages: [{ id: newId("msg"), role: "tool", toolCallId: pause.toolCallId, content: "", error }],
    });
  }

  async stop() {
    if (this.stopping) return;
    const request = this.#request;
    this.stopping = true;
    this.#changed();
    try {
      // A cancel that overtakes its run finds nothing to stop.
      while (!(await this.#cancel())?.running && request && this.#request === request) {
        await sleep(200);
        if (this.#request !== request || this.#signal.aborted) break;
      }
      this.stopped ||= !request;
    } catch (error) {
      [this.error, this.stopping] = [error, false];
    }
    await this.#refresh();
  }

  #cancel() {
    return api.post(`${this.#path}/cancel`).catch(unlessMissing);
  }

  async #run(content) {
    const request = {
      threadId: this.id,
      runId: newId("run"),
      protocolVersion: "1.0",
      messages: [],
      forwardedProps: { history: "stored" },
      ...content,
    };
    Object.assign(this, { warnings: [], error: null, lastError: null, retry: null, stopping: false, stopped: false });
    this.#request = request;
    this.#changed();
    const { began, error } = await this.#listen(request);
    this.#request = null;
    // Until the stored thread says otherwise, so that the page does not flicker between the two.
    this.running = began;
    await this.#refresh();
    if (!error) return;
    if (!began || REFUSALS.includes(error.code)) throw error;
    this.error = error;
    // The same request again is safe: it repeats the model call, and never a tool.
    if (["model_error", "shutting_down", "internal"].includes(error.code)) {
      this.retry = () => this.#run(content).catch((again) => this.#report(again));
    }
    this.#changed();
  }

  async #listen(request) {
    let began = false;
    try {
      for await (const event of api.run(this.agent, request, this.#signal)) {
        began = true;
        if (event.type === "RUN_ERROR") return { began, error: new api.ApiError(event.code, event.message) };
        applyEvent(this, event);
        this.#changed();
      }
      return { began };
    } catch (error) {
      return { began, error };
    }
  }

  #report(error) {
    this.error = error;
    this.#changed();
  }

  /** Follows what happens with no stream to tell of it: other people's decisions, expiry, a run begun elsewhere. */
  async #watch() {
    const known = this.pauses;
    const approved = [...this.pausesByCall.values()].some(({ status }) => status === "claimed" || status === "running");
    if (!this.#request && (this.running || this.readError || (approved && !known.length))) return this.#refresh();
    if (!known.length) return;
    // Not the thread route, which would send the whole conversation each time.
    const open = await this.#list("open").catch(() => known);
    const unchanged = (pause) => open.some((o) => o.id === pause.id && o.decisions.length === pause.decisions.length);
    if (known !== this.pauses || known.every(unchanged)) return;
    if (!this.#request) return this.#refresh();
    this.pauses = known.filter(unchanged);
    this.#changed();
  }

  async #list(status) {
    return (await api.get("api/pauses", { agent: this.agent, threadId: this.id, status, limit: 200 })).pauses;
  }

  #refresh = latest(
    async () => {
      const stored = await api.get(this.#path).catch(unlessMissing);
      const hasCalls = stored?.messages.some((message) => message.toolCalls);
      return { stored, pauses: hasCalls ? await this.#list("all") : [] };
    },
    ({ stored, pauses }) => {
      if (this.#request) return;
      const { messages = [], state = {}, pauses: open = [], running = false, lastError = null } = stored ?? {};
      Object.assign(this, { messages, state, running, lastError, pauses: open, loaded: true, readError: null });
      this.pausesByCall = new Map(pauses.map((pause) => [pause.toolCallId, pause]));
      this.stopping &&= running;
      this.#changed();
    },
    (error) => {
      this.readError = error;
      this.#changed();
    },
  );
}

function unlessMissing(error) {
  if (error.code !== "not_found") throw error;
}
