// Times the page in Chromium. bench-ui gives it a daemon, and names what to time: surfaces, engines or `list`.

import { writeFile } from "node:fs/promises";
import { act, launch, logIn, placeOf, record, rigctl, show } from "./harness.js";

const KEYS = 30;
const WATCHING = 10_000;
const COUNTER = `document.body.innerHTML = "<h1>0</h1>"; onkeydown = () => document.body.firstChild.textContent++; 0`;
const SCROLLING = `document.body.innerHTML = "<p>The quick brown fox jumps over the lazy dog. ".repeat(5000);
  (function step() { scrollBy(0, 7); window.frame = requestAnimationFrame(step) })()`;
const LINES = "while :; do echo $RANDOM the quick brown fox jumps over the lazy dog; sleep 0.01; done";

const quantile = (samples, share) => samples.toSorted((one, other) => one - other)[Math.floor(share * samples.length)];
const spread = (samples) => `${quantile(samples, 0.5).toFixed(0)} ms (p95 ${quantile(samples, 0.95).toFixed(0)})`;
const report = (work, figure) => console.log(`${work.padEnd(64)}${figure}`);

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Notes when a key goes down, and when a picture or a terminal's row is drawn. */
function instrument() {
  const { drawImage } = CanvasRenderingContext2D.prototype;
  const drawn = () => window.draws.push(performance.now());
  window.draws = [];
  addEventListener("keydown", () => ([window.pressed, window.draws] = [performance.now(), []]), true);
  CanvasRenderingContext2D.prototype.drawImage = function (...given) {
    drawImage.apply(this, given);
    drawn();
  };
  const isOfRows = ({ target }) => target.parentElement?.matches(".xterm-rows");
  new MutationObserver((changes) => changes.some(isOfRows) && drawn()).observe(document, {
    childList: true,
    subtree: true,
  });
}

const untilStill = (page, time) =>
  page.waitForFunction((it) => performance.now() - (draws.at(-1) ?? 0) > it, time, { polling: 50 });

async function keyToFrame(page, name) {
  const samples = [];
  await untilStill(page, 2000);
  for (let key = 0; key < KEYS + 3; key++) {
    await untilStill(page, 250 + Math.random() * 200);
    await page.keyboard.press("x");
    samples.push(
      await (await page.waitForFunction("draws.length && draws[0] - pressed", null, { polling: 50 })).jsonValue(),
    );
  }
  report(`${name}: key press to changed frame`, spread(samples.slice(3)));
}

async function frameRate(page, name) {
  await page.waitForTimeout(3000);
  await page.evaluate("draws = []");
  await page.waitForTimeout(WATCHING);
  report(
    `${name}: frames a second, while all of it changes`,
    (((await page.evaluate("draws.length")) * 1000) / WATCHING).toFixed(1),
  );
}

async function withStalledViewer(page, name) {
  const action = () =>
    timed(() => act(name, { action: "evaluate", expression: "document.body.firstChild.textContent++" }));
  const sample = async (samples = []) =>
    samples.length < KEYS ? sample([...samples, await action()]) : spread(samples);
  await page.goto(`${page.origin}/settings/server/rigs`);
  await sample();
  report(`${name}: an action that redraws, with no viewer`, await sample());
  await page.evaluate(
    `import("/ui/core/api.js").then((it) => it.openSocket("/v1/workspaces/default/rigs/${name}/view"))`,
  );
  await sample();
  report(`${name}: the same with a stalled viewer`, await sample());
}

async function browser(page, engine) {
  await rigctl("open", "browser", "--engine", engine, "--name", engine);
  await act(engine, { action: "evaluate", expression: COUNTER });
  await page.mouse.click(...(await placeOf(await show(page, engine), [600, 600])));
  await keyToFrame(page, engine);
  if (engine === "chromium") await withStalledViewer(page, engine).then(() => page.reload());
  await show(page, engine);
  await act(engine, { action: "evaluate", expression: SCROLLING });
  await frameRate(page, engine);
}

async function list(page) {
  await page.evaluate("localStorage.setItem('rigs.v1.showsClosed', true)");
  let made = 0;
  for (const count of [1000, 10_000]) {
    const rig = (number) => ({
      apiVersion: "rigs.dev/v1alpha1",
      kind: "Rig",
      metadata: { name: `r${number}` },
      spec: { surface: "terminal", state: "closed", conversation: `c${number % 50}` },
    });
    await writeFile("rigs.json", JSON.stringify(Array.from({ length: count - made }, () => rig(made++))));
    await page.goto("about:blank");
    await rigctl("apply", "-f", "rigs.json", "--wait");
    const untilRows = (rows) =>
      page.waitForFunction(
        (it) => document.querySelector(".row") && document.querySelector("nav input").placeholder.includes(` ${it} `),
        rows,
      );
    const untilFiltered = () => page.waitForFunction(() => document.querySelector(".rows h3").textContent === "c7");
    const [loads, changes, filters] = [[], [], []];
    for (let run = 0; run < 10; run++) {
      loads.push(
        await timed(() =>
          page.goto(`${page.origin}/workspaces/default/rigs/r0`, { waitUntil: "commit" }).then(() => untilRows(count)),
        ),
      );
      const { metadata, ...doomed } = await record("rig", "r1");
      await rigctl("delete", "rig", "r1");
      await untilRows(count - 1);
      const again = { ...doomed, status: undefined, metadata: { name: metadata.name } };
      const create = (it) => import("/ui/core/records.js").then(({ create }) => create("rigs", "default", it));
      changes.push(await timed(() => page.evaluate(create, again).then(() => untilRows(count))));
      filters.push(await timed(() => page.getByLabel("Filter the rigs").fill("c7").then(untilFiltered)));
    }
    report(`${count} rigs: load the page`, spread(loads));
    report(`${count} rigs: create one, until it is listed`, spread(changes));
    report(`${count} rigs: filter`, spread(filters));
  }
}

const BENCHES = {
  list,
  chromium: browser,
  firefox: browser,
  webkit: browser,
  async terminal(page, name) {
    await rigctl("open", name, "--name", name);
    await (await show(page, name)).locator(".xterm").click();
    await keyToFrame(page, name);
    await page.keyboard.type(`\n${LINES}\n`);
    await frameRate(page, name);
  },
  async computer(page, name) {
    await rigctl("open", name, "--name", name);
    await act(name, { action: "launch", argv: ["xfce4-terminal", "--maximize"] });
    await page.mouse.click(...(await placeOf(await show(page, name), [600, 600])));
    await keyToFrame(page, name);
    await act(name, { action: "type", text: `\n${LINES}\n` });
    await frameRate(page, name);
  },
  async android(page, name) {
    await rigctl("open", name, "--name", name);
    await (await show(page, name)).getByLabel("Keys for").focus();
    await keyToFrame(page, `${name} (a stand-in)`);
    const changing = act(name, {
      action: "shell",
      argv: ["sh", "-c", "for _ in $(seq 200); do input tap; sleep 0.07; done"],
      timeout: 60,
    });
    await frameRate(page, `${name} (a stand-in)`).then(() => changing);
  },
};

const chromium = await launch();
// Waiting for an expression takes eval, which the page forbids.
const page = await logIn(chromium, {}, { bypassCSP: true });
await page.addInitScript(instrument);
for (const name of process.argv.slice(2)) {
  await page.reload();
  await BENCHES[name](page, name);
  if (name !== "list") await rigctl("delete", "rig", name);
}
await chromium.close();
