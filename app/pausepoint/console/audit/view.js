// The audit: #/audit/<agent>.

import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { agentPicker } from "../ui/agents.js";
import { blank, problem } from "../ui/notice.js";
import { exactly } from "../ui/text.js";
import { chart } from "./chart.js";
import { timeline } from "./timeline.js";
import { verification } from "./verification.js";

export const mayAudit = ({ authentication, user }) => !authentication || user.roles.includes("auditor");

export function auditView({ config }) {
  const picker = agentPicker(config.agents, "audit");
  const stage = h("div.audit-body");
  const element = h("div.scroll", h("div.audit", h("div.section-head", h("h1", "Audit"), picker.element), stage));

  function show({ parts: [given] }) {
    const agent = given || config.agents[0].name;
    picker.select.value = agent;
    if (!mayAudit(config)) {
      fill(
        stage,
        blank(
          "shield",
          "For auditors",
          "The records need the role ",
          h("strong", "auditor"),
          ", which your token lacks.",
        ),
      );
    } else if (!picker.select.value) {
      fill(stage, blank("alert", "No such agent", "This server has no agent named ", exactly(agent), "."));
    } else {
      fill(stage, h("div.overview", verification(agent), rates(agent)), timeline(agent));
    }
  }

  return { element, show };
}

function rates(agent) {
  const body = h("div");
  api.get("api/audit/stats", { agent }).then(
    ({ tools }) => fill(body, chart(tools)),
    (error) => fill(body, problem(error)),
  );
  return h("section.panel", h("h2", "Decisions by tool"), body);
}
