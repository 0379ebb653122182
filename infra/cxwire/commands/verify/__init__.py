"""Compares the live projects with a stack. It changes nothing, and reads no Pulumi state."""
