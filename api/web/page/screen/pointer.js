// From the pointer and the wheel to gestures.

import { modifiersOf } from "./keyboard.js";

const BUTTONS = ["left", "middle", "right"];
/** Pixels for each of a wheel event's units: pixels, lines and pages. */
const UNITS = [1, 33, 800];
const IN_A_ROW = { milliseconds: 400, pixels: 5 };

/** From 0 to 1 over the picture, which is letterboxed in its canvas. @param {HTMLCanvasElement} canvas @param {MouseEvent} event @returns {Pair} */
export function spotOf(canvas, { clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const scale = Math.min(box.width / canvas.width, box.height / canvas.height);
  const along = (/** @type {number} */ fromMiddle, /** @type {number} */ side) =>
    Math.round((0.5 + fromMiddle / scale / side) * 1e5) / 1e5;
  return [along(clientX - box.x - box.width / 2, canvas.width), along(clientY - box.y - box.height / 2, canvas.height)];
}

/** @param {Pair} spot */
const isWithin = (spot) => spot.every((it) => it >= 0 && it <= 1);

/**
 * `notch` is the least distance that the guest can scroll. `dragOut` resolves with whether it has ended the drag.
 * @param {HTMLCanvasElement} canvas @param {HTMLElement} field
 * @param {{make: (gesture: Gesture) => unknown, dragOut?: (release: Gesture) => Promise<boolean>, notch: number}} to
 */
export function followPointer(canvas, field, to) {
  let [isDown, isOutside, last] = [false, false, { time: -Infinity, x: 0, y: 0, count: 0 }];
  /** @type {Pair} */
  let unscrolled = [0, 0];
  const common = (/** @type {MouseEvent} */ event) => ({ at: spotOf(canvas, event), modifiers: modifiersOf(event) });
  const release = (/** @type {MouseEvent} */ event) => ({
    action: "left_mouse_up",
    ...common(event),
    count: last.count,
  });

  canvas.oncontextmenu = canvas.onmousedown = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    const { timeStamp: time, clientX: x, clientY: y, offsetX, offsetY } = event;
    // An input method shows its candidates where the field is.
    field.style.translate = `${offsetX}px ${offsetY}px`;
    field.focus({ preventScroll: true });
    if (!isWithin(spotOf(canvas, event)) || !BUTTONS[event.button]) return;
    if (event.button) return to.make({ action: "click", ...common(event), button: BUTTONS[event.button] });
    const isNext = time - last.time < IN_A_ROW.milliseconds && Math.hypot(x - last.x, y - last.y) < IN_A_ROW.pixels;
    [isDown, last] = [true, { time, x, y, count: isNext ? (last.count % 3) + 1 : 1 }];
    canvas.setPointerCapture(event.pointerId);
    to.make({ action: "left_mouse_down", ...common(event), count: last.count });
  };
  canvas.onpointermove = async (event) => {
    const at = spotOf(canvas, event);
    // A pointer that only passes over a screen leaves the agent's alone.
    if (isDown || (document.activeElement === field && isWithin(at))) to.make({ action: "mouse_move", at });
    const hasLeft = isDown && !isWithin(at) && !isOutside;
    isOutside = isDown && !isWithin(at);
    if (hasLeft && (await to.dragOut?.(release(event)))) isDown = false;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (isDown) to.make(release(event));
    isDown = false;
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const wanted = [event.deltaX, event.deltaY].map((delta, axis) => unscrolled[axis] + delta * UNITS[event.deltaMode]);
    const [right, down] = wanted.map((it) => Math.trunc(it / to.notch) * to.notch);
    unscrolled = [wanted[0] - right, wanted[1] - down];
    if (right || down) to.make({ action: "scroll", ...common(event), by: [right, down] });
  };
}
