// From keys to gestures. Text is whatever the person's own layout or input method puts in a hidden field.

export const IS_MAC = /Mac|iPhone|iPad/.test(navigator.platform);
/** The one key that a screen or a terminal never gets, so that the keyboard can leave it. */
export const LEAVE = "F6";
const NAMED = /^(Backspace|Tab|Enter|Pause|Escape|Page(Up|Down)|End|Home|Arrow\w+|Insert|Delete|F([1-9]|1[0-2]))$/;

/** The guest runs Linux, so ⌘ is its Control. @param {KeyboardEvent | MouseEvent} event */
export function modifiersOf({ ctrlKey, altKey, shiftKey, metaKey }) {
  const held = { Control: ctrlKey || (IS_MAC && metaKey), Alt: altKey, Shift: shiftKey, Meta: metaKey && !IS_MAC };
  return Object.entries(held).flatMap(([name, isHeld]) => (isHeld ? [name] : []));
}

/** Null for a key that types, or does nothing alone. @param {KeyboardEvent} event */
function chordOf(event) {
  if (event.isComposing || event.keyCode === 229) return null;
  const isShortcut =
    (event.ctrlKey || event.metaKey || (event.altKey && !IS_MAC)) && !event.getModifierState("AltGraph");
  if (NAMED.test(event.key)) return [...modifiersOf(event), event.key].join("+");
  if (!isShortcut || [...event.key].length > 1) return null;
  // On a layout without Latin letters, shortcuts go by the key's place.
  const key = event.key <= "~" ? event.key : (/^Key(.)$/.exec(event.code)?.[1] ?? event.key);
  return [...modifiersOf(event), event.shiftKey ? key : key.toLowerCase()].join("+");
}

/** "copy" or "paste" if it is one of the person's own system's. @param {KeyboardEvent} event @param {string} chord */
function crossingOf(event, chord) {
  if (IS_MAC && !event.metaKey) return null;
  if (/^Control\+(Shift\+)?([cx]|Insert)$/i.test(chord)) return "copy";
  return /^(Control\+(Shift\+)?v|Shift\+Insert)$/i.test(chord) ? "paste" : null;
}

/** @param {KeyboardEvent} event */
export function leaves(event) {
  if (event.key !== LEAVE || modifiersOf(event).length) return false;
  event.preventDefault();
  /** @type {HTMLElement | null | undefined} */ (
    /** @type {Element} */ (event.target).closest(".pane")?.querySelector("header")
  )?.focus();
  return true;
}

/**
 * @param {HTMLTextAreaElement} field
 * @param {{make: (gesture: Gesture) => unknown, copy: (chord: string) => unknown, paste: (data: DataTransfer, chord: string) => unknown}} to
 */
export function followKeyboard(field, to) {
  let pasteChord = "Control+v";
  const flush = () => {
    if (field.value) to.make({ action: "type", text: field.value });
    field.value = "";
  };
  field.onkeydown = (event) => {
    const chord = leaves(event) ? null : chordOf(event);
    if (!chord) return;
    const crossing = crossingOf(event, chord);
    // Only the paste event that follows has the person's clipboard.
    if (crossing === "paste") return void (pasteChord = chord);
    event.preventDefault();
    if (crossing === "copy") to.copy(chord);
    else to.make({ action: "key", text: chord });
  };
  field.onpaste = (event) => {
    event.preventDefault();
    if (event.clipboardData) to.paste(event.clipboardData, pasteChord);
  };
  field.addEventListener("input", (event) => /** @type {InputEvent} */ (event).isComposing || flush());
  field.addEventListener("compositionstart", () => field.toggleAttribute("data-composing", true));
  field.addEventListener("compositionend", () => (field.toggleAttribute("data-composing", false), flush()));
}
