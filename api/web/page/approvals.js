// What agents are waiting for a person to answer. It is above every view.

import { useEffect } from "preact/hooks";
import { now, useCell } from "./core/cell.js";
import { printable, timeLeft } from "./core/format.js";
import { patch, useRecords } from "./core/records.js";
import { html } from "./core/widgets.js";

/** @param {{approval: Kinds["rigapprovals"]}} _ */
function Approval({ approval }) {
  const { agent, rig, request, expiresAt } = approval.spec;
  const answer = (/** @type {string} */ answer) => () => patch("rigapprovals", approval, { answer });
  return html`<div class="banner asking" role="group" aria-label="Request from ${agent}">
    <div>
      <strong>${agent}</strong> asks, on ${rig ?? "a new rig"} in ${approval.metadata.namespace} ·
      ${timeLeft(expiresAt)}
      <code>${printable(request)}</code>
    </div>
    <button onClick=${answer("denied")}>Deny</button>
    <button class="primary" onClick=${answer("approved")}>Approve</button>
  </div>`;
}

export function Approvals() {
  const time = useCell(now);
  const pending = (useRecords("rigapprovals") ?? []).filter(
    ({ spec }) => !spec.answer && Date.parse(spec.expiresAt) > time,
  );
  useEffect(() => void (document.title = pending.length ? `(${pending.length}) Rigs` : "Rigs"), [pending.length]);
  return html`<section class="approvals" aria-label="Pending approvals" aria-live="polite">
    ${pending.map((approval) => html`<${Approval} key=${approval.metadata.uid} approval=${approval} />`)}
  </section>`;
}
