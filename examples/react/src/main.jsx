import "@copilotkit/react-core/v2/styles.css";
import "./style.css";
import { CopilotChat, CopilotChatAssistantMessage, CopilotKitProvider } from "@copilotkit/react-core/v2";
import { createRoot } from "react-dom/client";
import { PausepointAgent } from "./agent.js";
import { Approvals } from "./Approvals.jsx";
import { RUNTIME, headers } from "./settings.js";
import { TryAgain } from "./TryAgain.jsx";
import { useFollow } from "./useFollow.js";

// The thread's id is in the address, so a reload or a second tab finds the same thread.
if (!location.hash) history.replaceState(null, "", `#${crypto.randomUUID()}`);
const threadId = location.hash.slice(1);

// With rehype-harden 1.1.12, CopilotKit stops redrawing a paragraph as it grows. A new key makes it draw afresh.
const Markdown = (props) => <CopilotChatAssistantMessage.MarkdownRenderer key={props.content} {...props} />;
const messageView = { assistantMessage: { markdownRenderer: Markdown } };

function Thread() {
  useFollow(threadId);
  return (
    <main>
      <Approvals />
      <TryAgain />
      <CopilotChat threadId={threadId} messageView={messageView} />
    </main>
  );
}

const connection = RUNTIME ? { runtimeUrl: RUNTIME } : { agents__unsafe_dev_only: { default: new PausepointAgent() } };

createRoot(document.getElementById("root")).render(
  <CopilotKitProvider {...connection} headers={headers} enableInspector={false}>
    <Thread />
  </CopilotKitProvider>,
);
