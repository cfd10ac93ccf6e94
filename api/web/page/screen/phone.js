// A phone takes whole touches, so a person's gestures become its ordinary actions.

import { act } from "../core/api.js";
import { html } from "../core/widgets.js";

const LONG_PRESS = 500;
/** Of the screen's side. */
const SLOP = 0.015;
const BUTTONS = {
  android: {
    Back: { action: "key", text: "back" },
    Home: { action: "key", text: "home" },
    Recents: { action: "key", text: "recents" },
  },
  ios: { Home: { action: "home" }, Lock: { action: "lock" }, Unlock: { action: "unlock" } },
};

/** @param {Rig} rig @param {string} chord */
function keyOf(rig, chord) {
  if (rig.spec.surface === "ios")
    return chord.toLowerCase().replace("arrow", "").replace("control", "command").replace("alt", "option");
  return chord.startsWith("Arrow") ? `KEYCODE_DPAD_${chord.slice(5).toUpperCase()}` : chord.toLowerCase();
}

/** @param {Rig} rig @param {HTMLCanvasElement} canvas @returns {(gesture: Gesture) => Promise<unknown>} */
export function handsFor(rig, canvas) {
  let [turn, waiting] = [/** @type {Promise<unknown>} */ (Promise.resolve()), 0];
  let [touch, known] = [
    { at: [0, 0], time: 0 },
    { picture: "", display: [0, 0] },
  ];
  /** @type {{text: string} | null} */
  let untyped = null;

  /** An iPhone's points are not its picture's pixels. @param {number[]} spot */
  async function place(spot) {
    const picture = `${canvas.width}x${canvas.height}`;
    if (known.picture !== picture) {
      const { displayWidth, displayHeight } = await act(rig, { action: "screenshot" });
      known = { picture, display: [displayWidth, displayHeight] };
    }
    return spot.map((it, axis) => Math.floor(Math.min(Math.max(it, 0), 0.999) * known.display[axis]));
  }

  /** @param {() => object | Promise<object>} make */
  function inTurn(make) {
    [untyped, waiting] = [null, waiting + 1];
    const done = turn.then(async () => act(rig, await make())).finally(() => waiting--);
    turn = done.catch(() => {});
    return done;
  }

  /** @param {number[]} from @param {number[]} to @param {number} time */
  const swipe = (from, to, time) =>
    inTurn(async () => ({
      action: "swipe",
      start_coordinate: await place(from),
      coordinate: await place(to),
      duration_ms: Math.min(Math.max(time, 50), 5000),
    }));

  return async ({ action, at = [0, 0], by = [0, 0], text = "" }) => {
    const time = Date.now() - touch.time;
    if (action === "left_mouse_down") touch = { at, time: Date.now() };
    if (action === "left_mouse_up" && Math.hypot(at[0] - touch.at[0], at[1] - touch.at[1]) > SLOP)
      return swipe(touch.at, at, time);
    if (action === "left_mouse_up")
      return inTurn(async () => ({ action: time < LONG_PRESS ? "tap" : "long_press", coordinate: await place(at) }));
    if (action === "scroll" && !waiting)
      return swipe(
        at,
        at.map((it, axis) => it - Math.sign(by[axis]) / 4),
        300,
      );
    if (action === "key") return inTurn(() => ({ action, text: keyOf(rig, text) }));
    if (action === "type" && untyped) return void (untyped.text += text);
    if (action === "type") {
      const typing = { action, text };
      const done = inTurn(() => (untyped === typing && (untyped = null), typing));
      untyped = typing;
      return done;
    }
  };
}

/** @param {{rig: Rig}} _ */
export const PhoneButtons = ({ rig }) =>
  Object.entries(BUTTONS[rig.spec.surface === "ios" ? "ios" : "android"]).map(
    ([label, action]) => html`<button onClick=${() => act(rig, action)}>${label}</button>`,
  );
