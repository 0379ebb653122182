"""The real engine and Google's real provider, under faults."""

import re

import pytest

from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.faults import ExpiredToken, OrganizationPolicy, Rival, SlowPrincipals, bad_day
from tests.faults.trial import CAUSES, disturbed, facts, fresh_project, run_trial

pytestmark = pytest.mark.engine


def test_up_outlasts_a_rival_a_slow_principal_and_a_repeated_request(tmp_path, undisturbed):
    rival, slow, engines = Rival(0), SlowPrincipals(0, seconds=8), []

    def lose_the_first_engine(request, proceed):
        reply = proceed()
        if request.method == "POST" and request.path.endswith("/reasoningEngines"):
            engines.append(reply)
            if len(engines) == 1:
                raise Rejection("UNAVAILABLE", "The reply was lost.")
        return reply

    with fresh_project(tmp_path) as deployed:
        deployed.run("pulumi preview")  # the stack has no state yet
        with disturbed(deployed, rival, slow, lose_the_first_engine):
            deployed.up()
            assert "is left from an interrupted run" in deployed.up().output
        assert slow.struck
        assert facts(deployed, rival) == undisturbed.result()
        assert len(engines) == 2
        assert rival.tools
        assert {grant[0] for grant in rival.grants} == {grant[0] for grant in deployed.grants()}

        deployed.run("pulumi stack rm --yes --force --preserve-config")
        deployed.run("pulumi stack init dev")
        deployed.run("pulumi preview")  # no state again, and now the marked resources exist


def test_a_fault_that_stops_a_run_is_named_and_the_next_run_goes_on(tmp_path, undisturbed):
    faults = {
        "organization policy": OrganizationPolicy(0, "group:"),
        "expired token": ExpiredToken(0, writes=0),
    }
    with fresh_project(tmp_path) as deployed:
        for cause, fault in faults.items():
            with disturbed(deployed, fault):
                stopped = deployed.up(expect=255)
            assert re.search(CAUSES[cause], stopped.output), stopped.output
            assert "Traceback" not in stopped.output
        deployed.up()
        assert facts(deployed) == undisturbed.result()


def test_a_seeded_bad_day_converges(tmp_path, undisturbed):
    trial = run_trial(tmp_path, bad_day(7))
    assert trial.struck
    assert (trial.ending != "unexplained", trial.second_code) == (True, 0), trial.output
    assert trial.facts == undisturbed.result()
