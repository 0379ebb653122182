"""Random sequences of edits, releases, failures and Pulumi's options, and the rule that they must all keep.

`drafts` draws what the stacks declare, and `vendors` answers for the third parties. `steps` does one thing at
a time, as a stack's owner or a console user. After each, `seals` makes every call of every version that is
served or held, and compares it with the call as it was released. `leftovers` looks, at the end, for access
that nothing needs. scripts/series runs many seeds.
"""
