// Numbers and other people's text, as people read them.

/** @param {number | null | undefined} count */
export function bytes(count) {
  if (!count) return "";
  return count < 2 ** 30 ? `${Math.ceil(count / 2 ** 20)} MiB` : `${(count / 2 ** 30).toFixed(1)} GiB`;
}

/** @param {string} end */
export function timeLeft(end) {
  const minutes = Math.max(0, Math.ceil((Date.parse(end) - Date.now()) / 60_000));
  return minutes < 60 ? `${minutes}m left` : `${Math.floor(minutes / 60)}h ${minutes % 60}m left`;
}

/** Characters that hide or reorder text are shown by their numbers. @param {string} text */
export const printable = (text) => text.replace(/[\p{Cc}\p{Cf}]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);

/** @param {string} name */
export const words = (name) => name.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
