// Slips of the hand. A click or a key that was meant for one control must never land on the one that took its place.

// Shorter than it takes to read a card, and longer than it takes to stop a finger that is already moving.
const SETTLING_MS = 450;
const CONTROLS = "button, a, summary, label, input";

const settling = new WeakMap();

export function catchSlips() {
  let first;
  const onClick = (event) => {
    const control = event.target.closest(CONTROLS);
    if (event.detail === 1) first = control;
    const strayed = event.detail > 1 && control && control !== first;
    if (strayed || control?.ariaDisabled === "true") swallow(event);
  };
  const onKey = (event) => {
    if (event.repeat && ["Enter", " "].includes(event.key) && event.target.matches("button")) swallow(event);
  };
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}

/** For when `area` has just appeared or moved: for a moment, its buttons do nothing. */
export function settle(area) {
  const buttons = area.matches("button") ? [area] : area.querySelectorAll("button");
  for (const button of buttons) {
    button.ariaDisabled = "true";
    clearTimeout(settling.get(button));
    const release = () => (button.ariaDisabled = null);
    settling.set(button, setTimeout(release, SETTLING_MS));
  }
}

function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
