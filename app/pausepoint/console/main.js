// Starting up: find out who the person is, then show the view that the link names.

import { limitGrantsTo } from "./grants/form.js";
import { fill, h } from "./lib/dom.js";
import { draftAs } from "./lib/drafts.js";
import { catchSlips } from "./lib/slips.js";
import { keepTime } from "./lib/time.js";
import { identify } from "./session/identity.js";
import { shell } from "./shell/frame.js";
import { restoreTheme } from "./shell/theme.js";
import { problem } from "./ui/notice.js";

const root = document.getElementById("app");

async function start() {
  let config, frame;
  try {
    config = await identify((renewed) => frame.reconfigure(renewed));
  } catch (error) {
    return void fill(root, h("main.column", problem(error, start)));
  }
  draftAs(config.user.id);
  limitGrantsTo(config.maxGrantSeconds);
  frame = shell(root, config);
}

restoreTheme();
keepTime();
catchSlips();
start();
