// What an element is to somebody who uses the page: its role, its name and its state.

const CONTROL_ROLES = new Set(
  `button checkbox combobox link menuitem menuitemcheckbox menuitemradio option radio searchbox slider spinbutton switch
  tab textbox treeitem`.split(/\s+/),
);
const BUTTON_TYPES = new Set(["button", "image", "reset", "submit"]);

/** @param {string | null | undefined} text */
const tidy = (text) => (text ?? "").replace(/[\s\p{Cc}]+/gu, " ").trim();

/** The role of something that can be acted on, or nothing. @param {Element} element */
function controlRole(element) {
  const role = element.getAttribute("role");
  if (role && CONTROL_ROLES.has(role)) return role;
  switch (element.localName) {
    case "a":
    case "area":
      return element.hasAttribute("href") ? "link" : "";
    case "button":
    case "select":
    case "summary":
      return element.localName;
    case "textarea":
      return "textbox";
    case "input": {
      const { type } = /** @type {HTMLInputElement} */ (element);
      return BUTTON_TYPES.has(type) ? "button" : type === "text" ? "textbox" : type;
    }
    case "audio":
    case "canvas":
    case "video":
      return element.localName;
  }
  const editable = element.getAttribute("contenteditable");
  return editable !== null && editable !== "false" ? "editable" : "";
}

/** @param {Element} element */
function labelsOf(element) {
  const { labels } = /** @type {HTMLInputElement} */ (element);
  return [...(labels ?? [])];
}

/** Without the options of a control inside it. @param {Node} node @returns {string} */
const wordsOf = (node) =>
  node instanceof Text
    ? node.data
    : /^(SELECT|TEXTAREA|STYLE|SCRIPT)$/.test(node.nodeName)
      ? ""
      : [...node.childNodes].map(wordsOf).join("");

/** The name that the page gives an element, apart from its content. @param {Element} element */
function givenName(element) {
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const root = /** @type {Document} */ (element.getRootNode());
  const named = ids.map((id) => root.getElementById(id)?.textContent ?? "").join(" ");
  return tidy(named) || tidy(element.getAttribute("aria-label")) || tidy(labelsOf(element).map(wordsOf).join(" "));
}

/** For a control that has neither a name nor content. @param {Element} element */
function lastResortName(element) {
  if (element instanceof HTMLInputElement && BUTTON_TYPES.has(element.type)) {
    return tidy(element.value || element.alt || element.type);
  }
  const drawn = () => /^"(.*)"$/.exec(getComputedStyle(element, "::before").content)?.[1];
  return tidy(element.getAttribute("placeholder") || element.getAttribute("title") || drawn());
}

/** @param {Element} element */
const isDisabled = (element) =>
  element.matches(":disabled") || element.closest("[aria-disabled=true],[inert]") !== null;

/** `undefined` if it cannot be checked. @param {Element} element */
function isChecked(element) {
  if (element instanceof HTMLInputElement && ["checkbox", "radio"].includes(element.type)) return element.checked;
  return element.hasAttribute("aria-checked") ? element.getAttribute("aria-checked") === "true" : undefined;
}

/** @param {Element} element */
function shownValue(element) {
  if (element instanceof HTMLSelectElement) {
    const options = [...element.options].map((option) => (option.selected ? "*" : "") + tidy(option.label));
    return `{${options.join("|")}}`;
  }
  if (element instanceof HTMLInputElement) {
    if (BUTTON_TYPES.has(element.type) || isChecked(element) !== undefined) return "";
    if (element.type === "password") return element.value && "filled";
    if (element.type === "file") return [...(element.files ?? [])].map((file) => JSON.stringify(file.name)).join(" ");
  }
  const isField = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
  const value = isField ? element.value : element.getAttribute("aria-valuenow");
  return value ? JSON.stringify(value) : "";
}

/** @param {Element} element @param {string} role */
function stateOf(element, role) {
  const states = role === "link" ? [] : [role, shownValue(element), isChecked(element) ? "checked" : ""];
  for (const name of ["expanded", "selected", "pressed", "invalid", "required"]) {
    if (element.getAttribute(`aria-${name}`) === "true") states.push(name);
  }
  if (role === "summary" && !element.parentElement?.hasAttribute("open")) states.push("closed");
  for (const name of ["required", "readonly"]) if (element.hasAttribute(name)) states.push(name);
  if (role !== "link" && isDisabled(element)) states.push("disabled");
  return states.filter(Boolean);
}
