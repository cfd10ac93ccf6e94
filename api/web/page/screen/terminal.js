// A login shell in xterm.js. One that has been typed in lives on while the person looks at other rigs.

import { useEffect, useRef, useState } from "preact/hooks";
import { openSocket, pause, routeOf } from "../core/api.js";
import { Cell, useCell } from "../core/cell.js";
import { complain } from "../core/overlays.js";
import { recordsOf } from "../core/records.js";
import { html } from "../core/widgets.js";
import { canDrive, isLive } from "../rigs/operations.js";
import { mayCross } from "../transfer/consent.js";
import { UploadButton, dropHandlers } from "../transfer/files.js";
import { IS_MAC, LEAVE, leaves } from "./keyboard.js";

/** @typedef {typeof import("@xterm/xterm")} Xterm */
/** @typedef {typeof import("@xterm/addon-fit")} Fit */

const PIECE = 64 << 10;
const LOOK = {
  fontFamily: "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace",
  fontSize: 13,
  lineHeight: 1.15,
  scrollback: 10_000,
  theme: { background: "#101216" },
};
/** By their rigs' uids. @type {Map<string, Shell>} */
const shells = new Map();

class Shell {
  /** Why there is none. */
  trouble = new Cell("");
  element = document.createElement("div");
  isUsed = false;
  /** @type {WebSocket | undefined} */
  #socket;

  /** @param {Rig} rig @param {HTMLElement} parent @param {[Xterm, Fit]} libraries */
  constructor(rig, parent, [{ Terminal }, { FitAddon }]) {
    const [xterm, fit] = [new Terminal(LOOK), new FitAddon()];
    this.rig = rig;
    this.xterm = xterm;
    xterm.loadAddon(fit);
    xterm.open(parent.appendChild(this.element));
    fit.fit();
    new ResizeObserver(() => this.element.clientHeight && fit.fit()).observe(this.element);
    xterm.onResize(({ cols, rows }) => this.#send(JSON.stringify({ columns: cols, rows })));
    xterm.onData((text) => this.#type(new TextEncoder().encode(text)));
    xterm.onBinary((text) => this.#type(Uint8Array.from(text, (it) => it.charCodeAt(0))));
    xterm.onKey(() => (this.isUsed = true));
    xterm.attachCustomKeyEventHandler((event) => this.#isForTheShell(event));
    this.#onClipboard("copy", () => this.#copy());
    this.#onClipboard("paste", async (text) => (await mayCross("in")) && xterm.paste(text));
  }

  /** In place of xterm's own, which asks nobody. @param {"copy" | "paste"} name @param {(text: string) => unknown} run */
  #onClipboard(name, run) {
    const intercept = (/** @type {ClipboardEvent} */ event) => {
      event.preventDefault();
      event.stopPropagation();
      run(event.clipboardData?.getData("text/plain") ?? "");
    };
    this.element.addEventListener(name, intercept, { capture: true });
  }

  async #copy() {
    const text = this.xterm.getSelection();
    if (text && (await mayCross("out"))) await navigator.clipboard.writeText(text);
  }

  /** @param {KeyboardEvent} event */
  #isForTheShell(event) {
    const isCopy = !IS_MAC && event.ctrlKey && event.shiftKey && event.code === "KeyC";
    if (isCopy && event.type === "keydown") (event.preventDefault(), this.#copy());
    return !isCopy && !leaves(event);
  }

  /** @param {string | Uint8Array<ArrayBuffer>} message */
  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  /** @param {Uint8Array<ArrayBuffer>} bytes */
  #type(bytes) {
    for (let at = 0; at < bytes.length; at += PIECE) this.#send(bytes.subarray(at, at + PIECE));
  }

  /** Unless it has one. A lost connection is made again, and a shell that has ended or was refused is not. */
  connect(failures = 0) {
    if (this.#socket || !shells.has(this.rig.metadata.uid)) return;
    const [columns, rows] = [this.xterm.cols, this.xterm.rows];
    const socket = (this.#socket = openSocket(routeOf(this.rig.metadata, `shell?columns=${columns}&rows=${rows}`)));
    let [end, hasBegun] = ["", false];
    socket.onopen = () => this.#send(JSON.stringify({ columns: this.xterm.cols, rows: this.xterm.rows }));
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") {
        const { ended, refused } = JSON.parse(data);
        if (refused && hasBegun) complain(refused.message);
        else end = (refused ?? ended).message ?? `The shell has ended, with status ${ended.code}.`;
        return;
      }
      // What the last shell had turned on, such as its mouse, is not this one's.
      if (!hasBegun && this.trouble.value) this.xterm.write("\x1b[?1049l\x1b[!p\r\n");
      [failures, hasBegun] = [0, true];
      this.trouble.set("");
      this.xterm.write(new Uint8Array(data), () => socket === this.#socket && this.#send("ack"));
    };
    socket.onclose = () => {
      this.#socket = undefined;
      this.trouble.set(end || "Reconnecting…");
      if (!end) pause(failures).then(() => this.connect(failures + 1));
    };
  }

  close() {
    shells.delete(this.rig.metadata.uid);
    this.#socket?.close();
    this.xterm.dispose();
  }
}

recordsOf("rigs").follow(() => {
  const isOpen = (/** @type {string} */ uid) =>
    recordsOf("rigs").value?.some((it) => it.metadata.uid === uid && isLive(it));
  shells.forEach((shell, uid) => isOpen(uid) || shell.close());
});

/** @param {{shell: Shell}} _ */
const Trouble = ({ shell }) =>
  useCell(shell.trouble) &&
  html`<div class="over" role="status">
    <p>${shell.trouble.value}</p>
    <button onClick=${() => (shell.connect(), shell.xterm.focus())}>New shell</button>
  </div>`;

/** @param {{rig: Rig}} _ */
export function Terminal({ rig }) {
  const [parent, { uid }] = [useRef(/** @type {HTMLElement | null} */ (null)), rig.metadata];
  const [shell, setShell] = useState(/** @type {Shell | null} */ (null));
  useEffect(() => {
    Promise.all([import("@xterm/xterm"), import("@xterm/addon-fit")]).then((libraries) => {
      if (!parent.current) return;
      const shell = shells.get(uid) ?? new Shell(rig, parent.current, libraries);
      parent.current.append(shell.element);
      shells.set(uid, shell);
      setShell(shell);
    });
    return () => void (shells.get(uid)?.isUsed || shells.get(uid)?.close());
  }, []);
  useEffect(() => shell?.connect(), [shell, canDrive(rig)]);
  const type = (/** @type {string} */ text) => (shell?.xterm.paste(text), shell?.xterm.focus());
  return html`<div class="bar bars">
      <span class="quiet spacer">A shell of your own</span><${UploadButton} rig=${rig} type=${type} />
    </div>
    <div class="stage shell" ...${dropHandlers(rig, { type })}>
      <div class="glass" ref=${parent} />
      <span class="hint">${LEAVE} leaves</span>
      ${shell && html`<${Trouble} shell=${shell} />`}
    </div>`;
}
