"""Fetches IDs from idgend, over TCP and over a Unix socket."""

import json
import socket
from http.client import HTTPConnection


def make_ids(connection: HTTPConnection, count: int) -> list[int]:
    connection.request("GET", f"/ids?count={count}&format=number")
    response = connection.getresponse()
    body = json.load(response)
    if response.status != 200:
        raise RuntimeError(body["message"])
    return body["ids"]


local = HTTPConnection("localhost")
local.sock = socket.socket(socket.AF_UNIX)
local.sock.connect("/run/idgend/idgend.sock")

for connection in (HTTPConnection("127.0.0.1", 7464), local):
    print(*make_ids(connection, 1000), sep="\n")
