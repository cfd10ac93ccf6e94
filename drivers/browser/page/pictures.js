// The browser decodes, scales and converts pictures, so that the host never has to.

/** @typedef {{data: string, type: string}} Encoded */

/** @param {Encoded & {width?: number, height?: number}} _ */
async function draw({ data, type, width, height }) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const picture = await createImageBitmap(new Blob([bytes], { type }));
  const canvas = /** @type {HTMLCanvasElement} */ (document.createElementNS("http://www.w3.org/1999/xhtml", "canvas"));
  [canvas.width, canvas.height] = [width ?? picture.width, height ?? picture.height];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas;
}

/** @param {Encoded & {width: number, height: number}} request */
const shrink = async (request) => (await draw(request)).toDataURL(request.type, 0.75).split(",")[1];

/** A clipboard takes only PNG. @param {Encoded} image */
async function writeClipboardImage(image) {
  const canvas = await draw(image);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  await navigator.clipboard.write([new ClipboardItem({ "image/png": png })]);
}

async function readClipboardImage() {
  const png = await (
    await navigator.clipboard.read()
  )
    .find((it) => it.types.includes("image/png"))
    ?.getType("image/png");
  if (!png) return null;
  const reader = new FileReader();
  reader.readAsDataURL(png);
  await new Promise((resolve) => (reader.onloadend = resolve));
  return String(reader.result).split(",")[1];
}
