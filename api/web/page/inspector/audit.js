// A rig's audit log as a timeline, the newest first.

import { useEffect, useState } from "preact/hooks";
import { pause, routeOf } from "../core/api.js";
import { printable, words } from "../core/format.js";
import { readLines } from "../core/streams.js";
import { html } from "../core/widgets.js";

/** @typedef {{seq: number, time: string, principal: string, role: string, action: string, outcome: string, detail: Record<string, unknown> | null, count: number}} Entry */

const MOST_ENTRIES = 300;
const BY_HAND = ["mouse_move", "left_mouse_down", "left_mouse_up", "click", "scroll", "key", "type"];
const MAIN_FIELDS = ["command", "url", "path", "selector", "ref", "text", "format"];

/** A person's input is many rows, so a run of them is one entry. @param {Entry[]} entries @param {Entry} row */
function add(entries, row) {
  const [last, action] = [entries.at(-1), row.role !== "agent" && BY_HAND.includes(row.action) ? "input" : row.action];
  const isRun = last?.action === action && last.principal === row.principal && last.outcome === row.outcome;
  if (isRun && ["input", "watch"].includes(action)) Object.assign(last, { time: row.time, count: last.count + 1 });
  else entries.push({ ...row, action, detail: action === "input" ? null : row.detail, count: 1 });
}

/** @param {Entry["detail"]} detail */
function summaryOf(detail) {
  const main = MAIN_FIELDS.map((field) => detail?.[field]).find((it) => typeof it === "string");
  return printable(main ?? (Object.keys(detail ?? {}).length ? JSON.stringify(detail) : "")).slice(0, 500);
}

/** @param {{rig: {metadata: {name: string, namespace: string}}}} _ */
export function Audit({ rig }) {
  const [shown, setShown] = useState(/** @type {Entry[]} */ ([]));
  useEffect(() => {
    const [ending, entries] = [new AbortController(), /** @type {Entry[]} */ ([])];
    let after = 0;
    const take = (/** @type {Entry[]} */ rows) => {
      rows.forEach((row) => (add(entries, row), (after = row.seq)));
      entries.splice(0, entries.length - MOST_ENTRIES);
      setShown(entries.toReversed());
    };
    (async () => {
      for (let tries = 0; !ending.signal.aborted; await pause(tries++)) {
        await readLines(routeOf(rig.metadata, `audit?follow=true&after=${after}`), take, ending.signal);
      }
    })();
    return () => ending.abort();
  }, []);
  const entry = (/** @type {Entry} */ it) =>
    html`<li key=${it.seq} class=${it.outcome === "ok" ? "" : "refused"}>
      <strong>${it.action}${it.count > 1 && ` ×${it.count}`}</strong>
      <span class="quiet"
        >${it.principal}${it.outcome !== "ok" && html` · <span class="fault">${words(it.outcome)}</span>`}</span
      >
      <time class="quiet" datetime=${it.time} title="Row ${it.seq}, ${it.time}"
        >${new Date(it.time).toTimeString().slice(0, 8)}</time
      >
      ${summaryOf(it.detail) && html`<code>${summaryOf(it.detail)}</code>`}
    </li>`;
  return html`<div class="panel">
    ${
      shown.length
        ? html`<ol class="timeline" aria-label="Audit log">
            ${shown.map(entry)}
          </ol>`
        : html`<p class="quiet">Nothing has been done here.</p>`
    }
    ${shown.length === MOST_ENTRIES && html`<p class="quiet"><code>rigctl audit ${rig.metadata.name}</code> prints the older rows.</p>`}
  </div>`;
}
