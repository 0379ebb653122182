"""The source folder of the bridge, as Cloud Run builds it. It imports nothing else from cxwire."""
