"""The ways to authenticate to a third party, one module each."""
