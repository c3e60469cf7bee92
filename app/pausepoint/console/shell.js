// The frame around the views: navigation, the count of what waits, and who is signed in.

import { auditView, mayAudit } from "./audit/view.js";
import { chatView } from "./chat/view.js";
import { inboxView } from "./inbox/view.js";
import * as api from "./lib/api.js";
import { button, fill, h } from "./lib/dom.js";
import { latest, poll } from "./lib/poll.js";
import { currentRoute, link } from "./lib/route.js";
import { forgetToken } from "./lib/token.js";
import { waitsFor } from "./pauses/card.js";
import { switchTheme } from "./theme.js";
import { icon } from "./ui/icons.js";
import { exactly } from "./ui/text.js";

const VIEWS = {
  chat: { title: "Chat", symbol: "chat", create: chatView },
  inbox: { title: "Inbox", symbol: "inbox", create: inboxView },
  audit: { title: "Audit", symbol: "shield", create: auditView },
};
const COUNT_POLL_MS = 5000;

export function shell(root, config) {
  const main = h("main", { tabindex: -1 });
  const count = h("span.count", { hidden: true });
  const tabs = Object.fromEntries(
    Object.entries(VIEWS).map(([name, { title, symbol }]) => [name, h("a", { href: link(name) }, icon(symbol), title)]),
  );
  let current = {};

  function retitle() {
    document.title = `${count.hidden ? "" : `(${count.firstChild.data}) `}${VIEWS[current.name].title} · Pausepoint`;
  }

  function showCount({ pauses, next }) {
    const mine = pauses.filter((pause) => pause.status !== "open" || waitsFor(pause, config.user));
    count.hidden = !mine.length;
    fill(count, `${mine.length}${next ? "+" : ""}`, h("span.unseen", " for you"));
    current.showCounts?.(mine);
    retitle();
  }

  // Each view reports its own failures, so a count that cannot be read only stays as it was.
  const refreshCount = latest(
    () => api.get("api/pauses", { status: "open,unknown", mayDecide: true }),
    showCount,
    () => {},
  );

  /** The chat's tab leads back to the thread that was left. */
  function moved() {
    if (current.name === "chat" && currentRoute().view === "chat") tabs.chat.href = location.hash;
  }

  function navigate() {
    const route = currentRoute();
    const name = Object.hasOwn(VIEWS, route.view) ? route.view : "chat";
    if (name !== current.name) {
      current.leaving?.abort();
      const leaving = new AbortController();
      current = { name, leaving, ...VIEWS[name].create({ config, signal: leaving.signal, moved, refreshCount }) };
      fill(main, current.element);
      refreshCount();
    }
    for (const [each, tab] of Object.entries(tabs)) tab.ariaCurrent = each === name ? "page" : null;
    moved();
    retitle();
    current.show(name === route.view ? route : { ...route, parts: [] });
  }

  tabs.inbox.append(count);
  tabs.audit.hidden = !mayAudit(config);
  fill(
    root,
    button(".skip", () => main.focus(), "Skip to the content"),
    topBar(config, Object.values(tabs)),
    main,
  );
  addEventListener("hashchange", navigate);
  navigate();
  poll(COUNT_POLL_MS, new AbortController().signal, refreshCount);
}

function topBar({ authentication, user, version }, tabs) {
  const signOut = () => {
    forgetToken();
    location.reload();
  };
  const roles = user.roles.length ? `Roles: ${user.roles.join(", ")}` : "No roles";
  return h(
    "header.top",
    h("span.brand", { title: `Pausepoint ${version}` }, h("img", { src: "_console/icon.svg", alt: "" }), "Pausepoint"),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    h(
      "div.account",
      h("span.user", { title: authentication ? roles : "Authentication is off" }, icon("person"), exactly(user.id)),
      button(".quiet.square", switchTheme, icon("theme"), h("span.unseen", "Switch between light and dark")),
      authentication && button(".quiet.square", signOut, icon("leave"), h("span.unseen", "Sign out")),
    ),
  );
}
