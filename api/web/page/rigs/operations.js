// What a person can do to a rig. Each is a write of records, the same as its `rigctl` command makes.

import { call, person, routeOf } from "../core/api.js";
import { ask } from "../core/overlays.js";
import { API_VERSION, create, patch, recordsOf, remove } from "../core/records.js";
import { goTo, pathOf } from "../core/router.js";

/** @param {Rig} rig @returns {Phase} */
export const phaseOf = (rig) => rig.status?.phase ?? "provisioning";
/** @param {Rig} rig */
export const isLive = (rig) => !["closing", "closed", "failed"].includes(phaseOf(rig));
/** @param {Rig} rig */
export const isPhone = ({ spec }) => spec.surface === "android" || spec.surface === "ios";
/** @param {Rig} rig */
export const hasControl = (rig) => rig.status?.controlledBy === person.value?.name;
/** @param {Rig} rig */
export const canDrive = (rig) => !rig.status?.controlledBy || hasControl(rig);

/** Whoever has control, or else the agent that opened it. @param {Rig} rig */
export function driverOf(rig) {
  const [role, name] = (rig.metadata.annotations?.["rigs.dev/opener"] ?? "").split(":");
  if (rig.status?.controlledBy) return hasControl(rig) ? "you" : rig.status.controlledBy;
  return role === "agent" ? `agent ${name}` : "";
}

/** @param {string} stem */
export const freshName = (stem) => `${stem.slice(0, 50).replace(/\.$/, "")}-${crypto.randomUUID().slice(0, 5)}`;

/** The metadata of a record that goes with its rig. @param {Rig} rig @param {string} name */
export const ownedBy = ({ metadata }, name) => ({
  name,
  ownerReferences: [{ apiVersion: API_VERSION, kind: "Rig", name: metadata.name, uid: metadata.uid }],
});

/** @param {string} workspace @param {{name: string, labels?: object, annotations?: object}} metadata @param {object} spec @returns {Promise<Rig>} */
export async function open(workspace, metadata, spec) {
  const rig = await create("rigs", workspace, { kind: "Rig", metadata, spec });
  goTo(pathOf(rig));
  return rig;
}

/** Null runs it. @param {Rig} rig @param {string | null} state */
export async function setState(rig, state) {
  await patch("rigs", rig, { state });
}

/** @param {Rig} rig */
export async function close(rig) {
  const text = "Its machine and its disk are destroyed. Work in its worktree, and its audit log, are kept.";
  if (await ask(`Close ${rig.metadata.name}?`, text, "Close the rig")) await setState(rig, "closed");
}

/** @param {Rig} rig */
export function extend(rig) {
  const ttl = (Date.parse(rig.status?.expiresAt ?? "") - Date.parse(rig.metadata.creationTimestamp)) / 1000;
  return patch("rigs", rig, { ttl: `${Math.round(ttl) + 3600}s` });
}

/** A new machine from the same spec, which its manifest still owns. @param {Rig} rig */
export async function retry(rig) {
  const { name, namespace, labels, annotations = {} } = rig.metadata;
  const kept = Object.entries(annotations).filter(([key]) => !key.startsWith("rigs.dev/") || key === "rigs.dev/source");
  await remove("rigs", rig);
  await open(namespace, { name, labels, annotations: Object.fromEntries(kept) }, { ...rig.spec, state: undefined });
}

/** Its snapshot lasts until the copy is open, or else goes with the copy. @param {Rig} rig */
export async function fork(rig) {
  const { name, namespace, labels } = rig.metadata;
  // In a fleet, its worktree is a folder of the original's host.
  const annotations = rig.status?.hostUid ? { "rigs.dev/host": rig.status.host } : undefined;
  const [copyName, fromSnapshot] = [freshName(name), freshName(`${name}-fork`)];
  const copy = await open(
    namespace,
    { name: copyName, labels, annotations },
    { ...rig.spec, fromSnapshot, state: undefined, setup: undefined },
  );
  const snapshot = await create("rigsnapshots", namespace, {
    kind: "RigSnapshot",
    metadata: ownedBy(copy, fromSnapshot),
    spec: { rig: name },
  });
  await recordsOf("rigs").until(
    (all) => !!all?.some((it) => it.metadata.uid === copy.metadata.uid && phaseOf(it) !== "provisioning"),
  );
  await remove("rigsnapshots", snapshot);
}

/** @param {Rig} rig @param {"take" | "release"} change */
export const control = (rig, change) => call("POST", routeOf(rig.metadata, change));
