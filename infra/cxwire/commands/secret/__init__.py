"""Giving a `source: manual` secret a value. `checks` has what a value must pass before it is stored."""
