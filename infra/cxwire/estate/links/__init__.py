"""The links that a call rests on, checked against the live projects: what is broken, and what is held."""
