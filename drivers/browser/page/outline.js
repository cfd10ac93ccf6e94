// The page as text. It reads like Markdown, with each control as [name](ref role state); a link has no role.

const SKIPPED = new Set(["head", "noscript", "script", "style", "template"]);
/** Their children are not what they show. */
const OPAQUE = new Set(["audio", "input", "select", "textarea", "video"]);
const REGIONS = new Set(["alert", "alertdialog", "dialog", "main", "menu", "nav", "navigation", "status", "tablist"]);
/** With more text than this, a cell or something clickable keeps its lines. */
const SHORT_TEXT = 300;
/** Starts a line that holds only a frame's ref. The host puts the frame's own outline there. */
const FRAME_MARK = "\u0001";

class Outline {
  /** @param {{prefix?: string, plain?: boolean, budget?: number}} options */
  constructor({ prefix = "e", plain = false, budget = Infinity }) {
    this.prefix = prefix;
    this.plain = plain;
    this.budget = budget;
    /** @type {string[]} */
    this.lines = [];
    this.line = "";
    /** What the next line starts with. */
    this.marker = "";
    /** How many elements around this place keep their content on one line. */
    this.joined = 0;
    /** Inside a label, whose text is its control's name. */
    this.muted = false;
    this.preformatted = false;
  }

  breakLine() {
    if (this.joined) return void (this.line += " ");
    const line = this.preformatted ? this.line.trimEnd() : tidy(this.line);
    if (line) {
      this.lines.push(this.marker + line);
      this.budget -= line.length;
      this.marker = "";
    }
    this.line = "";
  }

  /** @param {Element} element @param {boolean} shown @param {boolean} pointing */
  children(element, shown, pointing) {
    const isClosed = element.localName === "details" && !element.hasAttribute("open");
    for (const child of drawnChildren(element)) {
      if (this.budget < 0) return;
      if (isClosed && child.nodeName !== "SUMMARY") continue;
      if (child.nodeType === Node.ELEMENT_NODE) this.element(/** @type {Element} */ (child), pointing);
      else if (child.nodeType === Node.TEXT_NODE && shown && !this.muted) this.text(child.nodeValue ?? "");
    }
  }

  /** @param {string} text */
  text(text) {
    if (!this.preformatted) return void (this.line += text);
    text.split("\n").forEach((piece, index) => {
      if (index) this.breakLine();
      this.line += piece.replaceAll(FRAME_MARK, "");
    });
  }

  /** What `write` adds, as one line. @param {() => void} write */
  captured(write) {
    const { line, muted } = this;
    [this.line, this.muted] = ["", false];
    this.joined++;
    write();
    const added = tidy(this.line);
    this.joined--;
    [this.line, this.muted] = [line, muted];
    return added;
  }

  /** @param {Element} element @param {string} role @param {string} content */
  control(element, role, content) {
    const given = givenName(element);
    const name = given.includes(content) ? given : content.includes(given) ? content : `${given}: ${content}`;
    const details = [this.prefix + refOf(element), ...stateOf(element, role)];
    this.line += `[${name || lastResortName(element)}](${details.join(" ")})`;
  }

  /** @param {Element} element @param {boolean} pointing Whether its parent has the cursor of a link. */
  element(element, pointing) {
    const tag = element.localName;
    if (SKIPPED.has(tag)) return;
    const style = getComputedStyle(element);
    const { display } = style;
    // Pages hide these, and show a label or a button of their own.
    const standsBehind = () => element.matches("input[type=file]") || labelsOf(element).some(isVisible);
    if (display === "none" ? tag !== "input" || !standsBehind() : element.getAttribute("hidden") === "until-found")
      return;
    const shown = style.visibility === "visible";
    const isBlock = tag === "br" || !/^(inline|contents|ruby|math|none|table-cell)/.test(display);
    if (isBlock) this.breakLine();
    else if (display !== "inline" && display !== "contents") this.line += " ";
    const points = style.cursor === "pointer";
    const children = () => OPAQUE.has(tag) || this.children(element, shown, points);
    const isShort = () => (element.textContent ?? "").length < SHORT_TEXT && !element.querySelector("iframe,table");
    const role = shown && !this.plain ? controlRole(element) : "";
    const isClickable = () =>
      (points && !pointing && tag !== "label") || element.matches("[onclick],[draggable=true],[tabindex='0']");

    if (tag === "iframe" || tag === "frame") {
      if (shown) this.frame(element);
    } else if (role) {
      this.control(element, role, this.captured(children));
    } else if (tag === "img" || (tag === "svg" && element.hasAttribute("aria-label"))) {
      const name = shown && !this.plain ? givenName(element) || tidy(element.getAttribute("alt")) : "";
      if (shown && !this.plain && !this.joined && isClickable()) this.control(element, "image", name);
      else if (name) this.line += this.joined ? ` ${name} ` : `![${name}]`;
    } else if (shown && !this.plain && isClickable()) {
      this.control(element, "clickable", isShort() ? this.captured(children) : "");
      if (!isShort()) children();
    } else if (display === "table-cell" && isShort()) {
      const cell = this.captured(children);
      this.line += element.previousElementSibling ? ` | ${cell}` : cell;
    } else {
      this.container(element, isBlock && /^(pre|break-spaces)/.test(style.whiteSpace), children);
    }
    if (isBlock) this.breakLine();
  }

  /** @param {Element} element @param {boolean} preformatted @param {() => void} children */
  container(element, preformatted, children) {
    const { localName: tag } = element;
    const before = { muted: this.muted, preformatted: this.preformatted };
    const role = element.getAttribute("role") ?? tag;
    const level =
      role === "heading" ? Number(element.getAttribute("aria-level") ?? 2) : Number(/^h([1-6])$/.exec(tag)?.[1]);
    let marker = "";
    if (!this.plain && !this.joined) {
      marker = level
        ? `${"#".repeat(Math.min(Math.max(level, 1), 6))} `
        : tag === "li"
          ? "- "
          : REGIONS.has(role)
            ? `${role}: `
            : "";
      const control = element instanceof HTMLLabelElement ? element.control : null;
      this.muted ||= control !== null && !control.matches("meter,output,progress,[aria-label],[aria-labelledby]");
    }
    this.marker += marker;
    this.preformatted ||= preformatted;
    children();
    if (marker || preformatted) this.breakLine();
    if (marker) this.marker = "";
    Object.assign(this, before);
  }

  /** @param {Element} element */
  frame(element) {
    if (!isVisible(element)) return;
    if (!this.plain) this.control(element, "iframe", "");
    this.breakLine();
    this.lines.push(FRAME_MARK + refOf(element));
  }
}

/** @param {Element | null} root @param {ConstructorParameters<typeof Outline>[0]} options */
function outlineOf(root, options) {
  const outline = new Outline(options);
  if (root) outline.element(root, false);
  outline.breakLine();
  return outline.lines;
}
