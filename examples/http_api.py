"""Runs a command in a rig through the HTTP API, with nothing but the standard library.

RIG_TOKEN=$(rigctl token create bot --role agent) python3 http_api.py
"""

import json
import os
import ssl
import subprocess
import urllib.error
import urllib.request
from typing import Any

daemon = json.loads(subprocess.check_output(["rigctl", "status", "-o", "json"]))
tls = ssl.create_default_context(cafile=os.path.join(daemon["home"], "tls.crt"))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))


def call(path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(daemon["url"] + path, data, {"Authorization": f"Bearer {os.environ['RIG_TOKEN']}"})
    try:
        with opener.open(request) as response:
            return json.load(response)
    except urllib.error.HTTPError as refusal:
        raise SystemExit(refusal.read().decode()) from None


me = call("/v1/whoami")
# The conversation's terminal is opened by the first action, and reused by the next.
terminal = f"/v1/workspaces/{me['workspace']}/conversations/{me['conversation']}/terminal/actions"
call(terminal, {"action": "write_file", "path": "answer.py", "content": "print(6 * 7)\n"})
print(call(terminal, {"action": "exec", "command": "python3 answer.py"})["stdout"], end="")
