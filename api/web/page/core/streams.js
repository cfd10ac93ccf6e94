// Long answers, line by line, all over one WebSocket that reconnects by itself.

import { call, openSocket, pause, person } from "./api.js";
import { Cell } from "./cell.js";

export const isConnected = new Cell(true);
const current = new Cell(/** @type {WebSocket | null} */ (null));
/** Each takes its stream's next piece, or an empty one at the end. @type {Map<number, (piece: Uint8Array) => void>} */
const readers = new Map();
let lastId = 0;

async function stayConnected() {
  for (let failures = 0; ; await pause(failures++)) {
    await person.until(Boolean);
    const socket = openSocket("/ui/streams");
    socket.onopen = () => {
      failures = 0;
      isConnected.set(true);
      current.set(socket);
    };
    socket.onmessage = ({ data }) => readers.get(new DataView(data).getUint32(0))?.(new Uint8Array(data, 4));
    await new Promise((resolve) => (socket.onclose = resolve));
    current.set(null);
    isConnected.set(false);
    readers.forEach((reader) => reader(new Uint8Array()));
    // A socket does not say why it was refused. This logs out if the session is the cause.
    await call("GET", "/v1/whoami").catch(() => {});
  }
}
stayConnected();

/**
 * Hands over the JSON lines of a GET, as many as have come, until the answer or the connection ends.
 * @param {string} path @param {(lines: any[]) => void} take @param {AbortSignal} [signal]
 */
export async function readLines(path, take, signal) {
  await current.until(Boolean);
  const [socket, id, decoder] = [current.value, ++lastId, new TextDecoder()];
  if (!socket || signal?.aborted) return;
  let rest = "";
  await new Promise((resolve) => {
    signal?.addEventListener("abort", resolve);
    readers.set(id, (piece) => {
      if (!piece.length) return resolve(null);
      const lines = (rest + decoder.decode(piece, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      take(lines.filter(Boolean).map((line) => JSON.parse(line)));
    });
    socket.send(JSON.stringify({ id, path }));
  });
  readers.delete(id);
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ id }));
}
