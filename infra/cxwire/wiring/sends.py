"""What leaves an app with a call."""

from dataclasses import asdict, dataclass
from typing import Any

ALL_VARIABLES = "$context.variables"


@dataclass(frozen=True, kw_only=True)
class Sends:
    """What the final destination of a call receives, apart from the credential."""

    task: bool = False
    """What the model asks of an agent."""
    conversation: bool = False
    """All that the user and the app have said so far."""
    arguments: bool = False
    """What the model fills in for an operation."""
    variables: tuple[str, ...] = ()
    """The app's variables by name, and built-in values such as `$context.session_id`."""
    any_tool: bool = False
    """Nothing limits which of an MCP server's tools can be run."""

    @property
    def parts(self) -> list[str]:
        """Each thing that leaves, in words."""
        return [
            *["the task"] * self.task,
            *["the arguments"] * self.arguments,
            *(
                "every variable" if each == ALL_VARIABLES else f"the variable {each}"
                for each in self.variables
            ),
            *["the conversation"] * self.conversation,
        ]

    @property
    def words(self) -> str:
        return ", ".join(self.parts) + "; any tool can be run" * self.any_tool

    @property
    def json(self) -> dict[str, Any]:
        return asdict(self) | {"variables": list(self.variables)}
