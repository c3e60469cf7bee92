// Starting up: find out who the person is, then show the view that the link names.

import * as api from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { keepTime } from "./lib/time.js";
import { currentToken } from "./lib/token.js";
import { shell } from "./shell.js";
import { signIn } from "./signin.js";
import { restoreTheme } from "./theme.js";
import { problem } from "./ui/notice.js";

const EXPIRED = "Your token is no longer valid. Enter a new one to go on.";
const root = document.getElementById("app");

async function start() {
  let config;
  try {
    config = await api.get("config");
  } catch (error) {
    if (error.code !== "unauthorized") return void fill(root, h("main.column", problem(error, start)));
    config = await signIn(currentToken() ? EXPIRED : "This server needs to know who you are.");
  }
  let prompt;
  api.whenUnauthorized(() => (prompt ??= signInAgain(config.user).then(() => (prompt = null))));
  shell(root, config);
}

/** A request that was made as one person is never sent again as another. */
async function signInAgain(user) {
  if ((await signIn(EXPIRED)).user.id === user.id) return;
  location.reload();
  await new Promise(() => {});
}

restoreTheme();
keepTime();
start();
