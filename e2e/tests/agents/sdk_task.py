"""A real task through the official MCP SDK's client: `sdk_task.py RIGCTL`, or `sdk_task.py URL CERTIFICATE TOKEN`."""

import asyncio
import os
import re
import ssl
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

PROGRAM = 'import time\nprint("Hello", flush=True)\nif "SERVE" in __import__("os").environ:\n    time.sleep(600)\n'


def transport():
    if len(sys.argv) == 2:
        return stdio_client(StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ)))
    import httpx2 as httpx

    url, certificate, token = sys.argv[1:]
    tls, headers = ssl.create_default_context(cafile=certificate), {"Authorization": f"Bearer {token}"}
    return streamable_http_client(
        url, http_client=httpx.AsyncClient(verify=tls, headers=headers, timeout=120, trust_env=False)
    )


async def main():
    async with Client(transport()) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[0].text

        async def terminal(action, **fields):
            return await call("terminal_use", action=action, **fields)

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {
            "terminal_use",
            "browser_use",
            "computer_use",
            "mobile_use",
            "ios_use",
            "rig_list",
            "rig_close",
            "rig_request_access",
        }
        assert tools["rig_list"].annotations.read_only_hint and tools["rig_close"].annotations.destructive_hint

        await terminal("write_file", path="app/hello.py", content=PROGRAM)
        assert "\nHello\n" in await terminal("exec", command="python3 hello.py", cwd="app")
        await terminal("edit_file", path="app/hello.py", old="Hello", new="Grüße")
        started = await terminal("exec", command="python3 app/hello.py", env={"SERVE": "1"}, background=True)
        process = int(re.search(r"id (\d+)", started)[1])
        while "\nGrüße\n" not in (output := await terminal("process_output", id=process)):
            await asyncio.sleep(0.05)
        assert "Still running" in output
        assert "Ended" in await terminal("process_kill", id=process)

        assert "terminal, ready, yours" in await call("rig_list")
        assert "Closed" in await call("rig_close")
        assert "No rig is open" in await call("rig_list")
    print("done")


asyncio.run(asyncio.wait_for(main(), 120))
