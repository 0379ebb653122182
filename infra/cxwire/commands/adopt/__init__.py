"""An existing app -> entries for a stack file. It reads, and changes nothing in the cloud."""
