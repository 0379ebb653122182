"""The rules. `cxwire check`, the policy pack and the pytest helper all apply this one table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cxwire.policy.bindings import Binding
from cxwire.policy.checks import across, foreign, grants, resources
from cxwire.policy.inventory import Docket, Inventory
from cxwire.policy.owned import Possession
from cxwire.policy.registered import Registered
from cxwire.policy.unknown import Undecided


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`each` maps a type of item to its check; `whole` is for a rule that needs all the resources at once.

    `handed_over`: it also applies to manual grants and tool files. `across`: it compares stacks.
    `spares_held`: it does not apply to what the stack has dropped and a deployment still holds.
    """

    id: str
    severity: Literal["error", "advice"] = "error"
    reason: str
    fix: str
    each: Mapping[type, Callable[[Any, Docket], str | None]] = field(default_factory=dict)
    whole: Callable[[Inventory], Iterator[tuple[str, str | Undecided]]] | None = None
    handed_over: bool = False
    across: bool = False
    spares_held: bool = False


UNUSED_WAIVER = Rule(
    id="unused-waiver",
    severity="advice",
    reason="A waiver that matches nothing would silently accept a later change.",
    fix="Remove it, or copy the rule and the subject from the finding.",
)
HELD = Rule(
    id="held-access",
    severity="advice",
    reason="What the stack has dropped stays for as long as a tool uses it.",
    fix="Release the app, then deploy again.",
)
BROAD_WAIVER = Rule(
    id="broad-waiver",
    reason="A waiver that names so little would accept findings that nobody has seen.",
    fix="State the role, and the member or the resource, in the program and in the waiver.",
)
UNSEEN = Rule(
    id="unseen",
    severity="advice",
    reason="The rules cannot follow everything that a program can do.",
    fix="Review it by hand, then waive it.",
    each={Registered: foreign.unjudged},
)

RULES = (
    Rule(
        id="authoritative-iam",
        reason="An IAM Binding or Policy wipes the grants of other stacks and teams.",
        fix="Use one IamMember resource for each grant.",
        each={Registered: resources.authoritative_iam},
    ),
    Rule(
        id="public-member",
        reason="`allUsers`, a public mail domain or a whole identity pool admits people whom nobody chose.",
        fix="Name who may call under `callers`.",
        each={Binding: grants.public_member, Registered: foreign.public_list},
        handed_over=True,
    ),
    Rule(
        id="iam-check-off",
        reason="A service or a web widget with its IAM check off is public, whatever is granted.",
        fix="Remove the setting, and name who may call under `callers`.",
        each={Registered: resources.iam_check_off},
    ),
    Rule(
        id="basic-role",
        reason="A basic role holds permissions in every service.",
        fix="Grant a predefined role for the one job.",
        each={Binding: grants.basic_role},
    ),
    Rule(
        id="role-not-allowed",
        reason="A role that no connection uses should be a deliberate choice.",
        fix="Add it to `allowed_roles` in the stack file, or remove the grant.",
        each={Binding: grants.role_not_allowed},
        spares_held=True,
    ),
    Rule(
        id="widened-role",
        reason="cxwire's custom roles are allowed because each holds one permission.",
        fix="Give your role another id, and add it to `allowed_roles`.",
        each={Registered: resources.widened_role},
    ),
    Rule(
        id="project-wide-role",
        reason="On a whole project, invoking, reading secrets or creating tokens reaches all its resources.",
        fix="Grant it on the one service, secret or account.",
        each={Binding: grants.project_wide_role},
    ),
    Rule(
        id="unlisted-project",
        reason="A stack may grant only in the projects that it lists.",
        fix="Name a listed project in the grant, or add this one to `projects`.",
        each={Binding: grants.unlisted_project},
        spares_held=True,
    ),
    Rule(
        id="missing-grant",
        reason="A connection without its grant fails at its first call.",
        fix="Give the whole stack to `Connections`, or write `grant: manual` if another team grants it.",
        whole=grants.missing_grants,
    ),
    Rule(
        id="stray-grant",
        reason="Every app in a project shares its service agent, and so gains what that is granted.",
        fix="Declare the connection in the stack file, or remove the grant.",
        each={Binding: grants.stray_grant},
        spares_held=True,
    ),
    Rule(
        id="unexplained-grant",
        reason="Whoever holds a connection's role can call, or read a key, and the plan does not show it.",
        fix="Declare the member under `callers` in the stack file, or remove the grant.",
        each={Binding: grants.unexplained_grant},
        spares_held=True,
    ),
    Rule(
        id="stray-tool",
        reason="A tool sends conversations to its address, and the plan shows only the stack's own.",
        fix="Declare the call in the stack file, and remove the resource.",
        each={Registered: foreign.stray_tool},
    ),
    Rule(
        id="repeated-grant",
        reason="Two resources share one binding, so removing either revokes it.",
        fix="Keep one, then run `pulumi up --refresh` to restore the binding.",
        whole=grants.repeated_grants,
    ),
    Rule(
        id="account-key",
        reason="A service account key never expires, and is kept in Pulumi's state.",
        fix="Use `impersonators` or Workload Identity Federation.",
        each={Registered: resources.account_key},
    ),
    Rule(
        id="api-disabled-on-destroy",
        reason="Others in the project may depend on the API.",
        fix="Set `disable_on_destroy=False`.",
        each={Registered: resources.api_disabled},
    ),
    Rule(
        id="plain-secret",
        reason="A value that is not marked secret is readable in the state and in previews.",
        fix="Keep it under `secrets` in the stack file, or wrap it in `pulumi.Output.secret`.",
        each={Registered: resources.plain_secret},
    ),
    Rule(
        id="open-identity-provider",
        reason="Without a repository condition, any repository's workflow can sign in.",
        fix="Require `assertion.repository == 'OWNER/NAME'` in `attribute_condition`.",
        each={Registered: resources.open_identity_provider},
    ),
    Rule(
        id="two-owners",
        reason="Removing a grant, secret, account, service, app or tool from one stack takes it from both.",
        fix="Keep it in one stack. In the other, use `grant: manual`, `source: existing` or `member`.",
        each={Binding: across.two_owners, Possession: across.two_owners},
        spares_held=True,
        across=True,
    ),
    Rule(
        id="reaches-production",
        reason="Another stack's identities must not reach a project of a production stack.",
        fix="Give each stack its own projects and identities.",
        each={Binding: across.reaches_production},
        handed_over=True,
        across=True,
    ),
    Rule(
        id="wide-role",
        severity="advice",
        reason="The role in Google's guide is wider than the call needs.",
        fix="Try `access: narrow` on the app or remote that is called.",
        each={Binding: grants.wide_role},
        handed_over=True,
    ),
    Rule(
        id="key-in-query",
        severity="advice",
        reason="URLs are written to logs, keys included.",
        fix="Use `header` in place of `query`, if the remote accepts that.",
        each={Registered: resources.key_in_query},
        handed_over=True,
    ),
    HELD,
    BROAD_WAIVER,
    UNUSED_WAIVER,
    UNSEEN,
)
