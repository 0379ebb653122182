"""Runs the service, configured by the environment."""

import logging
import os
import sys

import uvicorn

from .server import application
from .settings import Settings, SettingsError

try:
    settings = Settings.read(os.environ)
except SettingsError as error:
    sys.exit(str(error))

logging.getLogger("a2a").addHandler(logging.NullHandler())  # its warnings quote messages
uvicorn.run(
    application(settings),
    host=os.environ.get("HOST", "0.0.0.0"),
    port=int(os.environ.get("PORT", "8080")),
    log_level="warning",
    timeout_keep_alive=620,  # longer than Google's front end keeps a connection, so that end closes it
)
