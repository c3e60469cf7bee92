import { CopilotRuntime, InMemoryAgentRunner } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
import { createServer } from "node:http";
import { PausepointAgent } from "./src/agent.js";

// The stock runner restores a thread from its own memory, which lacks what happened while the page was away.
class PausepointRunner extends InMemoryAgentRunner {
  connect({ threadId, headers }) {
    const agent = new PausepointAgent({ threadId, headers });
    return agent.connect(agent.prepareRunAgentInput());
  }
}

const runtime = new CopilotRuntime({ agents: { default: new PausepointAgent() }, runner: new PausepointRunner() });
const cors = { origin: process.env.PAGE_ORIGIN ?? "http://127.0.0.1:5173" };
const listener = createCopilotNodeListener({ runtime, basePath: "/copilotkit", cors });
const server = createServer(listener).listen(process.env.PORT ?? 4000, "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}/copilotkit`),
);
