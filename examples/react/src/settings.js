export const SERVER = "http://127.0.0.1:9001";
export const AGENT = "assistant";

// Null connects the page straight to the server. "http://127.0.0.1:4000/copilotkit" goes through runtime.js.
export const RUNTIME = null;

// With authentication on, return the signed-in user's token here.
export function headers() {
  const token = sessionStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}
