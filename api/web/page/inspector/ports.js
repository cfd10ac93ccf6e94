// A terminal's forwarded ports and its dev domains.

import { ask } from "../core/overlays.js";
import { create, patch, remarkOf, remove, useRecords } from "../core/records.js";
import { IconButton, fieldsOf, html } from "../core/widgets.js";
import { ownedBy } from "../rigs/operations.js";

/** @typedef {Kinds["portforwards"]} Forward */

/** @param {Forward} forward */
const isAutomatic = (forward) => "rigs.dev/automatic" in (forward.metadata.labels ?? {});

/** @param {Rig} rig @param {number} port @param {string} [share] */
function declare(rig, port, share) {
  const { name, namespace } = rig.metadata;
  return create("portforwards", namespace, {
    kind: "PortForward",
    metadata: ownedBy(rig, `${name}-${port}`),
    spec: { rig: name, port, share },
  });
}

/** The guest's page gets no hold on this one. @param {{url?: string}} _ */
const Link = ({ url }) =>
  url?.startsWith("http") && html`<a href=${url} target="_blank" rel="noopener noreferrer">${url}</a>`;

/** @param {{rig: Rig, forward: Forward}} _ */
function Port({ rig, forward }) {
  const [{ port, share }, { hostPort, lanPort }] = [forward.spec, forward.status ?? {}];
  const toggle = async () => {
    if (share === "lan") return patch("portforwards", forward, { share: null });
    if (
      !(await ask(`Share port ${port}?`, "Every computer that can reach this host can then connect to it.", "Share it"))
    )
      return;
    return isAutomatic(forward) ? declare(rig, port, "lan") : patch("portforwards", forward, { share: "lan" });
  };
  return html`<li>
    <span>
      <strong>${port}</strong> <${Link} url=${hostPort && `http://localhost:${hostPort}`} />
      <div class="quiet">${lanPort ? `On the LAN at port ${lanPort}` : remarkOf(forward)}</div>
    </span>
    <button aria-label="Share port ${port} on the LAN" aria-pressed=${share === "lan"} onClick=${toggle}>LAN</button>
    ${!isAutomatic(forward) && html`<${IconButton} icon="remove" label="Remove port ${port}" onClick=${() => remove("portforwards", forward)} />`}
  </li>`;
}

/** @param {{domain: Kinds["devdomains"]}} _ */
const Domain = ({ domain }) =>
  html`<li>
    <span>
      <strong>${domain.spec.port}</strong> <${Link} url=${domain.status?.httpUrl} /><br /><${Link}
        url=${domain.status?.httpsUrl}
      />
      <div class="quiet">${remarkOf(domain)}</div>
    </span>
    <${IconButton} icon="remove" label="Remove ${domain.spec.domain}" onClick=${() => remove("devdomains", domain)} />
  </li>`;

/** @param {{rig: Rig}} _ */
export function Ports({ rig }) {
  const { name, namespace } = rig.metadata;
  const isOwn = (/** @type {Stored<{rig: string}>} */ it) =>
    it.spec.rig === name && it.metadata.namespace === namespace;
  const forwards = (useRecords("portforwards") ?? [])
    .filter(isOwn)
    .sort((one, other) => one.spec.port - other.spec.port);
  const domains = (useRecords("devdomains") ?? []).filter(isOwn);
  const addDomain = (/** @type {SubmitEvent} */ event) => {
    const fields = fieldsOf(event);
    const spec = { domain: fields.domain.toLowerCase(), rig: name, port: Number(fields.port) };
    return create("devdomains", namespace, { kind: "DevDomain", metadata: ownedBy(rig, spec.domain), spec });
  };
  const portField = (/** @type {string} */ label) =>
    html`<input
      class="short"
      name="port"
      type="number"
      min="1"
      max="65535"
      required
      placeholder="3000"
      aria-label=${label}
    />`;
  return html`<div class="panel">
    <h3>Ports</h3>
    ${
      forwards.length
        ? html`<ul class="items">
            ${forwards.map((it) => html`<${Port} key=${it.metadata.uid} rig=${rig} forward=${it} />`)}
          </ul>`
        : html`<p class="quiet">A port appears here when the rig listens on it.</p>`
    }
    ${!!rig.status?.unforwardedPorts?.length && html`<p class="quiet">Also listening: ${rig.status.unforwardedPorts.join(", ")}</p>`}
    <form class="line" onSubmit=${(/** @type {SubmitEvent} */ event) => declare(rig, Number(fieldsOf(event).port))}>
      ${portField("Port to forward")}<button>Forward</button>
    </form>
    <h3>Dev domains</h3>
    <ul class="items">
      ${domains.map((it) => html`<${Domain} key=${it.metadata.uid} domain=${it} />`)}
    </ul>
    <form class="line" onSubmit=${addDomain}>
      <input
        name="domain"
        required
        placeholder="shop.localhost"
        aria-label="Domain"
      />${portField("The domain's port")}<button>Add</button>
    </form>
  </div>`;
}
