import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { hearTone } from "./browser.js";
import { act, drop, eventually, placeOf, rigctl, sh, show } from "./harness.js";

const TONE =
  "import math, struct, sys\nsys.stdout.buffer.write(b''.join(struct.pack('<h', int(9000 * math.sin(i * math.tau / 100))) for i in range(100)) * 441 * 600)";
const paneOf = (page) => page.getByRole("region", { name: "desk", exact: true });

/** Resolves with its window's top left corner. */
async function launch(program, ...argv) {
  await act("desk", { action: "launch", argv: [program, ...argv] });
  const find = async () =>
    (await act("desk", { action: "windows" })).windows.find(
      (it) => it.active && it.program.toLowerCase().includes(program),
    );
  return (await eventually(`${program} is up`, find)).region.slice(0, 2);
}

async function download(page, name) {
  const downloading = page.waitForEvent("download");
  await page.button(`Download ${name}`).click();
  const content = await readFile(await (await downloading).path(), "utf8");
  await page.button("Done").click();
  return content;
}

export const desktopChecks = {
  async "a desktop takes clicks, keys and a paste, and Control+c crosses when it has copied"(page) {
    const pane = await show(page, "desk");
    const [left, top] = await launch("mousepad");
    await page.mouse.click(...(await placeOf(pane, [left + 200, top + 200])));
    await page.evaluate("navigator.clipboard.writeText('Pasted, ')");
    await page.keyboard.press("Control+v");
    // An X program fetches a paste when it gets round to it.
    await eventually("it has been pasted", async () => (await act("desk", { action: "windows" })).text.includes("*"));
    await page.keyboard.type("grüße 日");
    await eventually("it has crossed", async () => {
      await act("desk", { action: "clipboard_write", text: "old" });
      await page.keyboard.press("Control+a");
      await page.keyboard.press("Control+c");
      await act("desk", { action: "wait", duration: 1.5 });
      return (await page.evaluate("navigator.clipboard.readText()")) === "Pasted, grüße 日";
    });
  },

  async "a dropped file is on the desktop's clipboard, and comes out only as a download"(page) {
    await writeFile("page.html", "<script>alert(1)</script>");
    await drop(page, await placeOf(paneOf(page), [640, 400]), [resolve("page.html")]);
    await page.getByText("Saved /home/rig/Drops/page.html.").waitFor();
    await page.button("Copy the rig's clipboard").click();
    assert.equal(await download(page, "page.html"), "<script>alert(1)</script>");
  },

  async "a file is pasted in the file manager, and dragged out of it"(page) {
    await sh("desk", "mkdir out");
    const [left, top] = await launch("thunar", "/home/rig/out");
    await page.mouse.click(...(await placeOf(paneOf(page), [left + 450, top + 300])));
    await act("desk", { action: "key", text: "ctrl+v" });
    await eventually("it has been pasted", () => sh("desk", "ls out"));
    const [start, dialog] = [await placeOf(paneOf(page), [left + 236, top + 105]), page.getByRole("dialog")];
    await eventually("the drag is noticed", async () => {
      await act("desk", { action: "wait", duration: 0.5 });
      await page.mouse.move(...start);
      await page.mouse.down();
      for (const step of [20, 40, 60])
        await page.mouse.move(start[0] + step, start[1] + step).then(() => act("desk", { action: "screenshot" }));
      await page.mouse.move(100, 600);
      const isNoticed = await dialog.waitFor({ timeout: 10_000 }).then(
        () => true,
        () => false,
      );
      await page.mouse.up();
      return isNoticed;
    });
    await dialog.getByText("/home/rig/out/page.html").waitFor();
    assert.equal(await download(page, "page.html"), "<script>alert(1)</script>");
  },

  async "a desktop is heard, beside the conversation's other rigs"(page) {
    await rigctl("exec", "desk", "-d", "--", "sh", "-c", 'python3 -c "$0" | pacat --channels=1', TONE);
    await hearTone(page, 441);
    await page.button("Side by side").click();
    await page.locator(".pane").nth(2).waitFor();
    await page.button("Side by side").click();
    await Promise.all(["desk", "web"].map((rig) => rigctl("close", rig)));
  },
};
