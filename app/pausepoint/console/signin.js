// Asking for a token. It is a dialog over the page, so that the link and anything typed outlast it.

import * as api from "./lib/api.js";
import { form, h } from "./lib/dom.js";
import { keepToken } from "./lib/token.js";
import { attempts } from "./pauses/attempt.js";
import { FieldError, labelled } from "./pauses/fields.js";

/** Resolves with the server's configuration, once it has taken a token. */
export function signIn(explanation) {
  return new Promise((resolve) => {
    const dialog = h("dialog.sign-in", { "aria-label": "Sign in", closedby: "none" });
    const { attempt, refusal } = attempts(dialog);
    const input = h("input.code", { type: "password", autocomplete: "off", required: true, autofocus: true });
    const remember = h("input", { type: "checkbox" });

    async function submit() {
      // A token that was copied from a terminal may be wrapped, or come with its scheme.
      const token = input.value.replace(/^\s*bearer\s/i, "").replace(/\s/g, "");
      if (!/^[\x21-\x7e]+$/.test(token)) throw new FieldError("Paste a token: three parts, joined by dots.", input);
      const config = await api.get("config", {}, { token });
      keepToken(token, { remember: remember.checked });
      dialog.remove();
      resolve(config);
    }

    dialog.append(
      form(
        ".stack",
        () => attempt(submit),
        h("img", { src: "_console/icon.svg", alt: "", width: 40, height: 40 }),
        h("div", h("h1", "Sign in to Pausepoint"), h("p.muted", explanation)),
        labelled("Token", input, "From your identity provider, or from the command pausepoint token."),
        h("label.option.bare", remember, "Stay signed in on this device"),
        refusal,
        h("button.primary", "Sign in"),
      ),
    );
    // Nothing works without a token, so Escape does not dismiss it.
    dialog.addEventListener("close", () => dialog.isConnected && dialog.showModal());
    document.body.appendChild(dialog).showModal();
  });
}
