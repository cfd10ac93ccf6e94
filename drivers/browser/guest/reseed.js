// NSS seeds its generator once, so the clones of one Firefox would all make the same keys. In each of its processes,
// this stirs the kernel's randomness in before each request and each document. Firefox skips the file's first line.
(() => {
  const { ChromeUtils, Components, Services } = /** @type {any} */ (globalThis);
  const { ctypes } = ChromeUtils.importESModule("resource://gre/modules/ctypes.sys.mjs");
  /** @param {string} library @param {string} name */
  const takingBytes = (library, name) =>
    ctypes.open(library).declare(name, ctypes.default_abi, ctypes.int, ctypes.voidptr_t, ctypes.size_t);
  const [draw, stir] = [takingBytes("libc.so.6", "getentropy"), takingBytes("libnss3.so", "PK11_RandomUpdate")];
  const seed = ctypes.uint8_t.array(32)();
  const reseed = () => void (draw(seed, seed.length), stir(seed, seed.length));
  const isMain = Services.appinfo.processType === Services.appinfo.PROCESS_TYPE_DEFAULT;
  Services.obs.addObserver(reseed, isMain ? "http-on-modify-request" : "content-document-global-created");
  if (isMain) {
    const handler = Services.io.getProtocolHandler("resource");
    const resources = handler.QueryInterface(Components.interfaces.nsIResProtocolHandler);
    resources.setSubstitution("rigs", Services.io.newURI("file:///usr/lib/firefox-esr/"));
    Services.ppmm.loadProcessScript("resource://rigs/reseed.js", true);
  }
})();
