"""Serves the labelling page on the loopback address, until it is interrupted."""

import logging
import secrets
import socket
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn

from hsb_core.errors import DataError, HsbError
from hsb_core.labelling.access import guarded
from hsb_core.labelling.assistant import Assistant
from hsb_core.labelling.folder import Folder
from hsb_core.labelling.routes import Routes
from hsb_core.labelling.session import recipe_for_strokes
from hsb_core.labelling.trainer import Trainer

HOST, USUAL_PORT = "127.0.0.1", 8742
_log = logging.getLogger("hsb")


def serve(
    root: Path,
    recipe: str,
    plugins: Sequence[Path],
    port: int | None,
    announce: Callable[[str], object],
    opens_browser: bool,
) -> None:
    if not root.is_dir():
        raise DataError(f"{root}: is not a folder; name the folder that holds the images")
    loaded = recipe_for_strokes(recipe)

    def open_folder() -> tuple[Assistant, Trainer]:
        folder = Folder(root)
        trainer = Trainer(folder.root, folder.files.folder / "model", recipe, plugins)
        return Assistant(folder, loaded), trainer

    routes, token = Routes(open_folder), secrets.token_urlsafe(24)

    def notice_compiling(record: logging.LogRecord) -> bool:
        routes.is_compiling |= record.getMessage().startswith("Compiling")
        return True

    config = uvicorn.Config(
        guarded(routes.app(), token),
        log_level="error",  # Its log of requests would show the token.
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    with _listening(port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        announce(address)
        _log.info("Open that address to label %s. Ctrl-C stops; every stroke is saved.", root)
        if opens_browser:
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        _log.addFilter(notice_compiling)
        try:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
        finally:
            _log.removeFilter(notice_compiling)
            routes.close()


def _listening(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((HOST, USUAL_PORT))
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as problem:
        cause = str(problem.strerror).partition(" (")[0]
        raise HsbError(f"--port {port}: {cause}; choose another") from None
