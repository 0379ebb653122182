"""What is read from Google before any resource is registered, so that a refusal leaves nothing half made."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from cxwire.cloud.errors import ApiError
from cxwire.cloud.lookup import checked_numbers
from cxwire.cloud.ownership import MARK, owner_of
from cxwire.cloud.roles import IAM_URL
from cxwire.cloud.secrets import lacks_version
from cxwire.cloud.session import Session
from cxwire.errors import CxwireError
from cxwire.stack import Stack
from cxwire.wiring import Known, wire
from cxwire.wiring.deployer import numbered_projects
from cxwire.wiring.model import Account


@dataclass(frozen=True, kw_only=True)
class Findings:
    """`unread_accounts` may or may not exist: the API that would tell is not enabled yet."""

    known: Known = field(default_factory=dict)
    unread_accounts: Collection[Account] = ()
    warnings: Collection[str] = ()


def preflight(stack: Stack) -> Findings:
    session, draft = Session(), wire(stack)
    known = checked_numbers(stack, session, numbered_projects(stack, draft))
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(lambda account: _is_absent_or_ours(session, account), draft.accounts))
    unread = [account for account, was_read in zip(draft.accounts, read, strict=True) if not was_read]
    return Findings(known=known, unread_accounts=unread, warnings=list(_empty_secrets(stack, session)))


def _is_absent_or_ours(session: Session, account: Account) -> bool:
    """False if that cannot be told. Taking over someone else's would grant it access, and later delete it."""
    try:
        live = session.find(f"{IAM_URL}/projects/{account.project}/serviceAccounts/{account.email}")
    except ApiError as error:
        if error.api_disabled:
            return False
        raise
    if live and owner_of(live) is None:
        raise CxwireError(
            f"The service account {account.email} already exists, and cxwire did not create it.\n"
            f"  Fix: For a caller, use it as it is with `member: {account.member}`. "
            f"To hand it over, put this in its description: {MARK}"
        )
    return True


def _empty_secrets(stack: Stack, session: Session) -> Iterator[str]:
    for name, secret in stack.secrets.items():
        latest = f"projects/{stack.project_id(secret.project)}/secrets/{name}/versions/latest"
        if secret.source == "manual" and lacks_version(session, latest):
            yield f"The secret {name} is empty. After `up`, run `cxwire secret set {name} -s {stack.name}`."
