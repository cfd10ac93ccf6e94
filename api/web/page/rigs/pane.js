// A rig's state, its buttons, and its screen or its terminal.

import { person } from "../core/api.js";
import { now, useCell } from "../core/cell.js";
import { words } from "../core/format.js";
import { remove } from "../core/records.js";
import { Empty, Progress, html } from "../core/widgets.js";
import { edit } from "../editor.js";
import { Screen } from "../screen/screen.js";
import { Terminal } from "../screen/terminal.js";
import { factsOf } from "./list.js";
import {
  canDrive,
  close,
  control,
  extend,
  fork,
  hasControl,
  isLive,
  isPhone,
  phaseOf,
  retry,
  setState,
} from "./operations.js";

/** @param {{rig: Rig}} _ */
function Control({ rig }) {
  const holder = rig.status?.controlledBy;
  const [tone, tag] = hasControl(rig)
    ? ["mine", "You have control"]
    : holder
      ? ["other", `View only: ${holder} has control`]
      : ["open", "You can drive"];
  const mayChange = canDrive(rig) || person.value?.role === "admin";
  return html`<span class="tag ${tone}" role="status">${tag}</span>
    ${mayChange && html`<button class=${holder ? "" : "primary"} onClick=${() => control(rig, holder ? "release" : "take")}>${holder ? "Release control" : "Take control"}</button>`}`;
}

/** @param {{rig: Rig}} _ */
function Menu({ rig }) {
  const id = `menu-${rig.metadata.uid}`;
  const isRunningVm = phaseOf(rig) === "ready" && !isPhone(rig);
  const item = (/** @type {string} */ label, /** @type {() => unknown} */ run) =>
    html`<button popovertarget=${id} onClick=${run}>${label}</button>`;
  const place = (/** @type {{currentTarget: HTMLElement}} */ { currentTarget }) => {
    const { bottom, right } = currentTarget.getBoundingClientRect();
    document.getElementById(id)?.style.setProperty("inset", `${bottom + 4}px ${innerWidth - right}px auto auto`);
  };
  return html`<button popovertarget=${id} aria-label="More" onClick=${place}>⋯</button>
    <div class="menu" id=${id} popover="auto">
      ${item("Edit YAML", () => edit(rig))} ${rig.status?.expiresAt && item("Extend by an hour", () => extend(rig))}
      ${isRunningVm && [item("Fork", () => fork(rig)), item("Park", () => setState(rig, "parked")), item("Hibernate", () => setState(rig, "hibernated"))]}
      ${item("Close", () => close(rig))}
    </div>`;
}

/** @param {{rig: Rig}} _ */
function Body({ rig }) {
  const [phase, { message, progress, closeReason }] = [phaseOf(rig), rig.status ?? {}];
  if (phase === "provisioning" || phase === "closing") {
    return html`<${Empty} title=${phase === "closing" ? "Closing" : "Starting"}
      ><${Progress} percent=${progress} />
      <p>${message}</p><//
    >`;
  }
  if (!isLive(rig)) {
    return html`<${Empty} title=${phase === "failed" ? "This rig has failed" : "This rig is closed"}>
      ${phase === "failed" ? html`<pre class="fault">${message}</pre>` : html`<p>Reason: ${words(closeReason ?? "")}.</p>`}
      <div class="line">
        <button class="primary" onClick=${() => retry(rig)}>${phase === "failed" ? "Retry" : "Open again"}</button>
        <button onClick=${() => remove("rigs", rig)}>Delete its record</button>
      </div>
    <//>`;
  }
  // One that only idleness has put to sleep is woken by its viewer.
  if (rig.spec.state && rig.spec.state !== "running") {
    return html`<${Empty} title="This rig is ${rig.spec.state}">
      ${rig.spec.state !== "closed" && html`<button class="primary" onClick=${() => setState(rig, null)}>Wake</button>`}
    <//>`;
  }
  return html`<${rig.spec.surface === "terminal" ? Terminal : Screen} rig=${rig} />`;
}

/** @param {{rig: Rig, onFocus: () => void}} _ */
export function Pane({ rig, onFocus }) {
  const [phase, isUp] = [phaseOf(rig), isLive(rig) && phaseOf(rig) !== "provisioning"];
  useCell(now);
  return html`<section class="pane" aria-label=${rig.metadata.name} onFocusIn=${onFocus}>
    <header tabindex="-1">
      <h1>${rig.metadata.name}</h1>
      <span class="phase ${phase}">${phase}</span>
      <span class="facts">${isUp && factsOf(rig)}</span>
      ${isPhone(rig) && html`<span class="tag other" title="It reaches all that its host does">Not isolated</span>`}
      ${rig.status?.emulated && html`<span class="tag" title="Slower, and not a security boundary">Emulated</span>`}
      ${isUp && html`<${Control} rig=${rig} />`} ${isLive(rig) && html`<${Menu} rig=${rig} />`}
    </header>
    <${Body} rig=${rig} />
  </section>`;
}
