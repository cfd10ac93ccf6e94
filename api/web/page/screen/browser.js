// What is around a browser's page: its address bar, its tabs and its dialogs. They send ordinary actions.

import { useEffect, useRef, useState } from "preact/hooks";
import { act } from "../core/api.js";
import { printable } from "../core/format.js";
import { IconButton, fieldsOf, html } from "../core/widgets.js";
import { hasControl } from "../rigs/operations.js";

/** @typedef {{rig: Rig, chrome: Chrome | null}} Properties */

/** @param {string} typed */
function urlOf(typed) {
  if (/^[a-z]+:\/\//i.test(typed)) return typed;
  return /^([^/]*\.)?(localhost|test)([:/]|$)|^[\d.]+([:/]|$)/.test(typed) ? `http://${typed}` : `https://${typed}`;
}

/** @param {Properties} _ */
export function AddressBar({ rig, chrome }) {
  const [typed, setTyped] = useState(/** @type {string | null} */ (null));
  const button = (/** @type {string} */ icon, /** @type {string} */ label, /** @type {object} */ action) =>
    html`<${IconButton} icon=${icon} label=${label} onClick=${() => act(rig, action)} />`;
  const submit = (/** @type {SubmitEvent} */ event) => {
    const { url } = fieldsOf(event);
    /** @type {HTMLElement} */ (event.target).closest(".pane")?.querySelector("textarea")?.focus();
    return url && act(rig, { action: "navigate", url: urlOf(url) });
  };
  return html` ${button("back", "Back", { action: "history", direction: "back" })}
    ${button("forward", "Forward", { action: "history", direction: "forward" })}
    ${chrome?.isLoading ? button("remove", "Stop", { action: "stop_loading" }) : button("reload", "Reload", { action: "reload" })}
    <form class="address" onSubmit=${submit}>
      <input
        name="url"
        aria-label="Address"
        title=${chrome?.title}
        autocomplete="off"
        spellcheck=${false}
        value=${typed ?? printable(chrome?.url ?? "")}
        onFocus=${(/** @type {{target: HTMLInputElement}} */ { target }) => (setTyped(target.value), target.select())}
        onInput=${(/** @type {{target: HTMLInputElement}} */ { target }) => setTyped(target.value)}
        onBlur=${() => setTyped(null)}
      />
    </form>`;
}

/** @param {Properties} _ */
export function Tabs({ rig, chrome }) {
  const { tabs = [], tab: current, title } = chrome ?? {};
  const [titles, newest] = [useRef(new Map()).current.set(current, title), tabs.at(-1)];
  const before = useRef(newest);
  // A link that opens a tab shows it, unless that would pull an agent away from its own.
  useEffect(() => {
    if (newest && before.current && newest > before.current && newest !== current && hasControl(rig))
      act(rig, { action: "tabs", tab: newest });
    before.current = newest;
  }, [newest]);
  return (
    tabs.length > 1 &&
    html`<div class="bar pages">
      ${tabs.map(
        (tab) =>
          html`<span key=${tab}>
            <button class="plain" aria-pressed=${tab === current} onClick=${() => act(rig, { action: "tabs", tab })}>
              ${printable(titles.get(tab) || `Tab ${tab}`)}
            </button>
            <${IconButton}
              icon="remove"
              label="Close tab ${tab}"
              onClick=${() => act(rig, { action: "tabs", tab, close: true })}
            />
          </span>`,
      )}
    </div>`
  );
}

/** It lies inside the screen and says whose it is, so that a page cannot pass for this one. @param {Properties} _ */
export function PageDialog({ rig, chrome }) {
  const submit = (/** @type {SubmitEvent} */ event) => {
    const { accept, text } = fieldsOf(event);
    return act(rig, { action: "dialog", accept: !!accept, text });
  };
  return (
    chrome?.dialog &&
    html`<form class="over" onSubmit=${submit}>
      <h3>The page in the rig says</h3>
      <p>${chrome.dialog.message}</p>
      ${chrome.dialog.kind === "prompt" && html`<input name="text" aria-label="Answer" />`}
      <div class="line">
        <button class="primary" name="accept" value="yes">OK</button
        >${chrome.dialog.kind !== "alert" && html`<button>Cancel</button>`}
      </div>
    </form>`
  );
}
