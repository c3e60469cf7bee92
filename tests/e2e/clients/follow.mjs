// Follows the thread "t" with one version of @ag-ui/client, by a restore or by the events route.
// It prints what the client holds once it has joined, and again at the end of each run.
const [version, url, token] = process.argv.slice(2);
const { HttpAgent, runHttpRequest, transformHttpEventStream } = await import(version);

const warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
const headers = { Authorization: `Bearer ${token}` };

class Follower extends HttpAgent {
  connect(input) {
    if (!url.endsWith("/events")) return this.run({ ...input, messages: [] });
    const query = input.protocolVersion ? `?protocolVersion=${input.protocolVersion}` : "";
    const request = () => fetch(url + query, { headers });
    return transformHttpEventStream(runHttpRequest(request));
  }
}

const agent = new Follower({ url, threadId: "t", headers });
const print = (value) => process.stdout.write(JSON.stringify(value) + "\n");
let streamed;

await agent.connectAgent(undefined, {
  onMessagesSnapshotEvent({ event, messages }) {
    if (!streamed) print({ messages: event.messages });
    // As the deltas left them, before the snapshot could put them right.
    streamed = structuredClone(messages);
  },
  onRunFinishedEvent({ event, messages, state }) {
    print({ streamed, messages, state, warnings, interrupts: event.outcome.interrupts ?? [] });
  },
});
