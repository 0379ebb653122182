"""Wiring -> Pulumi resources. `Connections` is the component; `deploy_stack` is the whole program."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cxwire.deploy.connections import Connections
    from cxwire.deploy.program import deploy_stack
else:

    def __getattr__(name: str) -> object:
        """Imported on first use, since the process that hosts the providers needs neither."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.program"), name)


__all__ = ["Connections", "deploy_stack"]
