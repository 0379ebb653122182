"""What a reviewer reads: a stack's plan, and how it differs from an earlier one."""
