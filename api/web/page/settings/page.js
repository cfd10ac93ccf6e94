// The settings: the hosts', the workspace's, and the person's own.

import { logOut, person } from "../core/api.js";
import { useCell } from "../core/cell.js";
import { useRecords } from "../core/records.js";
import { Field, html } from "../core/widgets.js";
import { edit, showEditor } from "../editor.js";
import { useWorkspace } from "../rigs/open.js";
import { consentFor, consents, setConsent } from "../transfer/consent.js";
import { Host } from "./host.js";
import { BuiltInImages, CustomImages } from "./images.js";
import { THEMES, theme } from "./theme.js";

const POLICY = `apiVersion: rigs.dev/v1alpha1
kind: RigPolicy
metadata:
  name: default
spec:
  guardrails:
    - {class: networkEgress, decision: allow} # allow, ask or deny
  limits: {rigs: 20, ttl: 24h}
  # images: {terminal: ubuntu:24.04}
  # worktreeRoots: [/srv/projects]
`;

/** @param {{label: string, options: Record<string, string>, value: string, choose: (value: any) => void}} _ */
const Choice = ({ label, options, value, choose }) =>
  html`<${Field} label=${label}>
    <select value=${value} onChange=${(/** @type {{target: HTMLSelectElement}} */ { target }) => choose(target.value)}>
      ${Object.entries(options).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
    </select>
  <//>`;

/** @param {{label: string, direction: "in" | "out"}} _ */
function ClipboardChoice({ label, direction }) {
  const consent = (useCell(consents), consentFor(direction));
  const forNow = typeof consent === "number" && {
    [consent]: `Allowed until ${new Date(consent).toTimeString().slice(0, 5)}`,
  };
  const options = { ...forNow, ask: "Ask", always: "Always", never: "Never" };
  return html`<${Choice}
    label=${label}
    options=${options}
    value=${String(consent)}
    choose=${(/** @type {"ask"} */ it) => setConsent(direction, it)}
  />`;
}

/** @param {{workspace: string}} _ */
function Policies({ workspace }) {
  const [policies, isAdmin] = [
    useRecords("rigpolicies")?.filter((it) => it.metadata.namespace === workspace) ?? [],
    person.value?.role === "admin",
  ];
  return html`<h3>Policy</h3>
    <ul class="items">
      ${policies.map(
        (it) =>
          html`<li>
            <span><strong>${it.metadata.name}</strong> <code>${JSON.stringify(it.spec)}</code></span
            >${isAdmin && html`<button onClick=${() => edit(it)}>Edit</button>`}
          </li>`,
      )}
      ${!policies.length && html`<li><span class="quiet">None, so the defaults hold.</span>${isAdmin && html`<button onClick=${() => showEditor(workspace, POLICY)}>Add a policy</button>`}</li>`}
    </ul>`;
}

export function Settings() {
  const [hosts, { workspace, menu }] = [useRecords("righosts") ?? [], useWorkspace()];
  return html`<div class="settings">
    <h1>Settings</h1>
    ${hosts.map((host) => html`<${Host} key=${host.metadata.uid} host=${host} />`)}
    <section>
      <h2>Built-in images</h2>
      <${BuiltInImages} workspace=${workspace} />
    </section>
    <section>
      <h2>Workspace ${workspace}</h2>
      ${menu}<${CustomImages} workspace=${workspace} /><${Policies} workspace=${workspace} />
    </section>
    <section>
      <h2>You: ${person.value?.name}</h2>
      <div class="fields">
        <${ClipboardChoice} label="Clipboard into a rig" direction="in" />
        <${ClipboardChoice} label="Clipboard out of a rig" direction="out" />
        <${Choice}
          label="Theme"
          options=${THEMES}
          value=${useCell(theme)}
          choose=${(/** @type {string} */ it) => theme.set(it)}
        />
      </div>
      <button onClick=${() => (logOut(""), location.reload())}>Log out</button>
    </section>
  </div>`;
}
