// The address bar's path, which says what is shown.

import { Cell } from "./cell.js";

export const SETTINGS = "/settings/server/rigs";
export const address = new Cell(location.pathname);

/** @param {Stored} rig */
export const pathOf = ({ metadata }) => `/workspaces/${metadata.namespace}/rigs/${metadata.name}`;

/** @param {string} path */
export function goTo(path, { replace = false } = {}) {
  if (path !== address.value) history[replace ? "replaceState" : "pushState"](null, "", path);
  address.set(path);
}

addEventListener("popstate", () => address.set(location.pathname));
addEventListener("click", (event) => {
  const path = /** @type {Element} */ (event.target).closest?.("a[href^='/']")?.getAttribute("href");
  if (!path || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(path);
});
