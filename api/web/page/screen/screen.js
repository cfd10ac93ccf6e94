// A browser, a desktop or a phone, live.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { act } from "../core/api.js";
import { useCell } from "../core/cell.js";
import { complain, tell } from "../core/overlays.js";
import { IconButton, html } from "../core/widgets.js";
import { canDrive, hasControl, isPhone } from "../rigs/operations.js";
import { copyOut, dragOut, pasteIn } from "../transfer/clipboard.js";
import { UploadButton, dropHandlers } from "../transfer/files.js";
import { AddressBar, PageDialog, Tabs } from "./browser.js";
import { IS_MAC, LEAVE, followKeyboard } from "./keyboard.js";
import { Link } from "./link.js";
import { PhoneButtons, handsFor } from "./phone.js";
import { followPointer, spotOf } from "./pointer.js";

const AFTER_RESIZING = 200;
/** In pixels. */
const NOTCH = 100;
const SIDES = [
  [320, 2560],
  [240, 1600],
];

/** @param {Element} element @returns {Pair} */
const sizeOf = ({ clientWidth, clientHeight }, scale = 1) => [
  Math.ceil(clientWidth * scale),
  Math.ceil(clientHeight * scale),
];

/** Firefox and WebKit take longer to shrink a picture than to make it, so the page does that. @param {Rig} rig @param {Element} canvas @returns {Pair} */
const boundsOf = ({ spec }, canvas) =>
  spec.engine && spec.engine !== "chromium" ? [SIDES[0][1], SIDES[1][1]] : sizeOf(canvas, devicePixelRatio);

/** @param {() => Rig} current @param {Link} link @param {HTMLTextAreaElement} field */
function followInput(current, link, field) {
  const { surface } = current().spec;
  const hands = isPhone(current()) ? handsFor(current(), link.canvas) : link.make.bind(link);
  const makeNow = async (/** @type {Gesture} */ gesture) => {
    if (canDrive(current())) return hands(gesture);
    if (gesture.action !== "mouse_move") tell(`${current().status?.controlledBy} has control, so you can only watch.`);
  };
  // A paste travels by its own route, and what follows it must not overtake it.
  let pasted = /** @type {Promise<unknown>} */ (Promise.resolve());
  const make = (/** @type {Gesture} */ gesture) => pasted.then(() => makeNow(gesture));
  const paste = (/** @type {DataTransfer} */ data, /** @type {string} */ chord) => {
    const content = { text: data.getData("text/plain"), files: [...data.files] };
    pasted = pasted.then(() => pasteIn(current(), content, chord, makeNow)).catch(complain);
  };
  const copy = (/** @type {string} */ chord) => {
    if (isPhone(current()) || !canDrive(current())) return surface !== "android" && copyOut(current());
    // In a desktop's terminal, Control+c would interrupt.
    const text = IS_MAC && surface === "computer" && chord === "Control+c" ? "Control+Insert" : chord;
    return pasted.then(() => link.make({ action: "key", text }, "copy"));
  };
  // ⌘C means nothing but copy, so it crosses even if the guest had that text already.
  link.onCopied = (hasChanged) => (hasChanged || IS_MAC) && copyOut(current());
  followKeyboard(field, { make, copy, paste });
  const leaving =
    surface === "computer" ? (/** @type {Gesture} */ release) => dragOut(current(), release, make) : undefined;
  followPointer(link.canvas, field, { make, dragOut: leaving, notch: surface === "browser" ? 1 : NOTCH });
}

/** While the person has control, the display has the panel's size. Otherwise an agent's coordinates depend on it. @param {Rig} rig @param {Pair | null} panel */
function useDisplayOf(rig, panel) {
  const [isMine, original] = [hasControl(rig) && !isPhone(rig), useRef(/** @type {Promise<Pair> | null} */ (null))];
  const setDisplay = (/** @type {number[]} */ [width, height]) =>
    act(rig, { action: rig.spec.surface === "browser" ? "set_viewport" : "set_display", width, height });
  useEffect(() => {
    if (!isMine || !panel) return;
    original.current ??= act(rig, { action: "screenshot" }).then((it) => [it.displayWidth, it.displayHeight]);
    original.current.then(
      () =>
        original.current &&
        setDisplay(panel.map((side, axis) => Math.min(Math.max(side, SIDES[axis][0]), SIDES[axis][1]))),
    );
  }, [isMine, String(panel)]);
  useEffect(
    () => () => {
      original.current?.then(setDisplay).catch(() => {});
      original.current = null;
    },
    [isMine],
  );
}

/** @param {{rig: Rig, link: Link}} _ */
function Bar({ rig, link }) {
  const [chrome, isAudible, { surface }] = [useCell(link.chrome), useCell(link.speaker.isOn), rig.spec];
  return html`<div class="bar">
      ${surface === "browser" ? html`<${AddressBar} rig=${rig} chrome=${chrome} />` : html`${isPhone(rig) && html`<${PhoneButtons} rig=${rig} />`}<span class="spacer" />`}
      ${surface !== "android" && html`<${IconButton} icon="copy" label="Copy the rig's clipboard" onClick=${() => copyOut(rig)} />`}
      ${
        !isPhone(rig) &&
        html`<${UploadButton} rig=${rig} />
          <${IconButton}
            icon=${isAudible ? "sound" : "mute"}
            label="Sound"
            aria-pressed=${isAudible}
            onClick=${() => link.speaker.turn(!isAudible)}
          />`
      }
    </div>
    <${Tabs} rig=${rig} chrome=${chrome} />`;
}

/** @param {{rig: Rig, link: Link}} _ */
function Overlay({ rig, link }) {
  const [trouble, chrome] = [useCell(link.trouble), useCell(link.chrome)];
  return chrome?.dialog
    ? html`<${PageDialog} rig=${rig} chrome=${chrome} />`
    : trouble && html`<p class="over" role="status">${trouble}</p>`;
}

/** @param {{rig: Rig}} _ */
export function Screen({ rig }) {
  const [canvas, field] = [
    useRef(/** @type {HTMLCanvasElement | null} */ (null)),
    useRef(/** @type {HTMLTextAreaElement | null} */ (null)),
  ];
  const [link, setLink] = useState(/** @type {Link | null} */ (null));
  const [panel, setPanel] = useState(/** @type {Pair | null} */ (null));
  const latest = useRef(rig);
  latest.current = rig;
  useDisplayOf(rig, panel);
  useLayoutEffect(() => {
    if (!canvas.current || !field.current) return;
    const link = new Link(rig, canvas.current, boundsOf(rig, canvas.current));
    let timer = 0;
    const resized = () => (link.resize(boundsOf(rig, link.canvas)), setPanel(sizeOf(link.canvas)));
    const sizes = new ResizeObserver(() => (clearTimeout(timer), (timer = window.setTimeout(resized, AFTER_RESIZING))));
    sizes.observe(link.canvas);
    followInput(() => latest.current, link, field.current);
    setLink(link);
    return () => (clearTimeout(timer), sizes.disconnect(), link.close());
  }, []);
  return html` <div class="bars">${link && html`<${Bar} rig=${rig} link=${link} />`}</div>
    <div
      class="stage ${canDrive(rig) ? "" : "locked"}"
      ...${dropHandlers(rig, { spotOf: (event) => canvas.current && spotOf(canvas.current, event) })}
    >
      <canvas ref=${canvas} role="img" aria-label="The screen of ${rig.metadata.name}" />
      <textarea
        ref=${field}
        aria-label="Keys for ${rig.metadata.name}. ${LEAVE} leaves"
        autocapitalize="off"
        autocomplete="off"
        spellcheck=${false}
      />
      <span class="hint">Keys go to the rig · ${LEAVE} leaves</span>
      ${link && html`<${Overlay} rig=${rig} link=${link} />`}
    </div>`;
}
