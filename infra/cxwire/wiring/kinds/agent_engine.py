from typing import Any


def hosted_engine(name: str, remote: Any, stack: Any) -> Any:
    return remote._hosted(name, stack.project_id(remote.project))
