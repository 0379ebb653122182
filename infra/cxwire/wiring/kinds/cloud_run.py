from typing import Any


def custom_audience(remote: Any) -> Any:
    return remote.audience
