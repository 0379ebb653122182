"""The trials, which run in this order. The first ones need the deployment as `pulumi up` left it."""

from importlib import import_module

for _topic in ("deployment", "access", "tools", "dialects", "apps", "toolsets", "traffic", "releases"):
    import_module(f"{__name__}.{_topic}")
