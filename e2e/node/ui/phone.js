// The simulator is a stand-in, which writes what it is asked to `calls`.

import { readFile } from "node:fs/promises";
import { eventually, placeOf, rigctl, show } from "./harness.js";

const wasCalled = (pattern) => eventually(pattern, async () => pattern.test(await readFile("calls", "utf8")));

export const phoneChecks = {
  async "WebDriverAgent is installed from the settings"(page) {
    await page.getByRole("link", { name: "Settings" }).click();
    await page.button("Build webdriveragent").click();
    await page.getByRole("listitem").filter({ hasText: "WebDriverAgent, for iOS ready" }).waitFor();
  },

  async "a phone is letterboxed, says that it is not isolated, and takes taps in points"(page) {
    await rigctl("open", "ios", "--name", "phone");
    const pane = await show(page, "phone");
    await pane.getByText("Not isolated").waitFor();
    await page.getByRole("button", { name: "Egress" }).waitFor({ state: "detached" });
    await page.mouse.click(...(await placeOf(pane, [100.5, 200.5], [393, 852])));
    await wasCalled(/"x": ?(99|10[01])\b.*"y": ?(199|20[01])\b/);
    await page.keyboard.type("q");
    await wasCalled(/keys.*q/);
    await rigctl("close", "phone");
  },
};
