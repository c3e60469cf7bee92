// The browser's storage, as JSON. A browser that blocks it, or whose storage is full, throws on any use; what was to
// be kept then lasts only as long as the page.

// Two servers may share an origin under different prefixes.
const PREFIX = `pausepoint:${location.pathname}:`;

export const tabStorage = area(() => sessionStorage);
export const deviceStorage = area(() => localStorage);

function area(open) {
  const attempt = (use) => {
    try {
      return use(open());
    } catch {
      return null;
    }
  };
  const names = (storage) => Object.keys(storage).filter((name) => name.startsWith(PREFIX));
  return {
    get: (key) => attempt((storage) => JSON.parse(storage.getItem(PREFIX + key))),
    /** Null removes the older value, and so does a value that does not fit. */
    set(key, value) {
      const refused =
        value == null || attempt((storage) => storage.setItem(PREFIX + key, JSON.stringify(value))) === null;
      if (refused) attempt((storage) => storage.removeItem(PREFIX + key));
    },
    clear: () => attempt((storage) => names(storage).forEach((name) => storage.removeItem(name))),
  };
}
