"""How a validator says no."""

from cxwire.document import KeyPath


class Refusal(ValueError):
    """`path` leads from the value being checked to the key at fault."""

    def __init__(self, cause: str, fix: str, path: KeyPath = ()) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.path = cause, fix, path

    def below(self, *keys: str | int) -> "Refusal":
        return Refusal(self.cause, self.fix, (*keys, *self.path))
