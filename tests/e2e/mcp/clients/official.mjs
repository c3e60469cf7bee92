// node official.mjs FLAVOUR URL TOOL ARGUMENTS, with a token in TOKEN. Makes one call, and prints its result.
// With a list of arguments it makes each call in turn, and waits for nobody.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [flavour, url, name, text] = process.argv.slice(2);
const about = { name: `typescript-${flavour}`, version: "1" };
const options = { requestInit: { headers: { authorization: `Bearer ${process.env.TOKEN}` } } };
const tasks = flavour === "tasks" ? new TasksClientExtension() : null;
const client =
  flavour === "2025"
    ? new Client1(about)
    : new Client(about, { versionNegotiation: { mode: "auto" }, extensions: tasks ? [tasks] : [] });

await client.connect(new (flavour === "2025" ? Transport1 : StreamableHTTPClientTransport)(new URL(url), options));
// From this the client learns the output schemas, against which it checks each result.
await client.listTools();
const call = { name, arguments: JSON.parse(text) };
let result;
if (Array.isArray(call.arguments)) {
  for (const each of call.arguments) {
    if (result) console.log(JSON.stringify(result));
    result = await client.callTool({ name, arguments: each });
  }
} else if (tasks) {
  const { task } = await tasks.callTool(call);
  console.log("waiting");
  ({ result } = await tasks.waitFor(task.taskId));
} else {
  const { id } = (await client.callTool(call))._meta["pausepoint/call"];
  console.log("waiting");
  result = await client.callTool({ name: "pausepoint_result", arguments: { id, wait: 50 } });
}
console.log(JSON.stringify(result));
await client.close();
