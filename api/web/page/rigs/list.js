// The sidebar: every rig, by workspace and conversation.

import { useMemo, useState } from "preact/hooks";
import { lastWorkspace, person } from "../core/api.js";
import { now, remembered, useCell } from "../core/cell.js";
import { bytes, count, timeLeft, words } from "../core/format.js";
import { useRecords } from "../core/records.js";
import { SETTINGS, address, pathOf } from "../core/router.js";
import { Icon, html } from "../core/widgets.js";
import { showEditor } from "../editor.js";
import { showOpenForm } from "./open.js";
import { driverOf, isLive, phaseOf } from "./operations.js";

const EXAMPLE = "apiVersion: rigs.dev/v1alpha1\nkind: Rig\nmetadata:\n  name: dev\nspec:\n  surface: terminal\n";
/** Rows are drawn so many at a time, as the list is scrolled. */
const PAGE = 100;
const showsClosed = remembered("showsClosed", false);

/** @param {Rig} rig */
export function factsOf(rig) {
  const { message, closeReason, expiresAt, residentBytes } = rig.status ?? {};
  if (phaseOf(rig) === "provisioning") return message || "starting";
  if (!isLive(rig)) return phaseOf(rig) === "failed" ? message : words(closeReason ?? "");
  return [expiresAt && timeLeft(expiresAt), bytes(residentBytes)].filter(Boolean).join(" · ");
}

/** Only those that have changed are drawn again. @param {{rig: Rig, isCurrent: boolean, facts: string}} _ */
function Row({ rig, isCurrent, facts }) {
  const draw = () =>
    html`<a class="row" href=${pathOf(rig)} aria-current=${isCurrent && "page"}>
      <${Icon} name=${rig.spec.surface} />
      <span class="name">${rig.metadata.name}</span>
      <span class="phase ${phaseOf(rig)}">${phaseOf(rig)}</span>
      <span class="facts">${[facts, isLive(rig) && driverOf(rig)].filter(Boolean).join(" · ")}</span>
    </a>`;
  return useMemo(draw, [rig, isCurrent, facts]);
}

/** @param {{rigs: Rig[], current: string}} _ */
function Workspace({ rigs, current }) {
  const conversations = [...Map.groupBy(rigs, (rig) => rig.spec.conversation ?? "")];
  const row = (/** @type {Rig} */ rig) =>
    html`<${Row} key=${rig.metadata.uid} rig=${rig} isCurrent=${pathOf(rig) === current} facts=${factsOf(rig)} />`;
  return conversations.map(
    ([name, members]) =>
      html`<div key=${name} role="group" aria-label=${name || "In no conversation"}>
        ${name && html`<h3>${name}</h3>`}${members.map(row)}
      </div>`,
  );
}

/** By workspace, then by conversation, and otherwise as they are. @param {Rig[]} rigs */
function inOrder(rigs) {
  const groups = Map.groupBy(rigs, (rig) => `${rig.metadata.namespace} ${rig.spec.conversation ?? ""}`);
  return [...groups.keys()].sort().flatMap((name) => groups.get(name) ?? []);
}

export function Sidebar() {
  const [rigs, current, withClosed] = [useRecords("rigs"), useCell(address), useCell(showsClosed)];
  const [filter, setFilter] = useState("");
  const [drawn, setDrawn] = useState(PAGE);
  useCell(now);
  const isClosed = (/** @type {Rig} */ rig) => phaseOf(rig) === "closed";
  const matches = (/** @type {Rig} */ rig) =>
    `${pathOf(rig)} ${rig.spec.conversation ?? ""} ${rig.spec.surface} ${phaseOf(rig)}`.includes(filter);
  const shown = (rigs ?? []).filter((rig) =>
    filter ? matches(rig) : withClosed || !isClosed(rig) || pathOf(rig) === current,
  );
  const workspaces = [...Map.groupBy(inOrder(shown).slice(0, drawn), (rig) => rig.metadata.namespace)];
  const drawMore = (/** @type {{target: HTMLElement}} */ { target }) =>
    target.scrollTop + 2 * target.clientHeight > target.scrollHeight && setDrawn(Math.min(drawn, shown.length) + PAGE);
  const closed = rigs?.filter(isClosed).length ?? 0;
  return html`<nav aria-label="Rigs">
    <header>
      <a class="brand" href="/"><img src="/ui/icon.svg" alt="" /> Rigs</a>
      <button class="primary" onClick=${showOpenForm}><${Icon} name="add" /> Open</button>
    </header>
    <input
      type="search"
      placeholder="Filter ${count(rigs?.length ?? 0, "rig")}"
      aria-label="Filter the rigs"
      onInput=${(/** @type {{target: HTMLInputElement}} */ { target }) => setFilter(target.value.trim().toLowerCase())}
    />
    <div class="rows" onScroll=${drawMore}>
      ${workspaces.map(
        ([name, members]) =>
          html`<section key=${name}>
            <h2>${name}</h2>
            <${Workspace} rigs=${members} current=${current} />
          </section>`,
      )}
      ${rigs && !shown.length && html`<p class="quiet">${filter ? "No rig matches." : "No rigs are open."}</p>`}
      ${closed > 0 && !filter && html`<button class="link" onClick=${() => showsClosed.set(!withClosed)}>${withClosed ? "Hide" : "Show"} ${closed} closed</button>`}
    </div>
    <footer>
      <button class="plain" onClick=${() => showEditor(person.value?.workspace ?? lastWorkspace.value, EXAMPLE)}>
        <${Icon} name="edit" /> Apply YAML
      </button>
      <a class="button plain" href=${SETTINGS} aria-current=${current === SETTINGS && "page"}
        ><${Icon} name="settings" /> Settings</a
      >
    </footer>
  </nav>`;
}
