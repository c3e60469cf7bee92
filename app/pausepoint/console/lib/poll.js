// Keeping a view fresh.

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Call `check` again and again until `signal` aborts: never two at once, and never in a tab that nobody sees. */
export async function poll(milliseconds, signal, check) {
  for (;;) {
    await sleep(milliseconds);
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    if (signal.aborted) return;
    await check();
  }
}

/** Wraps `load` so that only its latest call reaches `show` or `fail`: responses may arrive in any order. */
export function latest(load, show, fail) {
  let calls = 0;
  return (...inputs) => {
    const call = ++calls;
    const ifLatest = (use) => (value) => call === calls && use(value);
    return load(...inputs).then(ifLatest(show), ifLatest(fail));
  };
}
