"""picture.py WIDTH HEIGHT FILE: writes a PNG of a screen."""

import struct
import sys
import zlib
from pathlib import Path


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes([row % 256, 90, 160, 255]) * width for row in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


if __name__ == "__main__":
    Path(sys.argv[3]).write_bytes(png(int(sys.argv[1]), int(sys.argv[2])))
