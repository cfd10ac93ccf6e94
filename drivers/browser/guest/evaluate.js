// Runs a caller's expression in the page's own world, and gives its value or its error as JSON.
/** @param {() => unknown} compute */
async function evaluate(compute) {
  /** @param {string} _ @param {unknown} value */
  const plain = (_, value) => {
    if (value instanceof Map || value instanceof Set || value instanceof NodeList) return [...value];
    if (value instanceof Element) return value.outerHTML.toWellFormed();
    const isText = value instanceof Error || ["bigint", "function", "string", "symbol"].includes(typeof value);
    return isText ? String(value).toWellFormed() : value;
  };
  try {
    const value = await compute();
    return JSON.stringify({ done: (typeof value === "function" ? await value() : value) ?? null }, plain);
  } catch (thrown) {
    return JSON.stringify({ fail: String(thrown) }, plain);
  }
}
