import { runHttpRequest, transformHttpEventStream } from "@ag-ui/client";
import { useAgent, useCopilotKit } from "@copilotkit/react-core/v2";
import { useEffect, useState } from "react";
import { threadUrl } from "./agent.js";
import { headers } from "./settings.js";

// Keeps the page up to date with runs that it did not start: another tab's, or the one after an approval.
// CopilotKit draws cards only when a stream ends, so the endless events route just says when to connect again.
export function useFollow(threadId) {
  const { copilotkit } = useCopilotKit();
  const { agent } = useAgent();
  const [behind, setBehind] = useState(false);
  // The server has no such thread until its first message.
  const exists = agent.messages.length > 0;

  useEffect(() => {
    if (!exists) return;
    let subscription, timer;
    const again = () => (timer = setTimeout(follow, 2000));
    function follow() {
      const request = () => fetch(`${threadUrl(threadId)}/events?protocolVersion=1.0`, { headers: headers() });
      subscription = transformHttpEventStream(runHttpRequest(request)).subscribe({
        next: (event) => event.type === "RUN_STARTED" && setBehind(true),
        error: again,
        complete: again,
      });
    }
    follow();
    return () => {
      clearTimeout(timer);
      subscription.unsubscribe();
    };
  }, [threadId, exists]);

  useEffect(() => {
    if (!behind || agent.isRunning) return;
    setBehind(false);
    copilotkit.connectAgent({ agent });
  }, [behind, agent, agent.isRunning, copilotkit]);
}
