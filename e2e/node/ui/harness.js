// A real Chromium, logged in to the daemon of $RIG_HOME, and $RIGCTL beside it.

import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

export const PATIENCE = 180_000;

/** Whatever its exit status. */
export async function attempt(argv, env = {}) {
  const options = { env: { ...process.env, ...env }, timeout: 15 * 60_000, maxBuffer: 64 << 20 };
  const { stdout, stderr, code = 0 } = await promisify(execFile)(process.env.RIGCTL, argv, options).catch((it) => it);
  return { stdout: stdout.trim(), stderr, code };
}

export async function rigctl(...argv) {
  const { stdout, stderr, code } = await attempt(argv);
  if (code) throw new Error(`rigctl ${argv.join(" ")}: ${stdout}${stderr}`);
  return stdout;
}

export const sh = (rig, script) => rigctl("exec", rig, "--", "sh", "-c", script);
export const record = async (kind, name) => JSON.parse(await rigctl("get", kind, name, "-o", "json"));
export const act = async (rig, action) => JSON.parse(await rigctl("act", rig, JSON.stringify(action)));
export const auditOf = async (rig) =>
  (await rigctl("audit", rig, "-o", "json")).split("\n").map((it) => JSON.parse(it));

export async function eventually(what, probe) {
  for (const began = Date.now(); Date.now() - began < PATIENCE; await setTimeout(100)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`waited in vain until ${what}`);
}

export async function launch() {
  const { stdout } = await promisify(execFile)("sh", ["-c", "command -v chromium"]);
  return chromium.launch({ executablePath: stdout.trim(), args: ["--disable-gpu", "--disable-quic"] });
}

/** `page.complaints` gathers what its scripts throw, what its content policy blocks, and requests to other origins. */
export async function logIn(browser, env = {}, options = {}) {
  const link = (await attempt(["ui", "--print"], env)).stdout;
  const origin = new URL(link).origin;
  const permissions = ["clipboard-read", "clipboard-write"];
  const page = await (
    await browser.newContext({ viewport: { width: 1440, height: 860 }, permissions, ...options })
  ).newPage();
  const complaints = [];
  page.setDefaultTimeout(PATIENCE);
  page.on(
    "pageerror",
    (error) => /^(Type|Reference|Range|Syntax)Error/.test(error.name) && complaints.push(error.stack),
  );
  page.on("console", (it) => /Content Security Policy|Trusted/.test(it.text()) && complaints.push(it.text()));
  page.on("request", (it) => it.url().includes(origin) || complaints.push(it.url()));
  await page.goto(link);
  await page.getByRole("navigation").waitFor();
  const button = (name) => page.getByRole("button", { name, exact: true });
  return Object.assign(page, { complaints, link, origin, button });
}

/** Resolves with its pane, once a screen has its first picture. */
export async function show(page, rig) {
  await page.getByRole("navigation").locator(`a[href$="/rigs/${rig}"]`).click();
  const pane = page.getByRole("region", { name: rig, exact: true });
  await pane.locator(".xterm, .bar").first().waitFor();
  await pane.locator("p.over").waitFor({ state: "detached" });
  return pane;
}

/** Where a pixel of the guest's display is on the page. */
export const placeOf = (pane, pixel, display = [1280, 800]) =>
  pane.locator("canvas").evaluate(
    (canvas, [[x, y], [width, height]]) => {
      const box = canvas.getBoundingClientRect();
      const scale = Math.min(box.width / width, box.height / height);
      return [box.x + box.width / 2 + (x - width / 2) * scale, box.y + box.height / 2 + (y - height / 2) * scale];
    },
    [pixel, display],
  );

/** Red, green and blue at a share of the picture's width and height. */
export const colourAt = (pane, spot) =>
  pane
    .locator("canvas")
    .evaluate(
      (canvas, [x, y]) => [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data],
      spot,
    );

/** As the system's file manager would. */
export async function drop(page, [x, y], files) {
  const devtools = await page.context().newCDPSession(page);
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await devtools.send("Input.dispatchDragEvent", { type, x, y, data: { items: [], files, dragOperationsMask: 1 } });
  }
}
