// The page's tests. They share one browser and one conversation's rigs, and run in order.
// e2e/tests/ui/page.rs gives them a daemon.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { browserChecks } from "./browser.js";
import { desktopChecks } from "./desktop.js";
import { attempt, launch, logIn } from "./harness.js";
import { phoneChecks } from "./phone.js";
import { recordChecks } from "./records.js";
import { terminalChecks } from "./terminal.js";

// They start while the terminal is tested.
attempt(["open", "browser", "--name", "web", "--conversation", "shop"]);
attempt(["open", "computer", "--name", "desk", "--conversation", "shop"]);
const browser = await launch();
const page = await logIn(browser);
after(() => browser.close());
afterEach(() => assert.deepEqual(page.complaints.splice(0), []));

let hasFailed = false;
const checks = { ...terminalChecks, ...phoneChecks, ...browserChecks, ...desktopChecks, ...recordChecks };
for (const [name, check] of Object.entries(checks)) {
  test(name, async () => {
    assert(!hasFailed, "it builds on a test that has failed");
    await check(page).catch(async (error) => {
      hasFailed = true;
      await page.screenshot({ path: process.env.FAILURE_PICTURE });
      throw error;
    });
  });
}
