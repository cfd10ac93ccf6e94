"""A forge on loopback, in the current folder: the real `git http-backend` behind TLS and a password, with stand-ins for
a Git LFS server and for GitHub's API. It prints its port, and then a line for each request."""

import base64
import json
import os
import secrets
import ssl
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PASSWORD = os.environ["FORGE_PASSWORD"]
WRITERS = {"ann-gh": "write", "bob-gh": "read"}
tokens = {}


def unpadded(text):
    return base64.urlsafe_b64decode(text + "==")


class Forge(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        whole = b""
        while length := int(self.rfile.readline(), 16):
            whole += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return whole

    def reply(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body)), ("Set-Cookie", f"session={PASSWORD}")]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        body, (scheme, _, proof) = self.body(), self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            proof = base64.b64decode(proof).decode().partition(":")[2]
        access = "own" if proof == PASSWORD else tokens.get(proof, "none")
        print(self.command, self.path.partition("?signature")[0], access, flush=True)
        if self.path.startswith("/api/v3/"):
            self.api(self.path.removeprefix("/api/v3"), proof, body)
        elif self.path.startswith("/old/"):
            self.reply(301, headers=[("Location", self.path.replace("/old/", "/team/"))])
        elif self.path.startswith("/storage/"):
            self.storage(body)
        elif access == "none":
            self.reply(401, PASSWORD.encode(), [("WWW-Authenticate", 'Basic realm="forge"')])
        elif access == "read" and ("receive-pack" in self.path or b'"upload"' in body):
            self.reply(403)
        elif self.path.endswith("/info/lfs/objects/batch"):
            self.batch(json.loads(body))
        else:
            self.git(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        backend, variables = ["git", "http-backend"], os.environ | variables
        output = subprocess.run(backend, input=body, env=variables, capture_output=True, check=False)
        head, _, content = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200")[:3]), content, headers.items())

    def batch(self, asked):
        for item in asked["objects"]:
            link = {"href": f"https://{self.headers['Host']}/storage/{item['oid']}?signature={PASSWORD}"}
            if Path(item["oid"]).exists() == (asked["operation"] == "download"):
                item["actions"] = {asked["operation"]: link | {"header": {"Authorization": f"Bearer {PASSWORD}"}}}
        self.reply(200, {"objects": asked["objects"]}, [("Content-Type", "application/vnd.git-lfs+json")])

    def storage(self, body):
        name, _, signature = self.path.removeprefix("/storage/").partition("?signature=")
        if signature != PASSWORD or self.headers["Authorization"] != f"Bearer {PASSWORD}":
            return self.reply(403)
        if self.command == "PUT":
            Path(name).write_bytes(body)
        self.reply(200, Path(name).read_bytes() if self.command == "GET" else b"")

    def is_the_app(self, proof):
        message, _, signature = proof.rpartition(".")
        if not message:
            return False
        Path("signature").write_bytes(unpadded(signature))
        check = ["openssl", "dgst", "-sha256", "-prverify", "app.pem", "-signature", "signature"]
        header, claims = (json.loads(unpadded(part)) for part in message.split("."))
        return (
            subprocess.run(check, input=message.encode(), capture_output=True, check=False).returncode == 0
            and (header["alg"], claims["iss"]) == ("RS256", "Iv1.test")
            and claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        )

    def api(self, path, proof, body):
        if path == "/installation/token" and tokens.pop(proof, None):
            self.reply(204)
        elif path.startswith("/repos/team/app/collaborators/") and proof in tokens:
            self.reply(200, {"permission": WRITERS.get(path.split("/")[-2], "none")})
        elif not self.is_the_app(proof):
            self.reply(401, {"message": "Bad credentials"})
        elif path == "/repos/team/app/installation":
            self.reply(200, {"id": 7})
        elif path == "/app/installations/7/access_tokens" and json.loads(body)["repositories"] == ["app"]:
            token = f"ghs_{PASSWORD}{secrets.token_hex(8)}"
            tokens[token] = json.loads(body)["permissions"]["contents"]
            self.reply(201, {"token": token})
        else:
            self.reply(404, {"message": "Not Found"})


server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Forge), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("forge.crt", "forge.key")
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("port", server.server_address[1], flush=True)
server.serve_forever()
