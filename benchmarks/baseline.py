#!/usr/bin/env python3
"""The same job as a good Python service would do it: aiohttp, uvloop and CuPy, in one process, with no access log.

With --bare it is the limit for transfers instead: a socket that discards uploads, and sends downloads from memory.
"""

import argparse
import json
import re
import socket
import sys
from typing import Any


def serve_python(listener: socket.socket) -> None:
    import cupy
    import numpy
    import uvloop
    from aiohttp import web

    buffers: dict[str, Any] = {}
    start, end = cupy.cuda.Event(), cupy.cuda.Event()

    async def create(request: web.Request) -> web.Response:
        name = str(len(buffers))
        buffers[name] = cupy.asarray(numpy.array(json.loads(await request.read())["data"], dtype=numpy.float32))
        return web.json_response({"id": name}, status=201)

    async def read(request: web.Request) -> web.Response:
        return web.json_response({"data": buffers[request.match_info["id"]].get().tolist()})

    async def scale(request: web.Request) -> web.Response:
        fields = json.loads(await request.read())
        array = buffers[fields["buffer"]]
        start.record()
        array *= fields["factor"]
        end.record()
        end.synchronize()
        return web.json_response(
            {"buffer": fields["buffer"], "elapsed_us": 1e3 * cupy.cuda.get_elapsed_time(start, end)}
        )

    app = web.Application(client_max_size=1 << 28)
    app.add_routes([web.post("/buffers", create), web.get("/buffers/{id}", read), web.post("/kernels/scale", scale)])
    web.run_app(app, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop())


def serve_bare(listener: socket.socket) -> None:
    """`GET /N` sends N bytes, and a PUT's body is dropped."""
    piece = memoryview(bytearray(2 << 20))
    # No byte is sent twice: a download cannot come from the CPU's cache.
    stored = memoryview(b"x" * (1 << 30))
    while True:
        with listener.accept()[0] as connection:
            head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
            stated = re.search(rb"content-length: (\d+)", head)
            left = int(stated[1]) - len(body) if stated else 0
            while left > 0:
                left -= connection.recv_into(piece)
            left = 0 if stated else int(head.split()[1][1:])
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % left)
            while left > 0:
                left -= connection.send(stored[-left:][: len(piece)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bare", action="store_true")
    serve = serve_bare if parser.parse_args().bare else serve_python
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    serve(listener)


if __name__ == "__main__":
    main()
