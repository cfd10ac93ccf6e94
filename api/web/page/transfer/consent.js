// Whether the clipboard may cross, in each direction. It is this person's to say, for every workspace and rig.

import { person } from "../core/api.js";
import { remembered } from "../core/cell.js";
import { ask } from "../core/overlays.js";

/** @typedef {"in" | "out"} Direction */
/** A number is the time until which it is allowed. @typedef {Record<Direction, "always" | "ask" | "never" | number>} Consent */

const TEN_MINUTES = 10 * 60_000;
const QUESTIONS = {
  in: ["Paste into the rig?", "Whatever runs in the rig can read what you paste, and so can its agent."],
  out: [
    "Copy out of the rig?",
    "The rig chooses what is copied, and that may not be what you saw. Look before you paste it into a shell.",
  ],
};

/** By the person's name. */
export const consents = remembered("consents", /** @type {Record<string, Partial<Consent>>} */ ({}));

/** @param {Direction} direction */
export function consentFor(direction) {
  const consent = consents.value[person.value?.name ?? ""]?.[direction] ?? (direction === "in" ? "always" : "ask");
  return typeof consent === "number" && consent < Date.now() ? "ask" : consent;
}

/** @param {Direction} direction @param {Consent["in"]} consent */
export function setConsent(direction, consent) {
  const name = person.value?.name ?? "";
  consents.set({ ...consents.value, [name]: { ...consents.value[name], [direction]: consent } });
}

/** @param {Direction} direction */
export async function mayCross(direction) {
  if (consentFor(direction) !== "ask") return consentFor(direction) !== "never";
  const [title, text] = QUESTIONS[direction];
  const answer = await ask(title, text, "Once", "For ten minutes", "Always");
  if (answer === "For ten minutes") setConsent(direction, Date.now() + TEN_MINUTES);
  if (answer === "Always") setConsent(direction, "always");
  return !!answer;
}
