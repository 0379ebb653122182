"""The kinds of remote, one module each: its keys, how it is called, and what hosting it needs."""
