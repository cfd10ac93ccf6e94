// Plays a guest's sound, which comes as 16-bit stereo samples, with silence left out.

import { Cell } from "../core/cell.js";

const RATE = 44_100;
/** In seconds: a reserve against late pieces, and the most that sound may lag the picture. */
const RESERVE = 0.12;
const LATEST = 0.6;

export class Speaker {
  isOn = new Cell(false);
  /** @type {AudioContext | undefined} */
  #context;
  #end = 0;

  /** A browser allows it only on a click. @param {boolean} isOn */
  turn(isOn) {
    this.#context?.close();
    [this.#context, this.#end] = [isOn ? new AudioContext({ sampleRate: RATE }) : undefined, 0];
    this.isOn.set(isOn);
  }

  /** @param {ArrayBuffer} bytes */
  play(bytes) {
    const [context, samples] = [this.#context, new Int16Array(bytes)];
    if (!context || this.#end > context.currentTime + LATEST) return;
    const buffer = context.createBuffer(2, samples.length / 2, RATE);
    for (const side of [0, 1]) {
      const channel = buffer.getChannelData(side);
      for (let index = 0; index < channel.length; index++) channel[index] = samples[2 * index + side] / 2 ** 15;
    }
    const [source, start] = [
      new AudioBufferSourceNode(context, { buffer }),
      this.#end > context.currentTime ? this.#end : context.currentTime + RESERVE,
    ];
    source.connect(context.destination);
    source.start(start);
    this.#end = start + buffer.duration;
  }
}
