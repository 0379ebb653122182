"""`cxwire check`"""

import click

from cxwire.commands.options import format_option, show, show_json, stack_option, tell
from cxwire.errors import InputError


@click.command()
@stack_option(required=False)
@format_option("github")
def check(stack_name: str | None, output_format: str) -> None:
    """Run the real program offline, and apply the policy to what it registers.

    It needs no credentials and no Pulumi engine. Without -s, it checks every stack.
    Advice, and what cannot be judged before deployment, never fail it.

    \b
    Examples:
      cxwire check
      cxwire check -s prod --format json
      cxwire check --format github
    """
    from cxwire.layout import find_root, stack_file, stack_names

    root = find_root()
    if stack_name:
        stack_file(stack_name, root)
    names = stack_names(root)
    checked = [stack_name] if stack_name else names
    if not checked:
        raise InputError("There is no stack in stacks/.", "Add one, such as stacks/dev.yaml.")

    from cxwire.policy.offline import record_all

    started = record_all(root, [*checked, *names])  # first, so that the programs run during these imports

    from cxwire.policy import report
    from cxwire.policy.survey import survey

    surveyed = survey(root, [*checked, *names], started)
    for text in surveyed.printed:
        tell(text)
    try:
        findings = surveyed.findings(stack_name)
    except InputError as error:
        for problem in error.problems if output_format == "github" else ():
            show(problem.annotation("stack file or program"))
        raise
    if output_format == "json":
        show_json(report.as_json(findings, checked))
    else:
        show((report.as_annotations if output_format == "github" else report.as_text)(findings, checked))
    if any(finding.fails for finding in findings):
        raise click.exceptions.Exit(1)
