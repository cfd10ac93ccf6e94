import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { act, attempt, auditOf, colourAt, drop, eventually, logIn, placeOf, show } from "./harness.js";

const asAgent = async (action) =>
  JSON.parse((await attempt(["act", "web", JSON.stringify(action)], { RIG_TOKEN: process.env.BOT })).stdout);
const evaluate = async (expression) => (await act("web", { action: "evaluate", expression })).value;
const untilTrue = (expression) => eventually(expression, () => evaluate(expression));
const paneOf = (page) => page.getByRole("region", { name: "web", exact: true });
const click = async (page, pixel) => page.mouse.click(...(await placeOf(paneOf(page), pixel)));
const untilMostly = (page, channel) =>
  eventually("the colour shows", async () =>
    (await colourAt(paneOf(page), [0.8, 0.8])).slice(0, 3).every((it, index) => it > 128 === (index === channel)),
  );

export const browserChecks = {
  async "an agent is watched as it browses"(page) {
    await show(page, "web");
    assert((await asAgent({ action: "navigate", url: "http://localhost:4000/" })).ok);
    await untilMostly(page, 1);
    await eventually(
      "the address shows",
      async () => (await page.getByLabel("Address").inputValue()) === "http://localhost:4000/",
    );
    assert((await asAgent({ action: "click", selector: "#paint" })).ok);
    await untilMostly(page, 2);
  },

  async "a person types in any script, scrolls and answers a dialog"(page) {
    await page.getByLabel("Address").fill("localhost:4000/?typed");
    await page.keyboard.press("Enter");
    await untilMostly(page, 1);
    await click(page, [100, 30]);
    await page.keyboard.type("Hi é!");
    await page.keyboard.press("Backspace");
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Input.imeSetComposition", { text: "にほん", selectionStart: 3, selectionEnd: 3 });
    await devtools.send("Input.insertText", { text: "日本" });
    await untilTrue("field.value === 'Hi é日本'");
    await click(page, [100, 170]);
    await page.getByText("<b>Your name?</b>").waitFor();
    await page.getByLabel("Answer").fill("Ann");
    await page.button("OK").click();
    await page.getByLabel("Answer").waitFor({ state: "detached" });
    await untilTrue("window.answer === 'Ann'");
    await click(page, [800, 400]);
    await page.mouse.wheel(0, 300);
    await untilTrue("scrollY === 300");
    await evaluate("scrollTo(0, 0)");
  },

  async "a copy leaves only with consent, and a paste goes in"(page) {
    const own = () => page.evaluate("navigator.clipboard.readText()");
    await page.evaluate("navigator.clipboard.writeText('mine')");
    await click(page, [100, 30]);
    await page.keyboard.press("Control+a");
    await page.keyboard.press("Control+c");
    await page.getByRole("dialog", { name: "Copy out of the rig?" }).getByText("Cancel").click();
    assert.equal(await own(), "mine");
    assert(!(await auditOf("web")).some((row) => row.action === "clipboard_read"));
    await page.button("Copy the rig's clipboard").click();
    await page.button("For ten minutes").click();
    await eventually("it has crossed", async () => (await own()) === "Hi é日本");

    await page.evaluate("navigator.clipboard.writeText('pasted 🙂')");
    await page.getByLabel("Keys for web").press("Control+v");
    await page.keyboard.type("!");
    await untilTrue("field.value === 'pasted 🙂!'");
    await page.evaluate(async () => {
      const canvas = new OffscreenCanvas(7, 5);
      canvas.getContext("2d");
      await navigator.clipboard.write([new ClipboardItem({ "image/png": await canvas.convertToBlob() })]);
    });
    await page.keyboard.press("Control+v");
    await untilTrue("window.pasted === 'image/png'");
    await page.evaluate("navigator.clipboard.writeText('mine')");
    await page.button("Copy the rig's clipboard").click();
    const width =
      "navigator.clipboard.read().then(([it]) => it.getType('image/png')).then(createImageBitmap).then((it) => it.width, () => 0)";
    await eventually("the image has crossed", async () => (await page.evaluate(width)) === 7);
    assert.doesNotMatch(
      JSON.stringify((await auditOf("web")).filter((row) => row.action !== "evaluate")),
      /pasted|日本/,
    );
  },

  async "on a Mac, Command copies and pastes, and Control+c stays in the guest"(page) {
    const mac = await logIn(page.context().browser());
    await mac.addInitScript("Object.defineProperty(navigator, 'platform', { value: 'MacIntel' })");
    await mac.reload();
    await show(mac, "web");
    await evaluate("field.value = 'from the guest'");
    await mac.evaluate("navigator.clipboard.writeText('mine')");
    await click(mac, [100, 30]);
    for (const chord of ["Meta+a", "Control+c", "Meta+c"]) await mac.keyboard.press(chord);
    await mac.button("For ten minutes").click();
    await eventually("it has crossed", async () => (await mac.evaluate("navigator.clipboard.readText()")) !== "mine");
    assert.equal(await mac.evaluate("navigator.clipboard.readText()"), "from the guest");
    assert.equal(await mac.getByRole("dialog").count(), 0, "only Command asked");
    await mac.evaluate("navigator.clipboard.writeText('from the Mac')");
    await mac.getByLabel("Keys for web").focus();
    // Chromium on Linux has to be told that this chord pastes.
    const paste = { type: "rawKeyDown", key: "v", code: "KeyV", modifiers: 4, commands: ["paste"] };
    await (await mac.context().newCDPSession(mac)).send("Input.dispatchKeyEvent", paste);
    await untilTrue("field.value === 'from the Mac'");
    await mac.close();
  },

  async "files dropped on an upload zone reach the page"(page) {
    const files = ["a.txt", "é b.txt"].map((name) => resolve(name));
    await Promise.all(files.map((file, index) => writeFile(file, `file ${index}`)));
    await drop(page, await placeOf(paneOf(page), [100, 240]), files);
    await page.getByText("The page got the drop").waitFor();
    assert.deepEqual(await untilTrue("window.dropped"), ["a.txt=file 0", "é b.txt=file 1"]);
  },

  async "a tone in the guest is in the decoded stream"(page) {
    await evaluate(
      "sound = new AudioContext; it = new OscillatorNode(sound, {frequency: 880}); it.connect(sound.destination); it.start()",
    );
    await hearTone(page, 880);
    await evaluate("sound.close()");
  },

  async "a stalled viewer is sent two pictures and no more, while actions go on"(page) {
    await page.evaluate(async () => {
      const socket = (await import("/ui/core/api.js")).openSocket("/v1/workspaces/default/rigs/web/view");
      socket.onmessage = ({ data }) => (socket.pictures = (socket.pictures ?? 0) + (typeof data !== "string"));
      window.stalled = socket;
    });
    const pictures = () => page.evaluate("stalled.pictures");
    const repaint = async (channel) => {
      await evaluate(`document.body.style.background = "${["red", "lime", "blue"][channel]}"`);
      await untilMostly(page, channel);
    };
    await eventually("it has its first", pictures);
    for (const channel of [0, 1, 2]) await repaint(channel);
    assert.equal(await pictures(), 2);
    await page.evaluate("stalled.send('ack')");
    await eventually("it goes on", async () => (await pictures()) === 3);
    await page.evaluate("stalled.close()");
    await repaint(1);
  },

  async "under a takeover the agent's click is refused and its screenshot is not"(page) {
    await page.button("Take control").click();
    await page.getByText("You have control").waitFor();
    assert.equal((await asAgent({ action: "click", selector: "#paint" })).error.code, "controlHeld");
    assert((await asAgent({ action: "screenshot" })).ok);
    await untilTrue(
      `innerWidth === ${await paneOf(page)
        .locator("canvas")
        .evaluate((it) => it.clientWidth)}`,
    );
    await page.button("Release control").click();
    await untilTrue("innerWidth === 1280");
    assert((await asAgent({ action: "click", selector: "#paint" })).ok);
  },
};

/** Listens to what the page gives its speakers. */
export async function hearTone(page, hertz) {
  await page.evaluate(() => {
    const { connect } = AudioNode.prototype;
    AudioBufferSourceNode.prototype.connect = function (destination) {
      if (window.ear?.context !== this.context) window.ear = new AnalyserNode(this.context, { fftSize: 4096 });
      connect.call(this, window.ear);
      return connect.call(this, destination);
    };
  });
  await page.button("Sound").click();
  const loudest = () => {
    const levels = new Float32Array(2048);
    window.ear?.getFloatFrequencyData(levels);
    return (levels.indexOf(Math.max(...levels)) * 44_100) / 4096;
  };
  await eventually("the tone is heard", async () => Math.abs((await page.evaluate(loudest)) - hertz) < 15);
  await page.button("Sound").click();
}
