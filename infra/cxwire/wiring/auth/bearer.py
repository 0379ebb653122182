"""A bearer token from one of the app's variables."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cxwire.stack.auth import SELECTS
from cxwire.stack.values import Variable, not_a_key
from cxwire.wiring.extension import AuthMethod
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import Authentication


class BearerAuth(AuthMethod):
    """A token that the session already holds."""

    kind: Literal["bearer"] = Field(description=SELECTS)
    variable: Annotated[Variable, AfterValidator(not_a_key)] = Field(
        description="The app variable that holds the token."
    )

    def authentication(self, scope: Scope) -> Authentication:
        return Authentication(
            label=f"bearer token, from the variable {self.variable}",
            config={"bearerTokenConfig": {"token": f"$context.variables.{self.variable}"}},
            scheme={"httpAuthSecurityScheme": {"scheme": "Bearer"}},
            variables=(self.variable,),
        )
