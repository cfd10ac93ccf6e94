// The session, and calls to the daemon with it.

import { Cell, remembered } from "./cell.js";

const session = remembered("session", "");
export const person = new Cell(/** @type {Person | null} */ (null));
export const whyLoggedOut = new Cell("");
/** The one that forms start with. */
export const lastWorkspace = remembered("workspace", "default");

export class Refusal extends Error {
  /** @param {string} message @param {string} code @param {number} [status] */
  constructor(message, code, status) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

/** @param {string} why */
export function logOut(why) {
  session.set("");
  whyLoggedOut.set(why);
  person.set(null);
}

/** @param {string} method @param {string} path @param {BodyInit} [body] @param {string} [type] */
export async function send(method, path, body, type) {
  const headers = { authorization: `Bearer ${session.value}`, ...(type && { "content-type": type }) };
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Refusal("the daemon does not answer", "unreachable");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ message: response.statusText }));
  const { message, reason, code } = answer.error ?? answer;
  if (response.status === 401 && person.value) logOut("Your session has ended, or its token was revoked.");
  throw new Refusal(message, reason ?? code, response.status);
}

/** JSON both ways. @param {string} method @param {string} path @param {unknown} [value] @returns {Promise<any>} */
export async function call(method, path, value) {
  const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
  const text = await (await send(method, path, JSON.stringify(value), type)).text();
  return text && JSON.parse(text);
}

/** @param {string} path */
export function openSocket(path) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + path, ["rigs", session.value]);
  socket.binaryType = "arraybuffer";
  return socket;
}

/** Before trying again. @param {number} failures */
export const pause = (failures) => new Promise((resolve) => setTimeout(resolve, Math.min(200 * 2 ** failures, 3000)));

/** With the link's code if there is one, or else with the session that is kept. */
export async function logIn() {
  const link = new URLSearchParams(location.hash.slice(1));
  const [code, workspace] = [link.get("login"), link.get("workspace")];
  let why = "";
  if (workspace) lastWorkspace.set(workspace);
  if (code) {
    history.replaceState(null, "", location.pathname);
    const keep = async (/** @type {Response} */ response) => session.set(await response.text());
    await send("POST", "/ui/sessions", code).then(keep, () => (why = "That link has been used, or has lapsed."));
  }
  for (let failures = 0; !person.value; await pause(failures++)) {
    try {
      return person.set(await call("GET", "/v1/whoami"));
    } catch (error) {
      if (error instanceof Refusal && error.status) return logOut(why || "This browser has no session.");
    }
  }
}

/** @param {Pick<Rig["metadata"], "name" | "namespace">} rig @param {string} route */
export const routeOf = ({ namespace, name }, route) => `/v1/workspaces/${namespace}/rigs/${name}/${route}`;

/** @param {Rig} rig @param {object} action */
export const act = (rig, action) => call("POST", routeOf(rig.metadata, "actions"), action);

export const isOwner = () => person.value?.workspace === null;
