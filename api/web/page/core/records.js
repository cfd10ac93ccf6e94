// Every record that the person may see, kept current by one watch for each kind.

import { call, pause, person } from "./api.js";
import { Cell, useCell } from "./cell.js";
import { readLines } from "./streams.js";

export const API_VERSION = "rigs.dev/v1alpha1";
/** Changes that come within this many milliseconds are drawn together. */
const TOGETHER = 15;

/** @param {keyof Kinds} kind @param {string | null} [workspace] */
export function collection(kind, workspace) {
  if (kind === "namespaces") return "/api/v1/namespaces";
  return `/apis/${API_VERSION}/${workspace && kind !== "righosts" ? `namespaces/${workspace}/` : ""}${kind}`;
}

/** @param {keyof Kinds} kind @param {Stored} record */
const pathOf = (kind, { metadata }) => `${collection(kind, metadata.namespace)}/${metadata.name}`;

/** @param {keyof Kinds} kind @param {string} workspace @param {object} record */
export const create = (kind, workspace, record) =>
  call("POST", collection(kind, workspace), { apiVersion: API_VERSION, ...record });

/** It fails if the record has been replaced, or with `exactly` if it has changed at all. @param {keyof Kinds} kind @param {Stored} record @param {object} spec */
export function patch(kind, record, spec, { exactly = false } = {}) {
  const { uid, resourceVersion } = record.metadata;
  return call("PATCH", pathOf(kind, record), { metadata: exactly ? { resourceVersion } : { uid }, spec });
}

/** @param {keyof Kinds} kind @param {Stored} record */
export const remove = (kind, record) => removeAt(pathOf(kind, record), record.metadata.uid);

/** Resolves when it is gone, so that its name is free. @param {string} path @param {string} uid */
export async function removeAt(path, uid) {
  await call("DELETE", path, { preconditions: { uid } });
  const find = () => call("GET", path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  for (let tries = 0; (await find())?.metadata.uid === uid; tries++) await pause(tries - 2);
}

/** @param {keyof Kinds} kind @param {Cell<Stored[] | null>} cell */
async function mirror(kind, cell) {
  /** @type {Map<string, Stored>} */
  let records = new Map();
  let isDue = false;
  const age = (/** @type {Stored} */ it) => it.metadata.creationTimestamp + it.metadata.name;
  const publish = () => {
    isDue = false;
    cell.set([...records.values()].sort((one, other) => (age(one) < age(other) ? -1 : 1)));
  };
  /** @param {{type: string, object: Stored}[]} events */
  const apply = (events) => {
    for (const { type, object } of events) {
      if (type === "DELETED") records.delete(object.metadata.uid);
      if (type === "ADDED" || type === "MODIFIED") records.set(object.metadata.uid, object);
    }
    if (!isDue) setTimeout(publish, TOGETHER);
    isDue = true;
  };
  for (let failures = 0; ; await pause(failures++)) {
    await person.until(Boolean);
    const path = collection(kind, person.value?.workspace);
    const list = await call("GET", path).catch(() => null);
    if (!list) continue;
    failures = 0;
    records = new Map(list.items.map((/** @type {Stored} */ record) => [record.metadata.uid, record]));
    publish();
    await readLines(`${path}?watch=true&resourceVersion=${list.metadata.resourceVersion}`, apply);
  }
}

/** @type {Map<string, Cell<any>>} */
const mirrors = new Map();

/** The oldest first, and null until they have loaded. @template {keyof Kinds} K @param {K} kind @returns {Cell<Kinds[K][] | null>} */
export function recordsOf(kind) {
  const cell = mirrors.get(kind) ?? new Cell(null);
  if (!mirrors.has(kind)) mirror(kind, cell);
  mirrors.set(kind, cell);
  return cell;
}

/** @template {keyof Kinds} K @param {K} kind */
export const useRecords = (kind) => useCell(recordsOf(kind));

/** What its Ready condition says. @param {Stored} record */
export const remarkOf = (record) => record.status?.conditions?.find((it) => it.type === "Ready")?.message ?? "";
