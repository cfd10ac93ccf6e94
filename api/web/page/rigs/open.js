// The form that opens a rig.

import { useState } from "preact/hooks";
import { lastWorkspace } from "../core/api.js";
import { useCell } from "../core/cell.js";
import { showDialog } from "../core/overlays.js";
import { useRecords } from "../core/records.js";
import { Field, Icon, fieldsOf, html } from "../core/widgets.js";
import { freshName, open } from "./operations.js";

export const SURFACES = {
  terminal: "Terminal",
  browser: "Browser",
  computer: "Desktop",
  android: "Android",
  ios: "iOS",
};

/** The one that was last chosen, if it is still there, and a menu of all. */
export function useWorkspace() {
  const [names, last] = [useRecords("namespaces")?.map((it) => it.metadata.name) ?? [], useCell(lastWorkspace)];
  const workspace = names.includes(last) ? last : (names[0] ?? last);
  const choose = (/** @type {{target: HTMLSelectElement}} */ { target }) => lastWorkspace.set(target.value);
  const menu =
    names.length > 1 &&
    html`<${Field} label="Workspace">
      <select value=${workspace} onChange=${choose}>
        ${names.map((name) => html`<option>${name}</option>`)}
      </select>
    <//>`;
  return { workspace, menu };
}

/** @param {{close: () => void}} _ */
function OpenForm({ close }) {
  const [surface, setSurface] = useState("terminal");
  const [failure, setFailure] = useState("");
  const { workspace, menu } = useWorkspace();
  const images = useRecords("rigimages")?.filter((it) => it.metadata.namespace === workspace) ?? [];
  const isPhone = surface === "android" || surface === "ios";
  const submit = (/** @type {SubmitEvent} */ event) => {
    const { name = freshName(surface), memory, path, ...spec } = fieldsOf(event);
    const nested = { resources: memory && { memory }, worktree: path && { path } };
    open(workspace, { name }, { ...spec, ...nested }).then(close, (error) => setFailure(error.message));
  };
  const choice = (/** @type {[string, string]} */ [value, label]) =>
    html`<label>
      <input
        type="radio"
        name="surface"
        value=${value}
        checked=${value === surface}
        onChange=${() => setSurface(value)}
      />
      <${Icon} name=${value} /> ${label}
    </label>`;
  return html`<form onSubmit=${submit}>
    <div class="choices" role="radiogroup" aria-label="Surface">${Object.entries(SURFACES).map(choice)}</div>
    <div class="fields">
      <${Field} label="Name"><input name="name" placeholder="a new one" autocomplete="off" /><//>
      <${Field} label="Conversation"><input name="conversation" placeholder="none" /><//>
      ${menu}
      ${
        surface === "browser" &&
        html`<${Field} label="Engine"
          ><select name="engine">
            <option>chromium</option>
            <option>firefox</option>
            <option>webkit</option>
          </select><//
        >`
      }
      ${isPhone && html`<${Field} label="Device"><input name="device" placeholder="the default" /><//>`}
      ${
        !isPhone &&
        images.length > 0 &&
        html`<${Field} label="Image">
          <select name="image">
            <option value="">the default</option>
            ${images.map((it) => html`<option>${it.metadata.name}</option>`)}
          </select>
        <//>`
      }
      <${Field} label="Time to live"><input name="ttl" placeholder=${surface === "terminal" ? "8h" : "2h"} /><//>
      ${!isPhone && html`<${Field} label="Memory"><input name="memory" placeholder="the default, or such as 2Gi" /><//>`}
      ${surface === "terminal" && html`<${Field} label="Worktree"><input name="path" placeholder="none, or a full path" /><//>`}
    </div>
    ${isPhone && html`<p class="caution">A phone is not isolated: it reaches all that this host does.</p>`}
    ${failure && html`<p class="fault" role="alert">${failure}</p>`}
    <footer><button type="button" onClick=${close}>Cancel</button><button class="primary">Open</button></footer>
  </form>`;
}

export const showOpenForm = () => showDialog("Open a rig", (close) => html`<${OpenForm} close=${() => close()} />`);
