"""Another name for `cxwire.layout`, which programs may import."""

from cxwire.layout import find_root, stack_file, stack_names

__all__ = ["find_root", "stack_file", "stack_names"]
