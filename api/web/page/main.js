// Logs in, and shows the view that the address names.

import { render } from "preact";
import { useEffect } from "preact/hooks";
import { Approvals } from "./approvals.js";
import { logIn, person, whyLoggedOut } from "./core/api.js";
import { useCell } from "./core/cell.js";
import { Overlays } from "./core/overlays.js";
import { useRecords } from "./core/records.js";
import { SETTINGS, address, goTo, pathOf } from "./core/router.js";
import { isConnected } from "./core/streams.js";
import { Empty, html } from "./core/widgets.js";
import { Sidebar } from "./rigs/list.js";
import { showOpenForm } from "./rigs/open.js";
import { isLive } from "./rigs/operations.js";
import { RigPage } from "./rigs/page.js";
import { Settings } from "./settings/page.js";
import "./settings/theme.js";

/** Gives way to the newest rig as soon as there is one. */
function Home() {
  const newest = useRecords("rigs")?.findLast(isLive);
  useEffect(() => newest && goTo(pathOf(newest), { replace: true }), [newest]);
  return html`<${Empty} title="No rig is open">
    <p>Rigs that you or an agent open appear here at once.</p>
    <button class="primary" onClick=${showOpenForm}>Open a rig</button>
    <p>To give an agent its own, add <code>rigctl mcp</code> to its MCP servers.</p>
  <//>`;
}

function View() {
  const path = useCell(address);
  const [, workspace, name] = /^\/workspaces\/([a-z0-9.-]+)\/rigs\/([a-z0-9.-]+)$/.exec(path) ?? [];
  if (name) return html`<${RigPage} workspace=${workspace} name=${name} />`;
  if (path === SETTINGS) return html`<${Settings} />`;
  return path === "/" ? html`<${Home} />` : html`<${Empty} title="There is no such page" />`;
}

function App() {
  const [who, why, connected] = [useCell(person), useCell(whyLoggedOut), useCell(isConnected)];
  if (!who) {
    return html`<main class="alone">
      <${Empty} title=${why ? "You are not logged in" : "Connecting…"}>
        ${
          why &&
          html`<p>${why}</p>
            <p>Run <code>rigctl ui</code> for a link that logs you in.</p>`
        }
      <//>
    </main>`;
  }
  return html`
    <a class="skip" href="#view">Skip to the rig</a>
    <${Sidebar} />
    <main id="view" tabindex="-1">
      ${!connected && html`<div class="banner bad" role="alert">The daemon does not answer. Reconnecting…</div>`}
      <${Approvals} />
      <${View} />
    </main>
    <${Overlays} />
  `;
}

render(html`<${App} />`, document.body);
addEventListener("hashchange", () => location.hash.startsWith("#login=") && location.reload());
logIn();
