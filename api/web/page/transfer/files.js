// Files in and out. What comes out of a rig is only ever a download.

import { useState } from "preact/hooks";
import { call, routeOf, send } from "../core/api.js";
import { count, printable } from "../core/format.js";
import { showDialog, tell } from "../core/overlays.js";
import { IconButton, html } from "../core/widgets.js";

/** `type` puts text at a terminal's prompt. @typedef {{at?: Pair | null, type?: (text: string) => unknown}} Target */

const MOST_LISTED = 64;
const DELIVERIES = /** @type {Record<string, string>} */ ({
  dropEvent: "The page got the drop.",
  fileInput: "This engine takes no drop, so the file input there was set.",
  folder: "This engine takes no drop, and there is no file input at that place.",
  clipboard: "Paste in the desktop to put a copy elsewhere.",
  prompt: "",
});

/** @param {Rig} rig @param {"watch" | "write"} scope @returns {Promise<{clipboard: string, files: string}>} */
export const granted = (rig, scope) => call("POST", routeOf(rig.metadata, `grants?scope=${scope}`));

/** @param {Rig} rig @param {File[]} files @param {Target} [target] */
export async function dropIn(rig, files, { at, type } = {}) {
  const query = new URLSearchParams(files.map((file) => ["file", `${file.size}:${file.name}`]));
  if (at) (query.set("x", String(at[0])), query.set("y", String(at[1])));
  const url = `${(await granted(rig, "write")).files}&${query}`;
  // A browser may not read a refusal that comes while it still sends, so the limits are asked about first.
  await send("POST", `${url}&check=true`);
  const slow = setTimeout(() => tell(`Sending ${count(files.length, "file")}…`), 500);
  const sent = await send("POST", url, new Blob(files)).finally(() => clearTimeout(slow));
  const { delivery, paths, typed } = await sent.json();
  if (typed) type?.(`${typed} `);
  const place =
    paths.length === 1 ? paths[0] : `${count(paths.length, "file")} in ${paths[0]?.replace(/\/[^/]*$/, "")}`;
  tell(`Saved ${printable(place)}. ${DELIVERIES[delivery]}`);
}

/** @param {Rig} rig @param {Pick<Target, "type"> & {spotOf?: (event: MouseEvent) => Target["at"]}} _ */
export function dropHandlers(rig, { spotOf, type }) {
  const mark = (/** @type {DragEvent} */ event) => {
    event.preventDefault();
    /** @type {Element} */ (event.currentTarget).toggleAttribute("data-dropping", event.type === "dragover");
  };
  const onDrop = (/** @type {DragEvent} */ event) => {
    mark(event);
    const [files, items] = [[...(event.dataTransfer?.files ?? [])], [...(event.dataTransfer?.items ?? [])]];
    if (items.some((item) => item.webkitGetAsEntry()?.isDirectory))
      return tell("A folder cannot be dropped; use `rigctl cp`.", { isBad: true });
    return files.length && dropIn(rig, files, { at: spotOf?.(event), type });
  };
  return { onDragOver: mark, onDragLeave: mark, onDrop };
}

// A file that misses its target must not take the page's place.
for (const name of ["dragover", "drop"])
  addEventListener(name, (event) => event.target instanceof HTMLInputElement || event.preventDefault());

/** The same as a drop in the middle, for the keyboard. @param {{rig: Rig} & Target} _ */
export function UploadButton({ rig, type }) {
  const choose = () => {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
    input.onchange = () => dropIn(rig, [...(input.files ?? [])], { type });
    input.click();
  };
  return html`<${IconButton} icon="upload" label="Send files" onClick=${choose} />`;
}

/** @param {{rig: Rig, path: string}} _ */
function Download({ rig, path }) {
  const [url, setUrl] = useState("");
  const [failure, setFailure] = useState("");
  const name = printable(path.split("/").pop() ?? "").replace(/[:\\]/g, "_");
  const save = async () => {
    const file = await send("GET", `${(await granted(rig, "watch")).files}&path=${encodeURIComponent(path)}`);
    const href = URL.createObjectURL(new Blob([await file.blob()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setUrl(href);
    setTimeout(() => (URL.revokeObjectURL(href), setUrl("")), 60_000);
  };
  return html`<li>
    <span
      ><code>${printable(path)}</code>
      <div class="fault">${failure}</div></span
    >
    <button aria-label="Download ${name}" onClick=${() => save().catch((error) => setFailure(error.message))}>
      ${url ? "Downloaded" : "Download"}
    </button>
  </li>`;
}

/** @param {Rig} rig @param {string[]} paths */
export const offerFiles = (rig, paths) =>
  showDialog(
    `${count(paths.length, "file")} from ${rig.metadata.name}`,
    (close) =>
      html` <ul class="items">
          ${paths.slice(0, MOST_LISTED).map((path) => html`<${Download} rig=${rig} path=${path} />`)}
        </ul>
        ${paths.length > MOST_LISTED && html`<p class="quiet">These are the first ${MOST_LISTED}; <code>rigctl cp</code> brings a whole folder.</p>`}
        <footer><button autofocus onClick=${() => close()}>Done</button></footer>`,
  );
