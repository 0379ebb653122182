"""The line of the stack file that each subject comes from."""

from cxwire.document import KeyPath
from cxwire.policy.bindings import wanted
from cxwire.policy.inventory import Inventory
from cxwire.policy.owned import in_ces


def places(inventory: Inventory) -> dict[str, KeyPath]:
    wiring = inventory.wiring
    found = {each.resource.full_name: each.path for each in wiring.accounts}
    found |= {each.resource.full_name: each.path for each in wiring.secrets.values()}
    found |= {each.resource.full_name: each.path for each in wiring.hosted}
    found |= {in_ces(app.name): ("apps", key) for key, app in wiring.studio.items()}
    found |= {in_ces(tool.name): tool.path for tool in wiring.all_tools}
    found |= {subject: grant.because[0].path for subject, grant in inventory.grants.items()}
    for connection in reversed(wiring.connections):
        path = connection.path if connection.from_app else (*connection.path, connection.target.name)
        found |= {wanted(grant).subject: path for grant in connection.grants}
    return found
