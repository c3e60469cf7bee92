import { useFrontendTool } from "@copilotkit/react-core/v2";

export function Location() {
  useFrontendTool({
    name: "get_location",
    description: "Get the user's location from their device.",
    handler: async () => Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  return null;
}
