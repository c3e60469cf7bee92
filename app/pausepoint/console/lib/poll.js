// Keeping a view fresh.

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function untilVisible() {
  if (!document.hidden) return;
  await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/** Calls `check` again and again until `signal` aborts: never two at once, and never in a tab that nobody sees. */
export async function poll(milliseconds, signal, check) {
  for (;;) {
    await sleep(milliseconds);
    await untilVisible();
    if (signal.aborted) return;
    await check();
  }
}

/**
 * Wraps `load` so that only its latest call reaches `show` or `fail`: responses may arrive in any order.
 * Each call settles once the latest has, so whoever waits for it finds the result shown.
 */
export function latest(load, show, fail) {
  let newest;
  return (...inputs) => {
    const ifLatest = (use) => (value) => (call === newest ? use(value) : newest);
    const call = load(...inputs).then(ifLatest(show), ifLatest(fail));
    return (newest = call);
  };
}
