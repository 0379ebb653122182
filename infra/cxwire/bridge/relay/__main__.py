"""Runs the service, configured by the environment."""

import os
import sys

import uvicorn

from .server import application
from .settings import Settings, SettingsError

try:
    settings = Settings.read(os.environ)
except SettingsError as error:
    sys.exit(str(error))

uvicorn.run(
    application(settings),
    host=os.environ.get("HOST", "0.0.0.0"),
    port=int(os.environ.get("PORT", "8080")),
    log_level="warning",
    lifespan="off",
    ws="none",
    timeout_keep_alive=620,  # longer than Google's front end keeps a connection, so that end closes it
)
