"""Holds the emulator's replies against Google's discovery documents."""

import json

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.discovery import document


def check_replies(google):
    """Raises on a reply that its method's schema does not allow. Returns the methods that answered."""
    answered = set()
    for exchange in google.log:
        api = next(each for each in google.emulator.services if each.serves(exchange.request))
        if exchange.reply.status == 200 and isinstance(api, GoogleApi):
            version, _, method, _ = api.route(exchange.request)
            if "response" in method:
                document(api.name, version).read(json.loads(exchange.reply.body), method["response"])
            answered.add(method["id"])
    return answered
