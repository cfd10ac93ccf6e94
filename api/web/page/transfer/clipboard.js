// The clipboard crosses when the person copies or pastes, and at no other time.

import { send } from "../core/api.js";
import { tell } from "../core/overlays.js";
import { consentFor, mayCross } from "./consent.js";
import { dropIn, granted, offerFiles } from "./files.js";

const IMAGES = ["image/png", "image/jpeg"];

/** @typedef {(gesture: Gesture) => Promise<unknown>} Hands */

/** A browser's clipboard takes only PNG. @param {Blob} image */
async function asPng(image) {
  const picture = await createImageBitmap(image);
  const canvas = new OffscreenCanvas(picture.width, picture.height);
  canvas.getContext("2d")?.drawImage(picture, 0, 0);
  return canvas.convertToBlob();
}

/** @param {Rig} rig @param {Response} clip */
async function receive(rig, clip) {
  if (clip.status === 204) return tell("The rig's clipboard is empty.");
  const type = clip.headers.get("content-type") ?? "";
  if (type === "application/json") return offerFiles(rig, (await clip.json()).files);
  const blob = IMAGES.includes(type)
    ? await asPng(await clip.blob())
    : new Blob([await clip.text()], { type: "text/plain" });
  const write = () =>
    navigator.clipboard.write([new ClipboardItem({ [blob.type]: blob })]).then(() => tell("Copied from the rig."));
  // Some browsers allow it only right after a click.
  await write().catch(() => tell("Your browser wants a click to copy.", { offer: { label: "Copy", run: write } }));
}

/** @param {Rig} rig */
export async function copyOut(rig) {
  if (consentFor("out") === "never") return tell("It stays in the rig, as your settings say.");
  if (await mayCross("out")) await receive(rig, await send("GET", (await granted(rig, "watch")).clipboard));
}

/** Resolves with whether something was being dragged. The guest's own drag is then called off. @param {Rig} rig @param {Gesture} release @param {Hands} make */
export async function dragOut(rig, release, make) {
  if (consentFor("out") === "never") return false;
  const clip = await send("GET", `${(await granted(rig, "watch")).clipboard}&dragged=true`);
  if (clip.status === 204) return false;
  await Promise.all([make({ action: "key", text: "Escape" }), make(release)]);
  mayCross("out").then((may) => may && receive(rig, clip));
  return true;
}

/** @param {Rig} rig @param {{text: string, files: File[]}} content @param {string} chord @param {Hands} make */
export async function pasteIn(rig, { text, files }, chord, make) {
  const press = () => make({ action: "key", text: chord });
  if ((!text && !files.length) || !(await mayCross("in"))) return press();
  const type = () => make({ action: "type", text });
  if (rig.spec.surface === "android")
    return type().then(() => tell("Android has no clipboard here, so the text was typed."));
  const image = files.length === 1 && IMAGES.includes(files[0].type) ? files[0] : null;
  if (files.length && !image) return dropIn(rig, files);
  try {
    await send(
      "PUT",
      (await granted(rig, "write")).clipboard,
      text || (image ?? ""),
      text ? "text/plain" : image?.type,
    );
  } catch (error) {
    if (!text || /** @type {{code?: string}} */ (error).code !== "unsupported") throw error;
    return tell("This page is not secure, so it has no clipboard.", { offer: { label: "Type the text", run: type } });
  }
  await press();
}
