// What each AG-UI event does to the thread on the screen.

import { applyPatch } from "../lib/patch.js";

export function applyEvent(thread, event) {
  switch (event.type) {
    case "MESSAGES_SNAPSHOT":
      // An empty one only announces the next.
      if (event.messages.length) thread.messages = event.messages;
      break;
    case "TEXT_MESSAGE_CONTENT":
      append(message(thread, event.messageId, "assistant", event), event.delta);
      break;
    case "REASONING_MESSAGE_CONTENT":
      append(message(thread, event.messageId, "reasoning", event), event.delta);
      break;
    case "TOOL_CALL_START": {
      const holder = message(thread, event.parentMessageId, "assistant", event);
      const call = { id: event.toolCallId, type: "function", function: { name: event.toolCallName, arguments: "" } };
      holder.toolCalls = [...(holder.toolCalls ?? []).filter(({ id }) => id !== call.id), call];
      break;
    }
    case "TOOL_CALL_ARGS": {
      const calls = thread.messages.flatMap(({ toolCalls }) => toolCalls ?? []);
      calls.findLast(({ id }) => id === event.toolCallId).function.arguments += event.delta;
      break;
    }
    case "TOOL_CALL_RESULT": {
      const { toolCallId, content } = event;
      Object.assign(message(thread, event.messageId, "tool", event), { toolCallId, content });
      thread.pauses = thread.pauses.filter((pause) => pause.toolCallId !== toolCallId);
      break;
    }
    case "STATE_SNAPSHOT":
      thread.state = event.snapshot;
      break;
    case "STATE_DELTA":
      thread.state = applyPatch(thread.state, event.delta);
      break;
    case "SUBAGENT_STARTED":
      thread.members.set(event.subagentRunId, event.name);
      break;
    case "CUSTOM":
      if (event.name === "pausepoint.warning") thread.warnings.push(event.value.message);
      break;
    case "RUN_FINISHED":
      thread.stopped = event.outcome?.type === "cancelled";
      break;
  }
}

function message(thread, id, role, { subagentRunId }) {
  const known = thread.messages.findLast((each) => each.id === id);
  if (!known) thread.messages.push({ id, role, subagentRunId });
  return known ?? thread.messages.at(-1);
}

function append(held, delta) {
  held.content = (held.content ?? "") + delta;
}
