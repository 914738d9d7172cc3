"""A web application that opens its generator at import, before the server forks."""

import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import idgen

generator = idgen.Generator(os.environ["REGISTRIES"])


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [idgen.to_text(generator.next()).encode()]
