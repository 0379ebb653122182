"""A service that takes A2A 1.0 over HTTP+JSON and calls one remote agent in that agent's own dialect."""
