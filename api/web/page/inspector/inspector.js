// The panel beside a rig.

import { useEffect, useState } from "preact/hooks";
import { routeOf, send } from "../core/api.js";
import { remembered, useCell } from "../core/cell.js";
import { html } from "../core/widgets.js";
import { isLive, isPhone, phaseOf } from "../rigs/operations.js";
import { Audit } from "./audit.js";
import { Egress } from "./egress.js";
import { Ports } from "./ports.js";

const LOG_SHOWN = 100_000;
const chosen = remembered("inspector", "Audit");

/** @param {{rig: Rig}} _ */
function Log({ rig }) {
  const [text, setText] = useState("");
  const load = () =>
    send("GET", routeOf(rig.metadata, "log"))
      .then((it) => it.text())
      .then(setText, (error) => setText(error.message));
  useEffect(() => void load(), [phaseOf(rig)]);
  return html`<div class="panel">
    <h3>Console, set-up and services <button class="link" onClick=${load}>Refresh</button></h3>
    ${text ? html`<pre>${text.slice(-LOG_SHOWN)}</pre>` : html`<p class="quiet">Nothing has been written.</p>`}
  </div>`;
}

/** @param {{rig: Rig}} _ */
export function Inspector({ rig }) {
  const hasGate = isLive(rig) && !isPhone(rig);
  /** @type {Record<string, unknown>} */
  const panels = {
    Audit,
    ...(hasGate && { Egress }),
    ...(hasGate && rig.spec.surface === "terminal" && { Ports }),
    Log,
  };
  const name = useCell(chosen) in panels ? chosen.value : "Audit";
  const refused = rig.status?.egress?.refused?.length ?? 0;
  return html`<aside aria-label="Details of ${rig.metadata.name}">
    <div class="switch">
      ${Object.keys(panels).map(
        (it) =>
          html`<button aria-pressed=${it === name} onClick=${() => chosen.set(it)}>
            ${it}${it === "Egress" && refused > 0 && html`<span class="badge" title="Refused hosts">${refused}</span>`}
          </button>`,
      )}
    </div>
    <${panels[name]} key=${rig.metadata.uid} rig=${rig} />
  </aside>`;
}
