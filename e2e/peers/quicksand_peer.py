"""Times Quicksand for bench-machines.

Prints "idle" once its sandboxes are open, and waits for a line of input, so that
their memory can be measured. Then it prints its times, in seconds, as JSON.
"""

import asyncio
import json
import sys
import time
from contextlib import AsyncExitStack

from quicksand import Sandbox

SANDBOXES = 3


async def timed(sandbox: Sandbox, command: str, output_length: int) -> float:
    start = time.perf_counter()
    result = await sandbox.execute(command)
    elapsed = time.perf_counter() - start
    assert result.exit_code == 0 and len(result.stdout) == output_length, result.stderr
    return elapsed


async def main(prepare: str, output: str, output_length: int) -> None:
    async with AsyncExitStack() as stack:
        opens = []
        for _ in range(SANDBOXES):
            start = time.perf_counter()
            sandbox = await stack.enter_async_context(Sandbox(image="alpine", accel=None))
            await timed(sandbox, "true", 0)
            opens.append(time.perf_counter() - start)
        print("idle", flush=True)
        await asyncio.to_thread(sys.stdin.readline)

        execs = [await timed(sandbox, "true", 0) for _ in range(200)]
        await timed(sandbox, prepare, 0)
        outputs = [await timed(sandbox, output, output_length) for _ in range(11)]
        print(json.dumps({"open": opens, "exec": execs, "output": outputs}), flush=True)


asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
