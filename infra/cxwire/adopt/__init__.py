"""An existing app -> entries for a stack file. It reads, and changes nothing in the cloud."""

from cxwire.adopt.adoption import Adoption, adopt

__all__ = ["Adoption", "adopt"]
