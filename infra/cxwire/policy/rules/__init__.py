"""The rules. `cxwire check`, the policy pack and the pytest helper all apply this one list."""

from cxwire.policy.rules import grants, resources, rule

RULES = tuple(
    each
    for module in (grants, resources, rule)
    for each in vars(module).values()
    if isinstance(each, rule.Rule)
)
