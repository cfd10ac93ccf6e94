// Dialogs and toasts.

import { useLayoutEffect, useRef } from "preact/hooks";
import { Cell, useCell } from "./cell.js";
import { IconButton, html } from "./widgets.js";

/** @typedef {{title: string, content: import("./widgets.js").Children, close: () => void}} Dialog */
/** @typedef {{text: string, isBad?: boolean, offer?: {label: string, run: () => unknown}}} Toast */

const dialogs = new Cell(/** @type {Dialog[]} */ ([]));
const toasts = new Cell(/** @type {Toast[]} */ ([]));

/**
 * Resolves with what the content closes it with, or with nothing if it is dismissed.
 * @template T @param {string} title @param {(close: (answer?: T) => void) => Dialog["content"]} make @returns {Promise<T | undefined>}
 */
export function showDialog(title, make) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  return new Promise((resolve) => {
    /** @param {T} [answer] */
    const close = (answer) => {
      dialogs.set(dialogs.value.filter((it) => it !== dialog));
      setTimeout(() => (focused?.focus(), resolve(answer)));
    };
    const dialog = { title, content: make(close), close: () => close() };
    dialogs.set([...dialogs.value, dialog]);
  });
}

/** Resolves with the choice. Focus starts on Cancel, so that a stray key agrees to nothing. @param {string} title @param {string} text @param {string[]} choices @returns {Promise<string | undefined>} */
export const ask = (title, text, ...choices) =>
  showDialog(
    title,
    (close) =>
      html`<p>${text}</p>
        <footer>
          <button autofocus onClick=${() => close()}>Cancel</button>
          ${choices.map((choice) => html`<button class="primary" onClick=${() => close(choice)}>${choice}</button>`)}
        </footer>`,
  );

/** @param {Toast} toast */
const dismiss = (toast) => toasts.set(toasts.value.filter((it) => it !== toast));

/** @param {string} text @param {Omit<Toast, "text">} [more] */
export function tell(text, more) {
  const toast = { text, ...more };
  toasts.set([...toasts.value.filter((it) => it.text !== text).slice(-3), toast]);
  setTimeout(() => dismiss(toast), more ? 15_000 : 5000);
}

/** @param {unknown} error */
export const complain = (error) => tell(error instanceof Error ? error.message : String(error), { isBad: true });

// Whatever a person starts and nothing else reports on.
addEventListener("unhandledrejection", (event) => complain(event.reason));

/** @param {Dialog} _ */
function Modal({ title, content, close }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => element.current?.showModal(), []);
  return html`<dialog ref=${element} aria-label=${title} onClose=${close}>
    <h2>${title}</h2>
    ${content}
  </dialog>`;
}

/** @param {{toast: Toast}} _ */
function Notice({ toast }) {
  const { text, isBad, offer } = toast;
  return html`<div class="toast ${isBad ? "bad" : ""}">
    <span>${text}</span>
    ${offer && html`<button onClick=${() => (dismiss(toast), offer.run())}>${offer.label}</button>`}
    <${IconButton} icon="remove" label="Dismiss" onClick=${() => dismiss(toast)} />
  </div>`;
}

export const Overlays = () => html`
  ${useCell(dialogs).map((dialog) => html`<${Modal} key=${dialog} ...${dialog} />`)}
  <div class="toasts" role="status">
    ${useCell(toasts).map((toast) => html`<${Notice} key=${toast} toast=${toast} />`)}
  </div>
`;
