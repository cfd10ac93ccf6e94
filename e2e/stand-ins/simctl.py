"""Stands in for `xcrun simctl`. Each device is a folder in $STAND_IN_STATE/devices, and each call a line of calls."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

STATE = Path(os.environ["STAND_IN_STATE"])
AGENT = "com.facebook.WebDriverAgentRunner.xctrunner"
PREFIX = "com.apple.CoreSimulator."
TYPES = ["iPad Air", "iPhone SE (3rd generation)", "iPhone 16 Pro", "iPhone 16", "iPhone 15"]

devices = STATE / "devices"
devices.mkdir(exist_ok=True)
verb, *arguments = (it for it in sys.argv[2:] if it != "--terminate-running-process")


def listing():
    types = [{"name": it, "identifier": f"{PREFIX}SimDeviceType.{it.replace(' ', '-')}"} for it in TYPES]
    runtimes = [
        {"name": f"{system} {version}", "identifier": f"{PREFIX}SimRuntime.{system}-{version.replace('.', '-')}"}
        | {"version": version, "isAvailable": True, "supportedDeviceTypes": types}
        for system, version in [("iOS", "9.3"), ("iOS", "18.2"), ("tvOS", "26.0")]
    ]
    listed = [
        {"udid": f"U-{it.name}", "name": it.name, "state": "Booted" if (it / "booted").exists() else "Shutdown"}
        for it in devices.iterdir()
    ]
    return {"runtimes": runtimes, "devices": {runtimes[1]["identifier"]: listed}}


if verb == "list":
    sys.exit(print(json.dumps(listing())))
with (STATE / "calls").open("a") as calls:
    calls.write("|".join([verb, *arguments[1:]]) + "\n")
device = devices / arguments[0].removeprefix("U-")
if verb != "create" and not device.exists():
    sys.exit(f"Invalid device: {arguments[0]}")

match [verb, *arguments[1:]]:
    case ["create", *_]:
        device.mkdir()
        print(f"U-{device.name}")
    case ["bootstatus", "-b"]:
        (device / "booted").touch()
    case ["shutdown"]:
        if not (device / "booted").exists():
            sys.exit("Unable to shutdown device in current state: Shutdown")
        (device / "booted").unlink()
    case ["delete"]:
        shutil.rmtree(device)
    case ["install", path]:
        (device / Path(path).stem).touch()
    case ["uninstall", app]:
        (device / app).unlink()
    case ["launch", app] if app == AGENT:
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        server = [sys.executable, "-B", Path(__file__).with_name("webdriveragent.py"), device]
        (device / "pid").write_text(str(subprocess.Popen(server, start_new_session=True, **quiet).pid))
    case ["launch", app] if not (device / app).exists():
        sys.exit("The request to open it failed.")
    case ["terminate", _]:
        sys.exit("found nothing to terminate")
    case ["spawn", *argv]:
        with contextlib.suppress(OSError):
            os.execvp(argv[0], argv)
        sys.exit("No such file or directory")
    case ["pbcopy"]:
        (device / "pasteboard").write_bytes(sys.stdin.buffer.read())
    case ["pbpaste"]:
        sys.stdout.buffer.write((device / "pasteboard").read_bytes())
