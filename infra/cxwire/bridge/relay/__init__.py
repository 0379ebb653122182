"""A service that takes an app's calls, and passes on to one remote only what the stack allows."""
