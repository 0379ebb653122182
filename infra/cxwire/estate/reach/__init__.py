"""Who can really call what a stack has, and who else has power over its apps."""
