// Where the token is kept: for this tab alone, unless the person asks to stay signed in.

// Two servers may share an origin under different prefixes.
const KEY = `pausepoint.token:${location.pathname}`;

let token = attempt(() => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY));

export const currentToken = () => token;

export function keepToken(value, { remember }) {
  forgetToken();
  token = value;
  attempt(() => (remember ? localStorage : sessionStorage).setItem(KEY, value));
}

export function forgetToken() {
  token = null;
  attempt(() => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY)));
}

/** A browser that blocks storage throws on any use of it. The token then lasts as long as the page. */
function attempt(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
