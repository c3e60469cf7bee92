import { HttpAgent } from "@ag-ui/client";
import { AGENT, SERVER } from "./settings.js";

export const threadUrl = (threadId) => `${SERVER}/api/agents/${AGENT}/threads/${encodeURIComponent(threadId)}`;

export class PausepointAgent extends HttpAgent {
  constructor(options) {
    super({ url: `${SERVER}/${AGENT}/agui`, ...options });
  }

  // A run with no messages restores the thread, and streams the rest of any answer in progress.
  connect(input) {
    if (this.abortController.signal.aborted) this.abortController = new AbortController();
    return this.run({ ...input, messages: [] });
  }

  // A run outlives its connection, so Stop tells the server, which then ends the stream.
  abortRun() {
    fetch(`${threadUrl(this.threadId)}/cancel`, { method: "POST", headers: this.headers }).catch(console.error);
  }
}
