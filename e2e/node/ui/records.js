import assert from "node:assert/strict";
import { eventually, record, rigctl, sh, show } from "./harness.js";

async function choose(page, item) {
  await page.button("More").click();
  await page.button(item).click();
}

export const recordChecks = {
  async "the editor names each fault with its line, shows a diff, and applies it"(page) {
    await rigctl("patch", "rig", "dev", "-p", '{"spec": {"env": {"OLD": "1"}}}');
    await show(page, "dev");
    await choose(page, "Edit YAML");
    const [yaml, text] = [
      page.getByLabel("YAML", { exact: true }),
      await page.getByLabel("YAML", { exact: true }).inputValue(),
    ];
    await yaml.fill(`${text}  tll: 1h\n  engine: safari\n`);
    await page.getByText(/Line \d+: .*tll.*ttl/).waitFor();
    await page.getByText(/Line \d+: .*safari/).waitFor();
    assert(await page.button("Apply").isDisabled());
    await yaml.fill(text.replace(/OLD: .*/, "NEW: 2"));
    await page.locator(".diff .removed").getByText("OLD").waitFor();
    assert.deepEqual((await record("rig", "dev")).spec.env, { OLD: "1" });
    await page.button("Apply").click();
    await page.getByText("rig/dev configured").waitFor();
    assert.deepEqual((await record("rig", "dev")).spec.env, { NEW: "2" });
  },

  async "the page outlasts its daemon"(page) {
    await rigctl("stop", "--keep");
    await page.getByText("The daemon does not answer").waitFor();
    await rigctl("status");
    await page.getByText("The daemon does not answer").waitFor({ state: "detached" });
    await page.locator(".over").waitFor({ state: "detached" });
    await page.locator(".xterm").click();
    await page.keyboard.type("echo again-$NEW\n");
    await page.locator(".xterm-rows").getByText("again-2").waitFor();
  },

  async "a rig is parked, woken, forked, closed and opened again"(page) {
    await choose(page, "Park");
    await eventually("it is parked", async () => (await record("rig", "dev")).status.phase === "parked");
    await page.button("Wake").click();
    await page.locator(".pane .phase.ready").waitFor();
    await choose(page, "Fork");
    await page.waitForURL(/dev-/);
    const copy = page.url().split("/").pop();
    assert.equal(await sh(copy, "cat typed"), "é日本-42");
    await eventually(
      "its snapshot is gone",
      async () => !JSON.parse(await rigctl("get", "rigsnapshots", "-o", "json")).items.length,
    );
    await page.goto(`${page.origin}/workspaces/default/rigs/dev`);
    const { id } = (await record("rig", "dev")).status;
    await choose(page, "Close");
    await page.button("Close the rig").click();
    await page.getByText("This rig is closed").waitFor();
    await page.getByRole("list", { name: "Audit log" }).getByText("drop_files").first().waitFor();
    await page.button("Open again").click();
    await page.locator(".pane .phase.ready").waitFor();
    assert.notEqual((await record("rig", "dev")).status.id, id);
  },

  async "the settings show the host, and change its budget, the policy and the person's consent"(page) {
    await page.goto(`${page.origin}/settings/server/rigs`);
    await page.getByRole("listitem").filter({ hasText: "terminal ready ·" }).waitFor();
    await page.button("Close dev").waitFor();
    await page.getByLabel("Memory budget").fill("9Gi");
    await page.button("Save").click();
    await eventually("it is saved", async () => (await record("righost", "local")).spec.memoryBudget === "9Gi");
    await page.button("Add a policy").click();
    await page.button("Apply").click();
    await page.getByText('"rigs":20').waitFor();
    await page.button("Import an image…").click();
    await page.locator("#image-file").setInputFiles("a.txt");
    await page.button("Import").click();
    await page.getByRole("alert").getByText("cannot import the file").waitFor();
    await page.keyboard.press("Escape");
    await page.getByLabel("Clipboard out of a rig").selectOption("never");
    await page.reload();
    assert.equal(await page.getByLabel("Clipboard out of a rig").inputValue(), "never");
  },
};
