// Getting an element ready for the mouse, and what is done to one without the mouse.

/** @typedef {{x: number, y: number}} Point */

/** @param {Element} element */
const sketch = (element) =>
  `<${element.localName}${element.id ? ` id="${element.id}"` : ""}> ${tidy(element.textContent).slice(0, 60)}`;

/** A label stands for its control. @param {Target} target */
function controlOf(target) {
  const element = elementOf(target);
  return (element instanceof HTMLLabelElement && element.control) || element;
}

/** @param {Element} element */
function usable(element) {
  if (!isVisible(element)) throw notYet("it is not visible");
  if (isDisabled(element)) throw notYet("it is disabled");
  return /** @type {HTMLElement} */ (element);
}

/** @param {Element} element @param {Point} point */
function obstacleAt(element, { x, y }) {
  const hit = elementAt(x, y);
  const isOurs = lineage(hit).some(
    (it) => it === element || (it instanceof HTMLLabelElement && it.control === element),
  );
  return isOurs ? "" : hit ? `it is covered by ${sketch(hit)}` : "it is outside the viewport";
}

/** The middle of what the viewport shows of its first box. @param {Element} element @returns {Point} */
function middleOf(element) {
  const box = [...element.getClientRects()].find((it) => it.width && it.height) ?? element.getBoundingClientRect();
  const middle = (/** @type {number} */ from, /** @type {number} */ to, /** @type {number} */ limit) =>
    Math.floor((Math.max(from, 0) + Math.min(to, limit)) / 2);
  return { x: middle(box.left, box.right, innerWidth), y: middle(box.top, box.bottom, innerHeight) };
}

/** @param {Element} element @param {() => Point} aim */
async function expose(element, aim) {
  if (obstacleAt(element, aim())) element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const before = JSON.stringify(element.getBoundingClientRect());
  await nextFrame();
  if (before !== JSON.stringify(element.getBoundingClientRect())) throw notYet("it is moving");
  const obstacle = obstacleAt(element, aim());
  if (obstacle) throw notYet(obstacle);
  return aim();
}

/** Where the mouse hits the target, once it is visible, stable, enabled and not covered. @param {Target & {evenIfDisabled?: boolean}} target */
async function locate(target) {
  let element = elementOf(target);
  if (!target.evenIfDisabled && isDisabled(element)) throw notYet("it is disabled");
  if (!isVisible(element) || element.getBoundingClientRect().width <= 1)
    element = labelsOf(element).find(isVisible) ?? element;
  if (!isVisible(element)) throw notYet("it is not visible");
  const point = await expose(element, () => middleOf(element));
  return { ...point, ref: refOf(element), isDraggable: element.closest("[draggable=true]") !== null };
}

/** Turns a point of a frame into one of this document. @param {Target & Point} place */
function lift(place) {
  const frame = elementOf(place);
  return expose(frame, () => {
    const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
    const scale = box.width / /** @type {HTMLElement} */ (frame).offsetWidth;
    return {
      x: Math.floor(box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + place.x) * scale),
      y: Math.floor(box.top + (frame.clientTop + parseFloat(style.paddingTop) + place.y) * scale),
    };
  });
}

/** Firefox does not admit that a frame has it, even after a click. @param {HTMLElement} element @param {Target} target */
function hasFocus(element, { wasClicked }) {
  const { activeElement } = /** @type {Document} */ (element.getRootNode());
  if (window !== window.top && !wasClicked && !document.hasFocus()) return false;
  return activeElement === element || (element.isContentEditable && activeElement?.contains(element) === true);
}

/** @param {Element} element */
function announce(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

/** The browser's own editing does it, so the page gets the events that it would get from a person. @param {Target & {text: string}} target */
function fill(target) {
  const [element, { text }] = [usable(controlOf(target)), target];
  const isField = element instanceof HTMLTextAreaElement || element instanceof HTMLInputElement;
  if (isField ? /^(button|checkbox|file|image|radio|reset|submit)$/.test(element.type) : !element.isContentEditable) {
    throw impossible(`it takes no text: ${sketch(element)}`);
  }
  if (isField && element.readOnly) throw notYet("it is read-only");
  element.focus();
  if (!hasFocus(element, target)) return false;
  if (element instanceof HTMLInputElement && /^(color|date|datetime-local|month|range|time|week)$/.test(element.type)) {
    // React replaces the element's own setter, to tell its changes from a person's.
    Reflect.set(HTMLInputElement.prototype, "value", text, element);
    if (element.value !== text.toLowerCase() && element.value !== text)
      throw impossible(`it is no valid ${element.type}`);
    announce(element);
    return true;
  }
  if (isField && element.type === "number" && Number.isNaN(Number(text))) throw impossible("it takes only a number");
  if (isField) element.select();
  else getSelection()?.selectAllChildren(element);
  const wasEmpty = !(isField ? element.value : element.textContent);
  if (text ? !document.execCommand("insertText", false, text) : !wasEmpty && !document.execCommand("delete")) {
    throw notYet("it does not keep the focus");
  }
  return true;
}

/** Leaves the caret at the end, unless the element has the focus already. @param {Target} target */
function focusOn(target) {
  const element = usable(controlOf(target));
  if (!target.wasClicked && hasFocus(element, target)) return true;
  element.focus();
  if (!hasFocus(element, target)) {
    if (element.matches(":read-write")) return false;
    throw impossible("it does not take the focus, and a click might use it; click it, or press Tab until it has it");
  }
  if (element.isContentEditable) getSelection()?.collapse(element, element.childNodes.length);
  else if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) {
    if (element.selectionStart !== null) element.selectionStart = element.value.length;
  }
  return true;
}

/** @param {Target & {values: string[]}} target */
function choose(target) {
  const element = usable(controlOf(target));
  if (!(element instanceof HTMLSelectElement)) throw impossible("it is not a <select>; click it, and then the option");
  if (target.values.length !== 1 && !element.multiple) throw impossible("it takes exactly one value");
  const options = [...element.options].filter((option) => !option.matches(":disabled"));
  const chosen = target.values.map((value) => {
    const option = options.find((it) => tidy(it.label) === value) ?? options.find((it) => it.value === value);
    if (option) return option;
    throw notYet(`it has no option ${JSON.stringify(value)}, only ${shownValue(element).slice(0, 500)}`);
  });
  for (const option of element.options) option.selected = chosen.includes(option);
  announce(element);
}

/** @param {Target} target */
function checkedState(target) {
  const element = controlOf(target);
  if (isChecked(element) === undefined)
    throw impossible(`it is not a checkbox, radio button or switch: ${sketch(element)}`);
  return isChecked(element);
}

/** @param {Target & {count: number}} target */
function fileInput(target) {
  const element = controlOf(target);
  const input = element.matches("input[type=file]") ? element : element.querySelector("input[type=file]");
  if (!(input instanceof HTMLInputElement))
    throw impossible("it is not a file input; try the selector input[type=file]");
  if (target.count > 1 && !input.multiple) throw impossible("it takes only one file");
  if (isDisabled(input)) throw notYet("it is disabled");
  return refOf(input);
}

/** The one that a drop zone is, labels or holds. @param {Point & {count: number}} _ */
function fileInputAt({ x, y, count }) {
  const candidates = lineage(elementAt(x, y))
    .slice(0, 3)
    .filter((it) => it !== document.body && it !== document.documentElement)
    .flatMap((it) => [it, it instanceof HTMLLabelElement ? it.control : it.querySelector("input[type=file]")]);
  const input = candidates.find((it) => it instanceof HTMLInputElement && it.type === "file");
  return input instanceof HTMLInputElement && !isDisabled(input) && (count === 1 || input.multiple)
    ? refOf(input)
    : null;
}

let isDoubleClickDue = false;

function expectDoubleClick() {
  isDoubleClickDue = true;
  addEventListener("dblclick", () => (isDoubleClickDue = false), { capture: true, once: true });
}

/** Firefox and WebKit count clicks by the clock, which a slow machine cannot keep up with. @param {Point} point */
async function ensureDoubleClick({ x, y }) {
  await nextFrame();
  const init = { bubbles: true, cancelable: true, composed: true, clientX: x, clientY: y, detail: 2 };
  if (isDoubleClickDue) elementAt(x, y)?.dispatchEvent(new MouseEvent("dblclick", init));
}

/** HTML's drag and drop needs a window system's pointer, so its events are made here. @param {Target & Point} place */
async function dragAndDrop(place) {
  const [source, goal] = [elementOf(place).closest("[draggable=true]"), elementAt(place.x, place.y)];
  const init = { bubbles: true, cancelable: true, composed: true, clientX: place.x, clientY: place.y };
  const dataTransfer = new DataTransfer();
  const isTaken = (/** @type {Element | null} */ element, /** @type {string} */ type) =>
    element?.dispatchEvent(new DragEvent(type, { ...init, dataTransfer })) === false;
  if (isTaken(source, "dragstart")) throw impossible("the page refused the drag");
  await nextFrame();
  isTaken(goal, "dragenter");
  isTaken(goal, isTaken(goal, "dragover") ? "drop" : "dragleave");
  isTaken(source, "dragend");
}
