"""Runs Quicksand for bench-machines: one request a line in, as JSON, and the seconds that it took out.

`"open"` opens one more sandbox and runs `true` in it. `[command, length]` runs a command in the first sandbox, and
checks the length of its output. `"close"` closes the last sandbox.
"""

import asyncio
import json
import sys
import time

from quicksand import Sandbox


async def execute(sandbox: Sandbox, command: str, length: int) -> None:
    result = await sandbox.execute(command)
    assert result.exit_code == 0 and len(result.stdout) == length, result.stderr


async def main() -> None:
    sandboxes: list[Sandbox] = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        request, start = json.loads(line), time.perf_counter()
        if request == "open":
            sandboxes.append(await Sandbox(image="alpine", accel=None).__aenter__())
            await execute(sandboxes[-1], "true", 0)
        elif request == "close":
            await sandboxes.pop().__aexit__(None, None, None)
        else:
            await execute(sandboxes[0], *request)
        print(time.perf_counter() - start, flush=True)


asyncio.run(main())
