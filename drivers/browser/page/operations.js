// All that the host can ask of a document.

/** @param {Target} scope */
const rootOf = (scope) => (scope.ref || scope.selector ? elementOf(scope) : document.documentElement);

/** @param {Target & {prefix: string, format: string}} request */
function extract(request) {
  const root = rootOf(request);
  let lines;
  if (request.format === "dom") {
    const shadowRoots = [...rootsUnder(document)].filter((it) => it instanceof ShadowRoot);
    const shell = /** @type {Element} */ (root.cloneNode(false)).outerHTML;
    const end = shell.endsWith(`</${root.localName}>`) ? shell.lastIndexOf("</") : shell.length;
    lines = [(shell.slice(0, end) + root.getHTML({ shadowRoots }) + shell.slice(end)).replaceAll(FRAME_MARK, "")];
  } else {
    lines = outlineOf(root, { prefix: request.prefix, plain: request.format === "text" });
    if (request.format === "a11y" && root === document.documentElement) latest = lines;
  }
  return { url: location.href, title: document.title, text: lines.join("\n") };
}

/** @param {Target & {text?: string}} wanted */
function spot(wanted) {
  const words = () => tidy(outlineOf(document.documentElement, { plain: true }).join(" "));
  if (wanted.text === undefined ? !isVisible(elementOf(wanted)) : !words().includes(tidy(wanted.text))) throw absence();
}

/** Engines animate the wheel. @param {Point} point */
async function restAfterScroll({ x, y }) {
  const offsets = () =>
    lineage(elementAt(x, y)).reduce((sum, it) => sum + it.scrollLeft + it.scrollTop, scrollX + scrollY);
  for (let frames = 0, still = 0, last = offsets(); frames < 60 && still < 3; frames++) {
    await nextFrame();
    [still, last] = [offsets() === last ? still + 1 : 0, offsets()];
  }
  return { x: Math.round(scrollX), y: Math.round(scrollY), height: document.documentElement.scrollHeight };
}

/** @type {Record<string, (request: any) => unknown>} */
const OPERATIONS = {
  checkedState,
  choose,
  dragAndDrop,
  ensureDoubleClick,
  expectDoubleClick,
  extract,
  fileInput,
  fileInputAt,
  fill,
  focusOn,
  lift,
  locate,
  observe,
  readClipboardImage,
  restAfterScroll,
  shrink,
  spot,
  writeClipboardImage,
  readClipboard: () => navigator.clipboard.readText(),
  writeClipboard: ({ text }) => navigator.clipboard.writeText(text),
  whereabouts: () => ({
    url: location.href,
    title: document.title,
    isSecureContext,
    height: document.documentElement?.scrollHeight ?? 0,
  }),
};

/** `floor` is where a new document's refs start, so that those of the last one do not fit it. @param {string} name @param {object} request @param {number} floor */
async function perform(name, request, floor) {
  lastRef ||= floor;
  let answer;
  try {
    answer = { done: (await OPERATIONS[name](request)) ?? null };
  } catch (thrown) {
    answer = thrown instanceof Interruption ? thrown.answer : { fail: String(thrown) };
  }
  return JSON.stringify([answer, lastRef], (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
}

Object.defineProperty(globalThis, "__rigs", { value: { perform, elementOf }, configurable: true });
