// The built-in images, WebDriverAgent, and a workspace's own images.

import { useEffect, useState } from "preact/hooks";
import { call, isOwner, send } from "../core/api.js";
import { bytes } from "../core/format.js";
import { ask, showDialog, tell } from "../core/overlays.js";
import { remarkOf, remove, useRecords } from "../core/records.js";
import { Field, Progress, fieldsOf, html } from "../core/widgets.js";
import { edit, showEditor } from "../editor.js";
import { phaseOf } from "../rigs/operations.js";

/** @typedef {{name: string, canBuild: boolean, bytes: number | null, step: string | null, percent: number | null, failure: string | null}} Built */

const AGENT = "webdriveragent";
const IMAGE =
  "apiVersion: rigs.dev/v1alpha1\nkind: RigImage\nmetadata:\n  name: node26\nspec:\n  from: node:26\n  packages: [ripgrep]\n";

/** The built-in one that it needs. @param {Rig} rig */
const imageOf = ({ spec }) =>
  spec.surface === "browser" ? (spec.engine ?? "chromium") : spec.surface === "ios" ? AGENT : spec.surface;

/** @param {{workspace: string, close: () => void}} _ */
function ImportForm({ workspace, close }) {
  const [state, setState] = useState({ isBusy: false, failure: "" });
  const submit = async (/** @type {SubmitEvent} */ event) => {
    const [query, file] = [
      new URLSearchParams(fieldsOf(event)),
      /** @type {HTMLInputElement} */ (document.getElementById("image-file")).files?.[0],
    ];
    setState({ isBusy: true, failure: "" });
    const done = async (/** @type {Response} */ answer) => (tell(await answer.text()), close());
    send("POST", `/v1/workspaces/${workspace}/images?${query}`, file).then(done, (error) =>
      setState({ isBusy: false, failure: error.message }),
    );
  };
  return html`<form onSubmit=${submit}>
    <${Field} label="A file from rigctl image export, or a qcow2 desktop"
      ><input id="image-file" type="file" required
    /><//>
    <div class="fields">
      <${Field} label="Name"><input name="name" placeholder="its own; a qcow2 needs one" /><//>
      <${Field} label="SHA-256"><input name="sha256" placeholder="a qcow2 needs it" /><//>
    </div>
    ${state.isBusy && html`<${Progress} />`}${state.failure && html`<p class="fault" role="alert">${state.failure}</p>`}
    <footer>
      <button type="button" onClick=${close}>Close</button
      ><button class="primary" disabled=${state.isBusy}>Import</button>
    </footer>
  </form>`;
}

/** They have no record to watch, so this asks: often while one is being built. @param {{workspace: string}} _ */
export function BuiltInImages({ workspace }) {
  const [images, setImages] = useState(/** @type {Built[]} */ ([]));
  const load = () => call("GET", "/v1/host/images").then(setImages, () => setImages([...images]));
  useEffect(() => void load(), []);
  useEffect(() => {
    const timer = setTimeout(load, images.some((it) => it.step) ? 500 : 5000);
    return () => clearTimeout(timer);
  }, [images]);
  const starting = useRecords("rigs")?.filter((it) => phaseOf(it) === "provisioning" && !it.spec.image) ?? [];
  const row = (/** @type {Built} */ { name, canBuild, failure, ...image }) => {
    const isMissing = image.bytes === null;
    // A build that a rig has started reports to that rig.
    const waiting = isMissing ? starting.find((it) => imageOf(it) === name)?.status : undefined;
    const [step, percent] = image.step ? [image.step, image.percent] : [waiting?.message, waiting?.progress];
    const state = !canBuild
      ? "needs a Mac with Xcode"
      : isMissing
        ? "built on first use"
        : `ready · ${bytes(image.bytes)}`;
    const build = () => call("POST", `/v1/host/images/${name}`).then(load);
    return html`<li key=${name}>
      <span
        ><strong>${name === AGENT ? "WebDriverAgent, for iOS" : name}</strong>
        <span class="quiet">${step ?? state}</span>
        <div class="fault">${failure}</div></span
      >
      ${step ? html`<${Progress} percent=${percent} />` : canBuild && isMissing && isOwner() && html`<button aria-label="Build ${name}" onClick=${build}>${name === AGENT ? "Install" : "Build"}</button>`}
    </li>`;
  };
  const showImport = () =>
    showDialog("Import an image", (close) => html`<${ImportForm} workspace=${workspace} close=${() => close()} />`);
  return html`<ul class="items">
      ${images.map(row)}
    </ul>
    ${isOwner() && html`<button onClick=${showImport}>Import an image…</button>`}`;
}

/** @param {{workspace: string}} _ */
export function CustomImages({ workspace }) {
  const images = useRecords("rigimages")?.filter((it) => it.metadata.namespace === workspace) ?? [];
  const row = (/** @type {Kinds["rigimages"]} */ image) => {
    const [{ name }, { sizeBytes, progress }] = [image.metadata, image.status ?? {}];
    const discard = async () =>
      (await ask(`Delete ${name}?`, "Rigs that are open keep running.", "Delete it")) && remove("rigimages", image);
    return html`<li key=${image.metadata.uid}>
      <span
        ><strong>${name}</strong> <code>${image.spec.from}</code>
        <div class="quiet">${sizeBytes ? `ready · ${bytes(sizeBytes)}` : remarkOf(image)}</div></span
      >
      ${typeof progress === "number" && html`<${Progress} percent=${progress} />`}
      <button onClick=${() => edit(image)}>Edit</button
      ><button aria-label="Delete ${name}" onClick=${discard}>Delete</button>
    </li>`;
  };
  return html`<h3>Custom images</h3>
    <ul class="items">
      ${images.map(row)}
      <li>
        <span class="quiet">Any OCI image can be a rig's.</span
        ><button onClick=${() => showEditor(workspace, IMAGE)}>Add an image</button>
      </li>
    </ul>`;
}
