"""`serve`: an HTTP server that speaks MLflow's scoring protocol."""

import asyncio
import json
import logging
import socket
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from importlib import metadata
from ipaddress import ip_address

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..problem.errors import StackyardError
from ..settings import Settings
from .following import Follower
from .inputs import load_plugins
from .invocations import RequestError, for_callers
from .observer import Observer
from .predicting import find_version, split_model_reference
from .services import connect

# Handing a request to a thread takes about as long as predicting a row.
_INLINE_BYTES = 8192
_BATCHES_AT_ONCE = 2
_SHUTDOWN_SECONDS = 3
_log = logging.getLogger(__name__)


def serve(
    reference: str | None,
    settings: Settings,
    host: str,
    port: int,
    most_megabytes: int,
    observer: Observer,
) -> None:
    """Answer requests until the process is told to stop."""
    load_plugins(settings)
    with _listen(host, port) as listener, connect() as services:
        registry, version = find_version(services, reference, settings.name)
        follower = Follower(registry, version, split_model_reference(reference or "")[1], observer)
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            observer.warn(f"There is no login: whoever reaches port {port} can use the model.")
        shown = f"[{address}]" if ":" in address else address
        observer.note(f"Serving {version} at http://{shown}:{port}/invocations")
        with ThreadPoolExecutor(_BATCHES_AT_ONCE) as batches, follower.following():
            config = uvicorn.Config(
                _Endpoints(follower, batches, most_megabytes, observer).application(),
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise StackyardError(
            f"Cannot listen on {host} port {port}: {error}. Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@dataclass(frozen=True, eq=False)
class _Endpoints:
    follower: Follower
    batches: Executor
    most_megabytes: int
    observer: Observer

    def application(self) -> Starlette:
        alive = Response("\n", media_type="application/json")
        version = Response(metadata.version("mlflow"), media_type="application/json")
        return Starlette(
            routes=[
                Route("/invocations", self.invocations, methods=["POST"]),
                Route("/model", self.model),
                Route("/ping", alive, methods=["GET"]),
                Route("/health", alive, methods=["GET"]),
                Route("/version", version, methods=["GET"]),
            ]
        )

    async def model(self, _request: Request) -> Response:
        version = self.follower.served.version
        return JSONResponse({"name": version.name, "version": version.number})

    async def invocations(self, request: Request) -> Response:
        try:
            body, kind = await self._body(request), request.headers.get("content-type", "")
            served = self.follower.served
            if served.version.is_ours and len(body) <= _INLINE_BYTES:
                status, answer, kind = served.invoke(body, kind)
            else:
                loop = asyncio.get_running_loop()
                running = loop.run_in_executor(self.batches, served.invoke, body, kind)
                status, answer, kind = await running
        except RequestError as error:
            return _refusal(error.status, str(error))
        except (StackyardError, UnicodeError, ClientDisconnect) as error:
            return _refusal(HTTPStatus.BAD_REQUEST, for_callers(str(error)))
        except Exception as error:
            _log.exception("A request failed")
            self.observer.warn(f"A request failed with {type(error).__name__}: {error}")
            message = f"The model failed with {type(error).__name__}. See the server's log."
            return _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, message)
        return Response(answer, status, {"X-Model-Version": str(served.version.number)}, kind)

    async def _body(self, request: Request) -> bytes:
        """A declared length is refused before any of the body is read."""
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self.most_megabytes * 2**20:
            raise RequestError(
                f"A request may have {self.most_megabytes} MB. Send the rows in parts, or raise "
                "--max-request-mb.",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )


def _refusal(status: HTTPStatus, message: str) -> Response:
    code = "INTERNAL_ERROR" if status is HTTPStatus.INTERNAL_SERVER_ERROR else "BAD_REQUEST"
    # Not `JSONResponse`, which cannot encode every character that JSON can hold.
    text = json.dumps({"error_code": code, "message": message})
    return Response(text, status, media_type="application/json")
