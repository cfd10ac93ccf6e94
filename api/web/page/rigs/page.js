// One rig, with the others of its conversation as tabs or beside it.

import { remembered, useCell } from "../core/cell.js";
import { useRecords } from "../core/records.js";
import { goTo, pathOf } from "../core/router.js";
import { Empty, Icon, IconButton, html } from "../core/widgets.js";
import { Audit } from "../inspector/audit.js";
import { Inspector } from "../inspector/inspector.js";
import { isLive } from "./operations.js";
import { Pane } from "./pane.js";

/** Each one that is shown is woken, and streams. */
const MOST_SIDE_BY_SIDE = 6;
const isSplit = remembered("isSplit", false);
const showsInspector = remembered("showsInspector", true);

/** @param {{workspace: string, name: string}} _ */
export function RigPage({ workspace, name }) {
  const [rigs, split, inspects] = [
    useRecords("rigs")?.filter((it) => it.metadata.namespace === workspace),
    useCell(isSplit),
    useCell(showsInspector),
  ];
  const rig = rigs?.find((it) => it.metadata.name === name);
  if (!rigs) return null;
  if (!rig) {
    return html`<div class="columns">
      <${Empty} title="There is no rig ${name}"><p>If there was one, its audit log is beside this.</p><//>
      <aside><${Audit} key=${name} rig=${{ metadata: { namespace: workspace, name } }} /></aside>
    </div>`;
  }
  const { conversation } = rig.spec;
  const members = rigs.filter(
    (it) => it === rig || (conversation && it.spec.conversation === conversation && isLive(it)),
  );
  const shown = split
    ? members.slice(Math.max(0, members.indexOf(rig) + 1 - MOST_SIDE_BY_SIDE)).slice(0, MOST_SIDE_BY_SIDE)
    : [rig];
  return html`
    <header class="tabs">
      <span class="quiet">${workspace}${conversation && ` / ${conversation}`}</span>
      ${members.map((it) => html`<a key=${it.metadata.uid} href=${pathOf(it)} aria-current=${it === rig && "page"}><${Icon} name=${it.spec.surface} /> ${it.metadata.name}</a>`)}
      <span class="spacer" />
      ${members.length > 1 && html`<${IconButton} icon="split" label="Side by side" aria-pressed=${split} onClick=${() => isSplit.set(!split)} />`}
      <${IconButton}
        icon="details"
        label="Details"
        aria-pressed=${inspects}
        onClick=${() => showsInspector.set(!inspects)}
      />
    </header>
    <div class="columns">
      <div class="panes">
        ${shown.map((it) => html`<${Pane} key=${it.metadata.uid} rig=${it} onFocus=${() => goTo(pathOf(it), { replace: true })} />`)}
      </div>
      ${inspects && html`<${Inspector} rig=${rig} />`}
    </div>
  `;
}
