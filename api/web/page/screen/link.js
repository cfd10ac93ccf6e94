// A screen's WebSocket: it draws what comes, sends gestures in order, and reconnects.

import { Refusal, openSocket, pause, routeOf } from "../core/api.js";
import { Cell } from "../core/cell.js";
import { complain } from "../core/overlays.js";
import { Speaker } from "./speaker.js";

/** @typedef {{kind: "input" | "copy", gesture: Gesture, settle: (answer: any) => void}} Queued */

const PICTURE = 0;
/** Its kind, then a patch's corner and the whole picture's size. */
const HEADER = 9;
const LONGEST_SIDE = 8192;
const MOST_MERGED = 1000;

/** Whether `next` could be made a part of `last`. @param {Gesture} last @param {Gesture} next */
function merge(last, next) {
  if (last.action !== next.action || String(last.modifiers) !== String(next.modifiers)) return false;
  if (last.action === "type" && `${last.text}`.length < MOST_MERGED) last.text = `${last.text}${next.text}`;
  else if (last.by && next.by && Math.hypot(...last.by) < MOST_MERGED)
    last.by = [last.by[0] + next.by[0], last.by[1] + next.by[1]];
  else if (last.action === "mouse_move") last.at = next.at;
  else return false;
  return true;
}

export class Link {
  /** Why there is no live picture. */
  trouble = new Cell("Connecting…");
  chrome = new Cell(/** @type {Chrome | null} */ (null));
  speaker = new Speaker();
  /** After a gesture of the kind "copy". @type {(hasChanged: boolean) => void} */
  onCopied = () => {};
  /** @type {WebSocket | undefined} */
  #socket;
  /** The first has been sent. @type {Queued[]} */
  #queue = [];
  #drawing = Promise.resolve();
  #isClosed = false;

  /** @param {Rig} rig @param {HTMLCanvasElement} canvas @param {Pair} size */
  constructor(rig, canvas, size) {
    this.canvas = canvas;
    this.size = size;
    this.speaker.isOn.follow(() => this.#send({ sound: this.speaker.isOn.value }));
    this.#stayConnected(rig);
  }

  /** @param {Rig} rig */
  async #stayConnected(rig) {
    for (let failures = 0; !this.#isClosed; await pause(failures++)) {
      const socket = (this.#socket = openSocket(
        routeOf(rig.metadata, `view?width=${this.size[0]}&height=${this.size[1]}`),
      ));
      const asked = this.size;
      let why = "Reconnecting…";
      socket.onopen = () => {
        this.#send({ sound: this.speaker.isOn.value });
        if (asked !== this.size) this.#send({ size: this.size });
      };
      socket.onmessage = ({ data }) => {
        if (typeof data !== "string") return ((failures = 0), this.#take(data, socket));
        const { chrome, copied, done, refused } = JSON.parse(data);
        if (chrome) this.chrome.set({ ...(chrome.tab === this.chrome.value?.tab && this.chrome.value), ...chrome });
        if (copied !== undefined) this.onCopied(copied);
        if (done) (this.#queue.shift()?.settle(done), this.#sendFirst());
        if (refused) this.trouble.value ? (why = refused.message) : complain(refused.message);
      };
      await new Promise((resolve) => (socket.onclose = resolve));
      this.#queue.splice(0).forEach(({ settle }) => settle({}));
      this.trouble.set(why);
    }
  }

  /** @param {ArrayBuffer} data @param {WebSocket} socket */
  #take(data, socket) {
    const header = new DataView(data);
    if (header.getUint8(0) !== PICTURE) return this.speaker.play(data.slice(1));
    const [x, y, width, height] = [1, 3, 5, 7].map((at) => header.getUint16(at));
    const decoding = createImageBitmap(new Blob([new Uint8Array(data, HEADER)])).catch(() => null);
    // Patches are decoded side by side, and drawn in order.
    this.#drawing = this.#drawing.then(async () => {
      const picture = await decoding;
      if (picture) {
        const size = [width || picture.width, height || picture.height].map((side) => Math.min(side, LONGEST_SIDE));
        if (String(size) !== String([this.canvas.width, this.canvas.height]))
          [this.canvas.width, this.canvas.height] = size;
        this.canvas.getContext("2d", { alpha: false })?.drawImage(picture, x, y);
        picture.close();
        this.trouble.set("");
      }
      // A hidden tab gets no animation frames, so it asks for no more pictures.
      const acknowledge = () => socket.readyState === WebSocket.OPEN && socket.send("ack");
      document.hidden ? requestAnimationFrame(acknowledge) : acknowledge();
    });
  }

  /** @param {object} message */
  #send(message) {
    const isOpen = this.#socket?.readyState === WebSocket.OPEN;
    if (isOpen) this.#socket?.send(JSON.stringify(message));
    return isOpen;
  }

  #sendFirst() {
    const [first] = this.#queue;
    if (first && !this.#send({ [first.kind]: first.gesture }))
      this.#queue.splice(0).forEach(({ settle }) => settle({}));
  }

  /**
   * Gestures that wait are merged, so a slow guest falls no further behind.
   * @param {Gesture} gesture @param {Queued["kind"]} [kind]
   */
  async make(gesture, kind = "input") {
    if (this.#queue.length > 1 && merge(this.#queue[this.#queue.length - 1].gesture, gesture)) return;
    const answer = await new Promise(
      (settle) => this.#queue.push({ kind, gesture, settle }) === 1 && this.#sendFirst(),
    );
    if (answer.error) throw new Refusal(answer.error.message, answer.error.code);
  }

  /** @param {Pair} size */
  resize(size) {
    if (String(size) !== String(this.size)) this.#send({ size: (this.size = size) });
  }

  close() {
    this.#isClosed = true;
    this.speaker.turn(false);
    this.#socket?.close();
  }
}
