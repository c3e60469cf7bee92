// Light or dark: the system's choice, unless the person has made the other.

const KEY = "pausepoint.theme";
const root = document.documentElement;

export function restoreTheme() {
  try {
    root.style.colorScheme = localStorage.getItem(KEY) ?? "";
  } catch {
    // Storage is blocked, which leaves the system's choice.
  }
}

export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = root.style.colorScheme === other ? "" : other;
  try {
    localStorage.setItem(KEY, root.style.colorScheme);
  } catch {
    // Storage is blocked, so the choice lasts as long as the page.
  }
}
