// Times as people read them. "Now" is the server's, since its clock is the one that expires a pause.

import { h } from "./dom.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
// The Date header has whole seconds and is a little stale, so a small difference means nothing.
const TOLERATED_SKEW_MS = 3000;
const URGENT_SECONDS = 300;

let skew = 0;

export function setServerTime(date) {
  const difference = Date.parse(date) - Date.now();
  skew = Math.abs(difference) > TOLERATED_SKEW_MS ? difference : 0;
}

export const dateTime = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const day = (at) => new Date(at).toLocaleDateString([], { dateStyle: "full" });
export const ago = (at) => ticking("ago", at);
export const timeLeft = (at) => ticking("left", at);

/** The time alone if it falls on the same day as `beside`, and otherwise with its date. */
export function moment(at, beside = Date.now() + skew) {
  const text = day(at) === day(beside) ? new Date(at).toLocaleTimeString() : dateTime(at);
  return h("time", { datetime: at, title: at }, text);
}

export function keepTime() {
  setInterval(() => document.querySelectorAll("time[data-counts]").forEach(tick), 1000);
}

function ticking(counts, at) {
  return tick(h("time", { datetime: at, title: dateTime(at), "data-counts": counts }));
}

function tick(element) {
  const ahead = (Date.parse(element.dateTime) - Date.now() - skew) / 1000;
  let text;
  if (element.dataset.counts === "ago") {
    text = ahead > -60 ? "just now" : `${duration(-ahead, 1)} ago`;
  } else {
    text = ahead < 1 ? "Time is up" : `${duration(ahead, ahead < URGENT_SECONDS || ahead > 3600 ? 2 : 1)} left`;
    element.classList.toggle("urgent", ahead < URGENT_SECONDS);
  }
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** Such as "3 h 59 min". `precision` is the number of units. */
export function duration(seconds, precision = 2) {
  if (seconds < 1) return "under 1 s";
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  const parts = [];
  for (const [unit, size] of UNITS.slice(first, first + precision)) {
    if (seconds >= size) parts.push(`${Math.floor(seconds / size)} ${unit}`);
    seconds %= size;
  }
  return parts.join(" ");
}
