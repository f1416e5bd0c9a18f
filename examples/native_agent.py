"""A native agent: it chimes, then echoes the caller. The # key hangs up."""

import argparse
import asyncio
import json
import math
import struct

from websockets.asyncio.server import ServerConnection, serve


def chime(rate: int) -> bytes:
    """Half a second at 880 Hz, as little-endian PCM16."""
    count = rate // 2
    wave = (math.sin(math.tau * 880 * n / rate) * (1 - n / count) for n in range(count))
    return struct.pack(f"<{count}h", *(round(8000 * sample) for sample in wave))


async def converse(call: ServerConnection) -> None:
    start = json.loads(await call.recv())
    await call.send(chime(start["output_rate"]))  # All at once: the engine paces it.
    await call.send(json.dumps({"action": "mark", "name": "chime"}))

    echoing = False
    async for message in call:
        if isinstance(message, bytes):  # 20 ms of what this agent hears.
            if echoing:
                await call.send(message)
            continue
        event = json.loads(message)
        print(start["session_id"], event, flush=True)
        if event["event"] == "mark":  # The chime is over.
            echoing = True
        elif event["event"] == "dtmf" and event["digit"] == "#":
            await call.send(json.dumps({"action": "hangup"}))


async def main(port: int) -> None:
    async with serve(converse, "127.0.0.1", port) as server:
        for socket in server.sockets:
            print(f"listening on ws://127.0.0.1:{socket.getsockname()[1]}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000)
    asyncio.run(main(parser.parse_args().port))
