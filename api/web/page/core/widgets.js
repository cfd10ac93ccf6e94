// The small parts that all views share. Templates make elements and text nodes, and never parse a value as HTML.

import htm from "htm";
import { h } from "preact";

const build = htm.bind(h);
/** @type {WeakMap<TemplateStringsArray, any>} */
const unwrapped = new WeakMap();

/** A line break is a space, as in HTML and as the formatter assumes. htm would drop it. @param {TemplateStringsArray} parts @param {unknown[]} values */
export function html(parts, ...values) {
  if (!unwrapped.has(parts))
    unwrapped.set(
      parts,
      parts
        .join("\0")
        .trim()
        .replace(/\s*\n\s*/g, " ")
        .split("\0"),
    );
  return build(unwrapped.get(parts), ...values);
}

/** @typedef {import("preact").ComponentChildren} Children */

const ICONS = {
  terminal: "M2 3h12v10H2zM4.5 6.5l2 1.5-2 1.5M8.5 10h3",
  browser: "M8 2a6 6 0 100 12A6 6 0 008 2zM2 8h12M8 2c-3 3.5-3 8.5 0 12 3-3.5 3-8.5 0-12",
  computer: "M2 3h12v8H2zM5.5 13.5h5M8 11v2.5",
  android: "M4.5 2h7v12h-7zM7 12h2",
  ios: "M4.5 2h7v12h-7zM7 4h2",
  add: "M8 3v10M3 8h10",
  remove: "M4 4l8 8M12 4l-8 8",
  back: "M13 8H3M7 4L3 8l4 4",
  forward: "M3 8h10M9 4l4 4-4 4",
  reload: "M13 8a5 5 0 11-1.5-3.5M12 2v3H9",
  sound: "M2.5 6h2.5l3-3v10l-3-3H2.5zM10.5 6a3 3 0 010 4M12.3 4a5.5 5.5 0 010 8",
  mute: "M2.5 6h2.5l3-3v10l-3-3H2.5zM10.5 6.5l3 3M13.5 6.5l-3 3",
  copy: "M6 6h7v8H6zM3 10V2h7",
  upload: "M8 10V2.5M5 5.5l3-3 3 3M3 10v3h10v-3",
  split: "M2 3h12v10H2zM8 3v10",
  details: "M2 3h12v10H2zM10.5 3v10",
  edit: "M6 4L2 8l4 4M10 4l4 4-4 4",
  settings: "M2 5h7M12 5h2M2 11h2M7 11h7M10.5 3v4M5.5 9v4",
};

/** @param {{name: keyof typeof ICONS}} _ */
export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

/** @param {{icon: keyof typeof ICONS, label: string}} _ */
export const IconButton = ({ icon, label, ...rest }) =>
  html`<button type="button" class="plain" title=${label} aria-label=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;

/** @param {{title: string, children?: Children}} _ */
export const Empty = ({ title, children }) =>
  html`<div class="empty">
    <h2>${title}</h2>
    ${children}
  </div>`;

/** Without a percent it only shows that something goes on. @param {{percent?: number | null}} _ */
export const Progress = ({ percent }) =>
  typeof percent === "number"
    ? html`<progress key="known" max="100" value=${percent} />`
    : html`<progress key="unknown" />`;

/** @param {{label: string, children: Children}} _ */
export const Field = ({ label, children }) => html`<label class="field"><span>${label}</span>${children}</label>`;

/** Stops the form's own submission, and gives what is filled in. @param {SubmitEvent} event @returns {Record<string, string>} */
export function fieldsOf(event) {
  event.preventDefault();
  const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target), event.submitter)];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value));
}
