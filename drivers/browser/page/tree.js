// The files of this folder share one scope, inside each document that is acted on. This one finds elements.

/** @typedef {{ref?: number, selector?: string, wasClicked?: boolean}} Target */
/** @typedef {{done: unknown} | {wait: string} | {fail: string} | {absent: number[]}} Answer */

/** Thrown to give the host another answer than `done`. */
class Interruption {
  /** @param {Answer} answer */
  constructor(answer) {
    this.answer = answer;
  }
}

/** @param {string} reason */
const notYet = (reason) => new Interruption({ wait: reason });
/** @param {string} reason */
const impossible = (reason) => new Interruption({ fail: reason });

/** @type {Map<number, WeakRef<Element>>} */
const elementsByRef = new Map();
/** @type {WeakMap<Element, number>} */
const refsByElement = new WeakMap();
let lastRef = 0;

/** @param {Element} element */
function refOf(element) {
  let ref = refsByElement.get(element);
  if (ref === undefined) {
    ref = ++lastRef;
    refsByElement.set(element, ref);
    elementsByRef.set(ref, new WeakRef(element));
  }
  return ref;
}

/** The children that are drawn: those of a shadow root, or those given to a slot. @param {Element} element */
function drawnChildren(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return assigned.length ? assigned : (element.shadowRoot ?? element).childNodes;
}

/** The element and all that it is drawn in. @param {Element | null} element */
function lineage(element) {
  const all = [];
  for (; element; element = element.assignedSlot ?? element.parentElement ?? hostOf(element)) all.push(element);
  return all;
}

/** @param {Element} element */
const hostOf = (element) => (element.parentNode instanceof ShadowRoot ? element.parentNode.host : null);

/** @param {Document | ShadowRoot} root @returns {Generator<Document | ShadowRoot>} */
function* rootsUnder(root) {
  yield root;
  for (const element of root.querySelectorAll("*")) if (element.shadowRoot) yield* rootsUnder(element.shadowRoot);
}

/** @param {Element} element */
function isVisible(element) {
  const { width, height } = element.getBoundingClientRect();
  return width > 0 && height > 0 && element.checkVisibility({ visibilityProperty: true });
}

/** Tells the host where else to look. */
function absence() {
  const frames = [...rootsUnder(document)].flatMap((root) => [...root.querySelectorAll("iframe,frame")]);
  return new Interruption({ absent: frames.filter(isVisible).map(refOf) });
}

/** Of several matches, the first that is visible. @param {Target} target @returns {Element} */
function elementOf({ ref, selector }) {
  if (selector === undefined) {
    const element = elementsByRef.get(ref ?? 0)?.deref();
    if (element?.isConnected) return element;
    throw impossible("this ref is not on the page; extract a11y again");
  }
  try {
    document.documentElement.matches(selector);
  } catch (error) {
    if (error instanceof DOMException) throw impossible("it is not a valid selector in CSS; to aim by text, use a ref");
  }
  let hidden;
  for (const root of rootsUnder(document)) {
    for (const element of root.querySelectorAll(selector)) {
      if (isVisible(element)) return element;
      hidden ??= element;
    }
  }
  if (hidden) return hidden;
  throw absence();
}

/** @param {number} x @param {number} y */
function elementAt(x, y) {
  let element = document.elementFromPoint(x, y);
  for (let inner; (inner = element?.shadowRoot?.elementFromPoint(x, y)) && inner !== element;) element = inner;
  return element;
}

/** A hidden document draws nothing. @returns {Promise<unknown>} */
const nextFrame = () =>
  new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, document.hidden ? 20 : 2000);
  });
