"""Serves the shop on port 4000, from the folder that holds its bundle."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HEAD = "<!doctype html><meta charset=utf-8><link rel=icon href=data:,>"
STYLE = """<style>
#note { border: 1px solid; width: 20em; min-height: 1.2em }
#pad { position: fixed; left: calc(50% - 50px); top: calc(50% - 50px); width: 100px; height: 100px; background: teal }
iframe { display: block; border: 9px solid; padding: 7px; margin: 20px }
footer { margin-top: 1200px }
* { caret-color: transparent }
</style>"""
PAGES = {
    "/terms": "<title>Terms</title><h1>Our terms</h1>",
    "/payment": "<input aria-label='Card number'><button id=pay onclick=\"this.textContent='Paid'\">Pay</button>",
}


class Handler(BaseHTTPRequestHandler):
    def answer(self, body: str, headers: dict[str, str], status: int = 200) -> None:
        self.send_response(status)
        for name, value in ({"Content-Type": "text/html", "Cache-Control": "no-store"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self) -> None:
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_right = given == {"email": "ann@example.com", "password": "hunter2"}
        self.answer("Ann", {"Set-Cookie": "user=Ann; HttpOnly"} if is_right else {}, 200 if is_right else 403)

    def do_GET(self) -> None:
        if self.path == "/":
            user = "Ann" if "user=Ann" in self.headers.get("Cookie", "") else ""
            body = f"<body data-user='{user}'><div id=root></div><script src=/main.js></script>"
            self.answer(f"{HEAD}<title>Shop</title>{STYLE}{body}", {})
        elif self.path == "/main.js":
            self.answer(Path(__file__).with_name("main.js").read_text(), {"Content-Type": "text/javascript"})
        elif self.path == "/cached":
            self.answer(f"{HEAD}<script src=/count.js></script>", {})
        elif self.path == "/count.js":
            count = f"document.title = '{id(self)} {self.client_address[1]}'"
            self.answer(count, {"Content-Type": "text/javascript", "Cache-Control": "max-age=3600, immutable"})
        elif self.path == "/receipt":
            headers = {"Content-Type": "text/csv", "Content-Disposition": "attachment; filename=receipt.csv"}
            self.answer("total,42\n", headers)
        elif self.path == "/endless":
            self.answer(f"{HEAD}<h1>So far</h1>{'<i></i>' * 1000}", {})
            threading.Event().wait()
        else:
            self.answer(HEAD + PAGES.get(self.path, "Not here"), {}, 200 if self.path in PAGES else 404)


ThreadingHTTPServer(("127.0.0.1", 4000), Handler).serve_forever()
