"""Stands in for WebDriverAgent's HTTP API, for as long as its device is booted."""

import base64
import json
import os
import sys
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from picture import png

DEVICE = Path(sys.argv[1])
SOURCE = """<?xml version="1.0" encoding="UTF-8"?>
<XCUIElementTypeApplication type="XCUIElementTypeApplication" label="Shop" visible="true" x="0" y="0" width="393" height="852">
  <XCUIElementTypeButton type="XCUIElementTypeButton" label="Pay" enabled="false" x="20" y="100" width="100" height="44">
    <XCUIElementTypeStaticText type="XCUIElementTypeStaticText" label="Pay" x="20" y="100" width="100" height="44"/>
  </XCUIElementTypeButton>
  <XCUIElementTypeTextField type="XCUIElementTypeTextField" name="email" value="ann" x="20" y="200" width="300" height="44"/>
  <XCUIElementTypeButton type="XCUIElementTypeButton" label="Below" visible="false" x="0" y="900" width="9" height="9"/>
</XCUIElementTypeApplication>"""
ANSWERS = {
    "screenshot": base64.b64encode(png(1179, 2556)).decode(),
    "wda/screen": {"screenSize": {"width": 393, "height": 852}, "scale": 3},
    "source?format=xml": SOURCE,
}
IN_A_SESSION = {"actions", "wda/keys", "wda/element/0/keyboardInput"}
OUTSIDE = {"wda/homescreen", "wda/lock", "wda/unlock"}


class Handler(BaseHTTPRequestHandler):
    def answer(self, value, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"value": value, "sessionId": None}).encode())

    def do_GET(self):
        self.answer(ANSWERS[self.path[1:]])

    def do_POST(self):
        body, route, session = self.rfile.read(int(self.headers["Content-Length"])), self.path[1:], DEVICE / "session"
        if route == "session" and "capabilities" in json.loads(body):
            session.write_text(str(uuid.uuid4()))
            return self.answer({"sessionId": session.read_text()})
        if route.startswith("session/"):
            _, given, route = route.split("/", 2)
            if not session.exists() or given != session.read_text():
                return self.answer({"error": "invalid session id", "message": "Session does not exist"}, 404)
        if route not in (IN_A_SESSION if self.path.startswith("/session/") else OUTSIDE):
            return self.answer({"error": "unknown command", "message": self.path}, 404)
        with (DEVICE.parent.parent / "calls").open("a") as calls:
            calls.write(f"{route} {body.decode()}\n")
        return self.answer(None)


(DEVICE / "session").unlink(missing_ok=True)
server = HTTPServer((os.environ["SIMCTL_CHILD_USE_IP"], int(os.environ["SIMCTL_CHILD_USE_PORT"])), Handler)
server.timeout = 0.1
while (DEVICE / "booted").exists():
    server.handle_request()
