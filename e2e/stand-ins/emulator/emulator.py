"""Stands in for Google's emulator: it takes its ports, tells adb of itself, and relays to the adbd on port 5555."""

import socket
import sys
import threading


def relay(source, target):
    while data := source.recv(65536):
        target.sendall(data)


if sys.argv[1:] == ["-list-avds"]:
    print("INFO    | Storing crashdata\nPixel_8")
    sys.exit()
print("started with", *sys.argv[1:], flush=True)
port = int(sys.argv[sys.argv.index("-port") + 1]) + 1
server = socket.create_server(("127.0.0.1", port))
with socket.create_connection(("127.0.0.1", 5037)) as adb:
    adb.sendall(f"0012host:emulator:{port}".encode())
while True:
    ends = server.accept()[0], socket.create_connection(("127.0.0.1", 5555))
    for pair in (ends, ends[::-1]):
        threading.Thread(target=relay, args=pair, daemon=True).start()
