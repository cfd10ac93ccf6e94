// Runs first in each of WebKit's frames, and passes on what its WebDriver does not tell: the console.
(() => {
  const handler = Reflect.get(window, "webkit").messageHandlers.console;
  /** @param {unknown} value */
  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
    } catch {
      return "[object]";
    }
  };
  /** @param {string} level @param {unknown[]} values */
  const pass = (level, values) => handler.postMessage(`${level} ${values.map(show).join(" ").slice(0, 2000)}`);
  for (const level of /** @type {const} */ (["debug", "log", "info", "warn", "error"])) {
    const original = console[level];
    console[level] = (...values) => {
      pass(level, values);
      original(...values);
    };
  }
  addEventListener("error", (event) => pass("error", [event.error ?? event.message]));
  addEventListener("unhandledrejection", (event) => pass("error", [event.reason]));
})();
