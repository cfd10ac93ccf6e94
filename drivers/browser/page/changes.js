// What an action has changed, so that a model need not ask.

/** A larger page is not read again after each action. */
const COMPARED_ELEMENTS = 2000;
const SHOWN_CHARACTERS = 2000;

/** The page as the model last saw it, and as it was before the present action. @type {string[] | undefined} */
let latest;
/** @type {string[] | undefined} */
let baseline;
let presentAction = "";
/** @type {Event | undefined} */
let lastDeparture;

for (const type of ["click", "submit"]) addEventListener(type, (event) => (lastDeparture = event), true);

/** Whether the browser is about to load, open or download something, which it may not have announced yet. */
function isLeaving() {
  const event = lastDeparture;
  lastDeparture = undefined;
  if (!event || event.defaultPrevented || !(event.target instanceof Element)) return false;
  const source = event.target.closest("a[href],form");
  const isElsewhere = /^_(parent|top|blank)$/.test(source?.getAttribute("target") ?? "");
  if (window !== window.top && !isElsewhere) return false;
  if (!(source instanceof HTMLAnchorElement))
    return event.type === "submit" && source?.getAttribute("method") !== "dialog";
  const isWithin = source.href.includes("#") && source.href.split("#")[0] === location.href.split("#")[0];
  return event.type === "click" && (source.hasAttribute("download") || (/^https?:/.test(source.href) && !isWithin));
}

/** The lines that `others` has fewer of. @param {string[]} lines @param {string[]} others */
function surplus(lines, others) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const line of others) counts.set(line, (counts.get(line) ?? 0) + 1);
  return lines.filter((line) => {
    const left = counts.get(line) ?? 0;
    counts.set(line, left - 1);
    return left <= 0;
  });
}

/** It may be asked several times for one action. @param {{action: string, prefix: string}} _ */
async function observe({ action, prefix }) {
  await nextFrame();
  if (action !== presentAction) [presentAction, baseline] = [action, latest];
  const isLarge = document.getElementsByTagName("*").length > COMPARED_ELEMENTS;
  const kind = !baseline ? "new" : isLarge ? "large" : "changed";
  const budget = isLarge ? SHOWN_CHARACTERS : Infinity;
  let lines = kind === "large" ? [] : (latest = outlineOf(document.documentElement, { prefix, budget }));
  if (baseline && kind === "changed") {
    const added = surplus(lines, baseline);
    // A control that has only changed its state is not shown twice.
    const refs = (/** @type {string} */ line) => line.match(/\]\(e[\d.]+/g)?.join();
    const kept = new Set(added.map(refs).filter(Boolean));
    const removed = surplus(baseline, lines).filter((line) => !kept.has(refs(line)));
    const signed = (/** @type {string} */ sign, /** @type {string[]} */ some) =>
      some.filter((line) => line[0] !== FRAME_MARK).map((line) => sign + line);
    lines = [...signed("+ ", added), ...(removed.length > 5 ? [`− ${removed.length} lines`] : signed("− ", removed))];
  }
  const text = lines.filter((line) => line[0] !== FRAME_MARK).join("\n");
  const isCut = text.length > SHOWN_CHARACTERS || (isLarge && kind === "new");
  const shown = text.length > SHOWN_CHARACTERS ? text.slice(0, text.lastIndexOf("\n", SHOWN_CHARACTERS) + 1) : text;
  return { url: location.href, title: document.title, kind, shown, isCut, isLeaving: isLeaving() };
}
