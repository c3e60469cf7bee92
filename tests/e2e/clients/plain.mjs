import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({ url: process.argv[2] });
agent.subscribe({ onRunErrorEvent: ({ event }) => console.error(event.code, event.message) });

agent.addMessage({ id: crypto.randomUUID(), role: "user", content: "send an email to ada@example.com" });
await agent.runAgent();

const [interrupt] = agent.pendingInterrupts;
console.log(interrupt.message, interrupt.metadata.pausepoint.arguments);

await agent.runAgent({
  resume: [{ interruptId: interrupt.id, status: "resolved", payload: { approved: true } }],
});
console.log(agent.messages.at(-1).content);
