// Where the token is kept: for this tab alone, unless the person asks to stay signed in.
//
// A token counts only while the device holds the mark that it was kept under. Signing out removes the mark, and so
// reaches every tab, even one that was asleep at the time.

import { newId } from "../lib/dom.js";
import { deviceStorage, tabStorage } from "../lib/storage.js";

/** `{id, mark, remember, token, refreshToken?}`, or null. */
let session = tabStorage.get("session") ?? deviceStorage.get("session");

const signedOut = () => session !== null && session.mark !== deviceStorage.get("mark");

if (signedOut()) forgetHere();

export const currentToken = () => (session && !signedOut() ? session.token : null);

export function beginSession({ token, refreshToken }, remember) {
  deviceStorage.set("mark", deviceStorage.get("mark") ?? newId("mark"));
  for (const storage of [tabStorage, deviceStorage]) storage.set("session", null);
  keep({ id: newId("session"), mark: deviceStorage.get("mark"), remember, token, refreshToken });
}

/** The session as it is stored now: another tab that shares it may have renewed it. */
export function latestSession() {
  const shared = deviceStorage.get("session");
  if (shared && shared.id === session?.id) session = shared;
  return signedOut() ? null : session;
}

export function renewSession({ token, refreshToken = session.refreshToken }) {
  if (session && !signedOut()) keep({ ...session, token, refreshToken });
}

/** Returns the session that was ended. */
export function endSession() {
  const ended = latestSession() ?? session;
  for (const key of ["mark", "session"]) deviceStorage.set(key, null);
  forgetHere();
  return ended;
}

/** Calls `leave`, with this tab's session, once the person has signed out in another tab. */
export function whenSignedOutElsewhere(leave) {
  const check = () => signedOut() && leave(forgetHere());
  for (const event of ["storage", "pageshow", "focus"]) addEventListener(event, check);
}

function keep(value) {
  session = value;
  (session.remember ? deviceStorage : tabStorage).set("session", session);
}

function forgetHere() {
  const ended = session;
  session = null;
  tabStorage.clear();
  return ended;
}
