// A value that components follow.

import { useLayoutEffect, useReducer } from "preact/hooks";

/** @template T */
export class Cell {
  /** @type {Set<() => void>} */
  followers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    [...this.followers].forEach((follower) => follower());
  }

  /** Returns how to stop. @param {() => void} follower */
  follow(follower) {
    this.followers.add(follower);
    return () => void this.followers.delete(follower);
  }

  /** @param {(value: T) => boolean} holds @returns {Promise<void>} */
  until(holds) {
    return new Promise((resolve) => {
      const check = () => holds(this.value) && (stop(), resolve());
      const stop = this.follow(check);
      check();
    });
  }
}

/** @template T @param {Cell<T>} cell */
export function useCell(cell) {
  const [, redraw] = useReducer((/** @type {number} */ count) => count + 1, 0);
  useLayoutEffect(() => cell.follow(() => redraw(0)), [cell]);
  return cell.value;
}

/** One that is kept in the browser, and is the same in all of its tabs. @template T @param {string} key @param {T} otherwise @returns {Cell<T>} */
export function remembered(key, otherwise) {
  const stored = () => JSON.parse(localStorage.getItem(`rigs.v1.${key}`) ?? "null") ?? otherwise;
  const cell = new Cell(stored());
  cell.follow(() => localStorage.setItem(`rigs.v1.${key}`, JSON.stringify(cell.value)));
  addEventListener("storage", (event) => event.key === `rigs.v1.${key}` && cell.set(stored()));
  return cell;
}

export const now = new Cell(Date.now());
setInterval(() => now.set(Date.now()), 10_000);
