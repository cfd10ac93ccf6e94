// What a rig may reach, and what it was refused.

import { call } from "../core/api.js";
import { printable, words } from "../core/format.js";
import { ask } from "../core/overlays.js";
import { collection, create, patch, remove, useRecords } from "../core/records.js";
import { IconButton, fieldsOf, html } from "../core/widgets.js";
import { ownedBy } from "../rigs/operations.js";

const WEB_PORTS = [80, 443];

/** The list that `rigctl allow` adds to. @param {Rig} rig */
const listName = (rig) => `${rig.metadata.name}-allowed`;
/** @param {Rule} rule */
const targetOf = (rule) => rule.host ?? rule.cidr ?? `preset ${rule.preset}`;

/** @param {string} host @param {number[] | undefined} ports @returns {Rule} */
function ruleFor(host, ports) {
  if (/^[\d.]+$/.test(host) || host.includes(":")) return { cidr: `${host}/${host.includes(":") ? 128 : 32}`, ports };
  return host.includes("/") ? { cidr: host, ports } : { host: host.toLowerCase(), ports };
}

/** @param {Rig} rig @param {(rules: Rule[]) => Rule[]} change */
async function changeRules(rig, change) {
  const [kind, { name, namespace }] = /** @type {const} */ (["egressallowlists", rig.metadata]);
  const list = await call("GET", `${collection(kind, namespace)}/${listName(rig)}`).catch((error) =>
    error.status === 404 ? null : Promise.reject(error),
  );
  const allow = change(list?.spec.allow ?? []);
  if (!list)
    return create(kind, namespace, {
      kind: "EgressAllowlist",
      metadata: ownedBy(rig, listName(rig)),
      spec: { rig: name, allow },
    });
  if (list.spec.rig !== name) throw new Error(`the allowlist ${listName(rig)} is not this rig's; rename it`);
  return allow.length ? patch(kind, list, { allow }, { exactly: true }) : remove(kind, list);
}

/** @param {Rig} rig @param {Rule} rule */
const allow = (rig, rule) => changeRules(rig, (rules) => [...without(rules, rule), rule]);
/** @param {Rule[]} rules @param {Rule} rule */
const without = (rules, rule) =>
  rules.filter((it) => targetOf(it) !== targetOf(rule) || String(it.ports) !== String(rule.ports));

/** @param {{rig: Rig, refused: Refused, own: Rule[]}} _ */
function RefusedHost({ rig, refused: { host, port, count, reason = "noRule" }, own }) {
  const rule = { ...ruleFor(host, [port]), private: reason === "privateAddress" || undefined };
  const covers = (/** @type {Rule} */ it) =>
    [targetOf(rule), rule.host && "*"].includes(targetOf(it)) && (it.ports ?? WEB_PORTS).includes(port);
  const isAllowed = own.some((it) => covers(it) && (it.private || !rule.private));
  // The guest chose the name, so one click must not admit more than that one host.
  const canBeAllowed = ["noRule", "privateAddress"].includes(reason) && !/[*/]/.test(host);
  const warning = "It has a private address, so the rig would reach into this host or its network.";
  const click = async () => (!rule.private || (await ask(`Allow ${host}?`, warning, "Allow it"))) && allow(rig, rule);
  return html`<li>
    <span
      ><code>${printable(host)}:${port}</code>
      <span class="quiet">×${count}${reason !== "noRule" && ` · ${words(reason)}`}</span></span
    >
    ${isAllowed ? html`<span class="quiet">allowed</span>` : canBeAllowed && html`<button aria-label="Allow ${host}" onClick=${click}>Allow</button>`}
  </li>`;
}

/** @param {{rig: Rig}} _ */
export function Egress({ rig }) {
  const { refused = [], rules = [] } = rig.status?.egress ?? {};
  const isOwn = (/** @type {Stored} */ it) =>
    it.metadata.name === listName(rig) && it.metadata.namespace === rig.metadata.namespace;
  const own = useRecords("egressallowlists")?.find(isOwn)?.spec.allow ?? [];
  const submit = async (/** @type {SubmitEvent} */ event) => {
    const [, host, port] = /^(.*?)(?::(\d+))?$/.exec(fieldsOf(event).host ?? "") ?? [];
    await allow(rig, ruleFor(host.replace(/^\[|\]$/g, ""), port ? [Number(port)] : undefined));
    /** @type {HTMLFormElement} */ (event.target).reset();
  };
  const lift = async () => {
    const text =
      "The rig may then reach every public name on ports 80 and 443, and send anything that it holds there. Private addresses stay refused.";
    if (await ask("Lift the limits?", text, "Lift them")) await allow(rig, { host: "*" });
  };
  const ownRule = (/** @type {Rule} */ rule) =>
    html`<li>
      <span
        ><code>${targetOf(rule)}</code>
        <span class="quiet">${(rule.ports ?? WEB_PORTS).join(", ")}${rule.private && " · private"}</span></span
      >
      <${IconButton}
        icon="remove"
        label="Remove ${targetOf(rule)}"
        onClick=${() => changeRules(rig, (all) => without(all, rule))}
      />
    </li>`;
  const others = rules.filter((it) => !it.source.endsWith(listName(rig)));
  return html`<div class="panel">
    <h3>Refused</h3>
    ${
      refused.length
        ? html`<ul class="items">
            ${refused.toReversed().map((it) => html`<${RefusedHost} key="${it.host}:${it.port}" rig=${rig} refused=${it} own=${own} />`)}
          </ul>`
        : html`<p class="quiet">Nothing has been refused.</p>`
    }
    <h3>Allowed</h3>
    <ul class="items">
      ${own.map(ownRule)}
      ${others.map(
        (it) =>
          html`<li>
            <span><code>${it.allow}</code><br /><span class="quiet">${it.source}</span></span>
          </li>`,
      )}
    </ul>
    ${!own.length && !others.length && html`<p class="quiet">Nothing: every connection is refused.</p>`}
    <form class="line" onSubmit=${submit}>
      <input name="host" required placeholder="api.example.com:443" aria-label="Host to allow" /><button>Add</button>
    </form>
    ${!own.some((it) => it.host === "*") && html`<button class="link" onClick=${lift}>Lift the limits…</button>`}
  </div>`;
}
