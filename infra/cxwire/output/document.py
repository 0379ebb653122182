"""The parts of a document. A document is a sequence of blocks, and any writer can print it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from cxwire.output.diagram import Diagram
from cxwire.output.phrases import Text


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Bullet:
    """One entry of a list, with the entries under it, and perhaps a shell command for the reader to copy.

    `lead` is a bullet or a label of our own that stands before it in a terminal.
    """

    text: Text
    details: Sequence["Bullet | Text"] = ()
    _: KW_ONLY
    lead: str = ""
    command: str = ""

    @property
    def items(self) -> list["Bullet"]:
        return [each if isinstance(each, Bullet) else Bullet(each) for each in self.details]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[Text]]
    header: Sequence[Text] = ()


@dataclass(frozen=True)
class Verbatim:
    """Lines that are never wrapped, such as a command or its output."""

    text: str


@dataclass(frozen=True)
class Section:
    """A heading and what is under it. A section with nothing in it is not printed.

    In a terminal, the heading has the `colour`, and the `note` follows it in brackets. `topic` is what
    Markdown's `priority` calls the section, if that is not its title.
    """

    title: Text
    blocks: Sequence["Block"]
    _: KW_ONLY
    colour: str | None = None
    note: Text = ""
    topic: str = ""


Block = Section | Paragraph | Bullet | Table | Verbatim | Diagram
