"""Finds the kinds of remote and the ways to authenticate: each is one module, and is listed nowhere."""

import importlib
import operator
import pkgutil
from dataclasses import dataclass
from functools import cache, reduce
from typing import Annotated, Any, get_args

from pydantic import Field, GetCoreSchemaHandler

from cxwire.stack.base import Model

KINDS, WAYS = "cxwire.wiring.kinds", "cxwire.wiring.auth"


@cache
def models_in(package: str) -> dict[str, Any]:
    """The models that the package's modules define, by the value of their `kind`."""
    found = {}
    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        for each in vars(importlib.import_module(entry.name)).values():
            is_own = isinstance(each, type) and issubclass(each, Model) and each.__module__ == entry.name
            if is_own and "kind" in each.model_fields:
                found[get_args(each.model_fields["kind"].annotation)[0]] = each
    return found


def union_of(package: str) -> Any:
    return reduce(operator.or_, models_in(package).values())


def moved_to(package: str, name: str) -> Any:
    """A model by its class name, for the modules from which it could once be imported."""
    for model in () if name.startswith("_") else models_in(package).values():
        if model.__name__ == name:
            return model
    raise AttributeError(name)


@dataclass(frozen=True)
class OneOf:
    """Marks a field as any of the package's models. They are imported when a stack is first read."""

    package: str

    def __get_pydantic_core_schema__(self, _source: object, handler: GetCoreSchemaHandler) -> Any:
        return handler.generate_schema(Annotated[union_of(self.package), Field(discriminator="kind")])
