import { CopilotChat, CopilotKitProvider, HttpAgent } from "@copilotkit/react-core/v2";
import { useMemo } from "react";

export function Chat({ url, children }) {
  const agents = useMemo(() => ({ default: new HttpAgent({ url }) }), [url]);
  return (
    <CopilotKitProvider agents__unsafe_dev_only={agents} enableInspector={false}>
      <aside>{children}</aside>
      <main>
        <CopilotChat />
      </main>
    </CopilotKitProvider>
  );
}
