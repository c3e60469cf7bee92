import { useAgent, useCopilotKit } from "@copilotkit/react-core/v2";
import { useEffect, useState } from "react";

// Shown when the model failed or the run was lost, also after a reload. Only the model call is made again.
export function TryAgain() {
  const { copilotkit } = useCopilotKit();
  const { agent } = useAgent();
  const [error, setError] = useState();

  useEffect(
    () =>
      agent.subscribe({
        onRunErrorEvent: ({ event }) => setError(event),
        onRunFinishedEvent: ({ event }) => setError(event.metadata?.pausepoint?.lastError),
      }).unsubscribe,
    [agent],
  );

  if (!error || agent.isRunning) return null;
  return (
    <p className="card" role="alert">
      {error.message}{" "}
      <button onClick={() => copilotkit.runAgent({ agent, forwardedProps: { retry: true } })}>Try again</button>
    </p>
  );
}
