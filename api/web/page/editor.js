// The YAML editor. The daemon checks the text as it is typed, and what is applied is the diff that is shown.

import { useEffect, useRef, useState } from "preact/hooks";
import { call, send } from "./core/api.js";
import { showDialog, tell } from "./core/overlays.js";
import { removeAt } from "./core/records.js";
import { html } from "./core/widgets.js";

/** @typedef {{label: string, outcome: string, diff: string, collection: string, name: string, request: {create?: object, patch?: object, delete?: string} | null}} Step */
/** @typedef {{text: string, steps: Step[], faults: {line: number | null, message: string}[]}} Plan */

const AFTER_TYPING = 200;
const KINDS_OF_LINE = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "place" });

/** @param {Step} step @param {string} [query] */
function write({ collection, name, request }, query = "") {
  if (request?.patch) return call("PATCH", `${collection}/${name}${query}`, request.patch);
  return call("POST", collection + query, request?.create);
}

/** The daemon may refuse any of the writes before the first is made. @param {Step[]} steps */
async function apply(steps) {
  for (const step of steps.filter((it) => !it.request?.delete)) await write(step, "?dryRun=All");
  for (const step of steps) {
    if (step.request?.delete) await removeAt(`${step.collection}/${step.name}`, step.request.delete);
    await write(step);
    tell(`${step.label} ${step.outcome}`);
  }
}

/** @param {{step: Step}} _ */
const Diff = ({ step }) =>
  html`<h3>${step.label} <span class="quiet">${step.request ? "will be" : "is"} ${step.outcome}</span></h3>
    <pre class="diff">
${step.diff.split("\n").map((line) => html`<div class=${KINDS_OF_LINE[line[0]]}>${line}</div>`)}</pre>`;

/** @param {{workspace: string, start: string, base?: Stored, close: () => void}} _ */
function Editor({ workspace, start, base, close }) {
  const [text, setText] = useState(start);
  const [plan, setPlan] = useState(/** @type {Plan | null} */ (null));
  const [isApplying, setApplying] = useState(false);
  const [area, gutter] = [
    useRef(/** @type {HTMLTextAreaElement | null} */ (null)),
    useRef(/** @type {HTMLElement | null} */ (null)),
  ];
  const failed = (/** @type {Error} */ { message }) => ({ steps: [], faults: [{ line: null, message }] });
  useEffect(() => {
    let isCurrent = true;
    const timer = setTimeout(
      async () => {
        const answer = await call("POST", `/v1/workspaces/${workspace}/manifests/plan`, { text, base }).catch(failed);
        if (isCurrent) setPlan({ text, ...answer });
      },
      plan ? AFTER_TYPING : 0,
    );
    return () => ((isCurrent = false), clearTimeout(timer));
  }, [text]);

  const changes = plan?.text === text ? plan.steps.filter((step) => step.request) : [];
  const submit = () => {
    setApplying(true);
    apply(changes).then(close, (error) => (setPlan({ text, ...failed(error) }), setApplying(false)));
  };
  const lines = text.split("\n");
  const select = (/** @type {number} */ line) => {
    const end = lines.slice(0, line).join("\n").length;
    area.current?.focus();
    area.current?.setSelectionRange(end - (lines[line - 1]?.length ?? 0), end);
  };
  // Escape must not throw typed text away.
  const keep = (/** @type {KeyboardEvent} */ event) =>
    event.key === "Escape" && text !== start && event.preventDefault();
  return html`<div class="editor" onKeyDown=${keep}>
      <div class="source">
        <pre ref=${gutter} aria-hidden="true">${lines.map((_, index) => index + 1).join("\n")}</pre>
        <textarea
          ref=${area}
          aria-label="YAML"
          autofocus
          spellcheck=${false}
          wrap="off"
          value=${text}
          onInput=${() => setText(area.current?.value ?? "")}
          onScroll=${() => gutter.current?.scrollTo(0, area.current?.scrollTop ?? 0)}
        />
      </div>
      <div class="verdict" aria-live="polite">
        ${plan?.faults.map(({ line, message }) => html`<p class="fault">${line && html`<button class="link" onClick=${() => select(line)}>Line ${line}</button>:`} ${message}</p>`)}
        ${plan?.steps.map((step) => html`<${Diff} step=${step} />`)}
      </div>
    </div>
    <footer>
      <button onClick=${close}>Cancel</button>
      <button class="primary" disabled=${isApplying || !changes.length} onClick=${submit}>Apply</button>
    </footer>`;
}

/** @param {string} workspace @param {string} start @param {Stored} [base] */
export const showEditor = (workspace, start, base) =>
  showDialog(
    base ? `Edit ${base.metadata.name}` : `Apply YAML in ${workspace}`,
    (close) => html`<${Editor} ...${{ workspace, start, base }} close=${() => close()} />`,
  );

/** @param {Stored} record */
export async function edit(record) {
  const { namespace } = record.metadata;
  const yaml = await send(
    "POST",
    `/v1/workspaces/${namespace}/manifests/yaml`,
    JSON.stringify(record),
    "application/json",
  );
  return showEditor(namespace, await yaml.text(), record);
}
