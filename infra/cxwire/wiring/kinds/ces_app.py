from cxwire.wiring.names import CES_URL, app_name

__all__ = ["CES_URL", "app_name"]
