"""An endpoint that does nothing, on the server of `adbandit serve`.

python -m benchmarks.on_kafka.empty KIND --http-port N
"""

import sys

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from consumer.web.http import server


async def bare(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


async def nothing(request: Request) -> Response:
    return Response()


APPS = {"bare": bare, "starlette": Starlette(routes=[Route("/{path:path}", nothing, methods=["GET", "POST"])])}

if __name__ == "__main__":
    server.run(APPS[sys.argv[1]], server.listen("127.0.0.1", int(sys.argv[-1]), None))
