"""Covers the screen with a window, and prints its events: what, where, and whether Shift or Control was held."""

import ctypes as c

x = c.CDLL("libX11.so.6")
x.XOpenDisplay.restype = c.c_void_p
x.XKeysymToString.restype = c.c_char_p


class Event(c.Structure):
    _fields_ = (
        ("type", c.c_int),
        ("header", c.c_long * 7),
        ("position", c.c_int * 4),
        ("state", c.c_uint),
        ("detail", c.c_uint),
        ("rest", c.c_long * 24),
    )


KINDS = {2: "press", 3: "release", 4: "down", 5: "up", 6: "move"}
OVERRIDE_REDIRECT = 1 << 9
INPUT_AND_EXPOSURE = 0b1001111 | 1 << 15

display = c.c_void_p(x.XOpenDisplay(None))
window = x.XCreateSimpleWindow(display, x.XDefaultRootWindow(display), 0, 0, 2560, 1600, 0, 0, 0x336699)
x.XChangeWindowAttributes(display, window, OVERRIDE_REDIRECT, (c.c_long * 14)(*[1] * 14))
x.XSelectInput(display, window, INPUT_AND_EXPOSURE)
x.XMapRaised(display, window)
event = Event()
x.XNextEvent(display, c.byref(event))
x.XSetInputFocus(display, window, 1, 0)
x.XkbSetDetectableAutoRepeat(display, 1, None)
x.XSync(display, 0)
print("ready")

while True:
    x.XNextEvent(display, c.byref(event))
    kind, place = KINDS.get(event.type), f"{event.position[2]},{event.position[3]}"
    held = " shift" * (event.state & 1) + " ctrl" * (event.state >> 2 & 1)
    if kind in ("press", "release"):
        print(kind, x.XKeysymToString(x.XLookupKeysym(c.byref(event), 0)).decode())
    elif kind == "move":
        print(kind, place)
    elif kind:
        print(f"{kind} {event.detail} {place}{held}")
