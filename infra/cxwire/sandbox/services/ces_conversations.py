"""CX Agent Studio: reading an app's conversations. The sandbox's own sessions record none."""

from cxwire.sandbox.emulator.collection import Collection
from cxwire.sandbox.services import ces

Collection(methods=f"{ces.APPS}.conversations", permissions="ces.conversations", nested=True).serve(
    ces.api, "get list"
)
