"""`cxwire traffic`."""
