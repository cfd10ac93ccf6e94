import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { attempt, auditOf, drop, eventually, logIn, record, rigctl, sh, show } from "./harness.js";

const onScreen = (page, text) => page.locator(".xterm-rows").getByText(text).first().waitFor();

async function run(page, command) {
  await page.locator(".xterm").click();
  await page.keyboard.type(`${command}\n`);
}

export const terminalChecks = {
  async "a rig is opened from the form, and its terminal takes any text"(page) {
    await page.button("Open").click();
    await page.getByLabel("Name").fill("Not a name");
    await page.getByLabel("Conversation", { exact: true }).fill("shop");
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").getByRole("alert").getByText("metadata.name").waitFor();
    await page.getByLabel("Name").fill("dev");
    await page.keyboard.press("Enter");
    await onScreen(page, "rig@dev");
    await run(page, "echo é日本-$((6 * 7)) | tee typed; stty size >size");
    await onScreen(page, "-42");
    assert.equal(await sh("dev", "cat typed"), "é日本-42");
    assert.equal(Number((await sh("dev", "cat size")).split(" ")[0]), await page.locator(".xterm-rows > div").count());
    const typed = (await auditOf("dev")).filter((row) => row.action === "type");
    assert(typed.length > 10 && typed.every((row) => Object.keys(row.detail.text).join() === "length"));
    await page.keyboard.press("F6");
    assert.equal(await page.evaluate("document.activeElement.tagName"), "HEADER");
  },

  async "a link logs in once"(page) {
    const stranger = await page.context().browser().newPage();
    await stranger.goto(page.link);
    await stranger.getByText("That link has been used").waitFor();
    await stranger.close();
  },

  async "dropped files land beside the worktree, overwrite nothing, and are typed at the prompt"(page) {
    const file = resolve("it's <b>.txt");
    await writeFile(file, "dropped");
    await page.locator(".xterm").click();
    await page.keyboard.type("cat ");
    for (const name of ["it's <b>.txt", "2-it's <b>.txt"]) {
      await drop(page, [700, 400], [file]);
      await page.getByText(`Saved /home/rig/drops/${name}.`).waitFor();
    }
    await page.keyboard.press("Enter");
    await onScreen(page, "droppeddropped");
  },

  async "a refused host is allowed by its button, and the limits are lifted and put back"(page) {
    await page.getByRole("button", { name: "Egress" }).click();
    await run(page, "curl -s http://api.outside.invalid:81");
    await page.button("Allow api.outside.invalid").click();
    const rules = async () => (await record("rig", "dev")).status.egress.rules.map((it) => it.allow).join("\n");
    await eventually("the rule is in force", async () => /^api.outside.invalid.*81/m.test(await rules()));
    await page.button("Lift the limits…").click();
    await page.button("Lift them").click();
    await eventually("every name is allowed", async () => /^\*[: ]/m.test(await rules()));
    await page.button("Remove *").click();
    await eventually("the limits are back", async () => !/^\*[: ]/m.test(await rules()));
    assert.match(await rules(), /api.outside.invalid/);
  },

  async "a port gets a link and a domain, and the page there can read and do nothing"(page) {
    await rigctl("cp", `${import.meta.dirname}/site.html`, "dev:index.html");
    await rigctl("exec", "dev", "-d", "--", "python3", "-m", "http.server", "4000");
    await page.button("Ports").click();
    const opening = page.context().waitForEvent("page");
    await page.getByRole("link", { name: "http://localhost:" }).click();
    const guest = await opening;
    await guest.getByText("Drop files here").waitFor();
    const reach = await guest.evaluate(async (origin) => {
      const socket = new WebSocket(`${origin.replace("http", "ws")}/ui/streams`, "rigs");
      return {
        socket: await new Promise((end) => (socket.onopen = socket.onerror = (event) => end(event.type))),
        fetch: await fetch(`${origin}/v1/whoami`, { credentials: "include" }).then(
          (it) => it.status,
          () => "blocked",
        ),
        held: [document.cookie, localStorage.length, opener, document.referrer],
      };
    }, page.origin);
    assert.deepEqual(reach, { socket: "error", fetch: "blocked", held: ["", 0, null, ""] });
    assert.deepEqual(await page.context().cookies(), []);
    await guest.close();
    await page.getByLabel("Domain", { exact: true }).fill("shop.localhost");
    await page.getByLabel("The domain's port").fill("4000");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "https://shop.localhost:" }).waitFor();
  },

  async "a port is shared on the LAN, and taken back"(page) {
    const [share, shown] = [page.button("Share port 4000 on the LAN"), page.getByText("On the LAN at port")];
    await share.click();
    await page.button("Share it").click();
    const url = `http://127.0.0.1:${(await shown.textContent()).split(" ").pop()}`;
    assert.match(await (await fetch(url)).text(), /Drop files here/);
    await share.click();
    await shown.waitFor({ state: "detached" });
    await assert.rejects(fetch(url));
  },

  async "an agent's request is approved, and its words stay text"(page) {
    process.env.BOT = await rigctl("token", "create", "bot", "--role", "agent", "--conversation", "shop");
    const asking = attempt(["allow", "dev", "asked.invalid"], { RIG_TOKEN: process.env.BOT });
    await page.getByRole("group", { name: "Request from bot" }).getByText("asked.invalid").waitFor();
    await page.button("Approve").click();
    await asking;
    await eventually("it is allowed", async () => JSON.stringify(await record("rig", "dev")).includes("asked.invalid"));
    await attempt(["exec", "dev", "--", "echo", "<img src=x>"], { RIG_TOKEN: process.env.BOT });
    await page.button("Audit").click();
    await page.getByRole("list", { name: "Audit log" }).getByText("echo '<img src=x>'").waitFor();
  },

  async "another person only watches while one has control, and is logged out when revoked"(page) {
    const ann = await logIn(page.context().browser(), {
      RIG_TOKEN: await rigctl("token", "create", "ann", "--role", "member"),
    });
    await show(ann, "dev");
    await ann.button("Take control").click();
    await page.getByText("View only: ann has control").waitFor();
    await run(page, "x");
    await page.getByText("ann holds control").waitFor();
    await ann.button("Release control").click();
    await page.getByText("You can drive").waitFor();
    await rigctl("token", "revoke", "ann");
    await ann.reload();
    await ann.getByText("You are not logged in").waitFor();
    await ann.close();
  },
};
