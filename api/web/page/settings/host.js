// What a host can run, its memory budget, and the machines on it.

import { isOwner } from "../core/api.js";
import { bytes } from "../core/format.js";
import { ask, tell } from "../core/overlays.js";
import { patch, remarkOf, useRecords } from "../core/records.js";
import { pathOf } from "../core/router.js";
import { fieldsOf, html } from "../core/widgets.js";
import { SURFACES } from "../rigs/open.js";
import { close, isLive, phaseOf } from "../rigs/operations.js";

const MOST_LISTED = 50;

/** @param {{rig: Rig}} _ */
const Machine = ({ rig }) =>
  html`<li>
    <span
      ><a href=${pathOf(rig)}>${rig.metadata.name}</a>
      <span class="quiet">${rig.metadata.namespace} · ${SURFACES[rig.spec.surface]}</span></span
    >
    <span class="phase ${phaseOf(rig)}">${phaseOf(rig)}</span>
    <span class="figure">${bytes(rig.status?.residentBytes)}</span>
    <button aria-label="Close ${rig.metadata.name}" onClick=${() => close(rig)}>Close</button>
  </li>`;

/** @param {{host: Kinds["righosts"]}} _ */
export function Host({ host }) {
  const { backend, emulated, confinement, surfaces = [] } = host.status ?? {};
  const memoryOf = (/** @type {Rig} */ rig) => rig.status?.residentBytes ?? 0;
  const machines = (useRecords("rigs") ?? [])
    .filter((it) => isLive(it) && it.status?.host === host.metadata.name)
    .sort((one, other) => memoryOf(other) - memoryOf(one));
  const setBudget = (/** @type {SubmitEvent} */ event) =>
    patch("righosts", host, { memoryBudget: fieldsOf(event).budget ?? null }).then(() => tell("The budget is saved."));
  const emulate = async () =>
    (await ask("Allow emulation?", "It is slower, and it is not a security boundary.", "Allow it")) &&
    patch("righosts", host, { allowEmulation: true });
  return html`<section>
    <h2>Host ${host.metadata.name}</h2>
    <dl>
      <dt>Backend</dt>
      <dd>
        ${backend ?? "none yet"}${emulated && " (emulated: slower, and not a security boundary)"}
        <div class="quiet">${!emulated && remarkOf(host)}</div>
        ${!backend && !host.spec.allowEmulation && isOwner() && html`<button onClick=${emulate}>Allow emulation…</button>`}
      </dd>
      <dt>Confinement</dt>
      <dd>${confinement ?? "unknown"}</dd>
      <dt>Surfaces</dt>
      <dd class="line">
        ${Object.entries(SURFACES).map(([name, label]) => (surfaces.some((it) => it === name) ? html`<span class="tag open">${label}</span>` : html`<span class="tag">No ${label}</span>`))}
      </dd>
      <dt>Memory budget</dt>
      <dd>
        <form class="line" onSubmit=${setBudget}>
          <input
            name="budget"
            aria-label="Memory budget"
            defaultValue=${host.spec.memoryBudget}
            placeholder="12Gi, or less on a small host"
            disabled=${!isOwner()}
          />
          ${isOwner() && html`<button>Save</button>`}
        </form>
      </dd>
    </dl>
    <h3>
      Running machines
      <span class="quiet"
        >${machines.length} · ${bytes(machines.reduce((sum, it) => sum + memoryOf(it), 0)) || "no memory"}</span
      >
    </h3>
    <ul class="items">
      ${machines.slice(0, MOST_LISTED).map((rig) => html`<${Machine} key=${rig.metadata.uid} rig=${rig} />`)}
    </ul>
    ${machines.length > MOST_LISTED && html`<p class="quiet">These are the ${MOST_LISTED} largest.</p>`}
  </section>`;
}
