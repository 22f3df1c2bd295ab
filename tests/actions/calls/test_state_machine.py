"""Tickets and skill runs take the same transitions, and no others."""

import pytest
from django.utils.timezone import now

from mcpcenter.actions.calls.state_machine import State, Transition, move, select
from mcpcenter.models import Definition, Run, Ticket, User

ALLOWED = {
    ("held", "APPROVE"): "ready",
    ("held", "REFUSE"): "refused",
    ("held", "WITHDRAW"): "withdrawn",
    ("ready", "CLAIM"): "running",
    ("ready", "REFUSE"): "refused",
    ("ready", "WITHDRAW"): "withdrawn",
    ("ready", "ABANDON"): "done",
    ("running", "RELEASE"): "ready",
    ("running", "FINISH"): "done",
    ("running", "LOSE"): "unknown",
    ("running", "ABANDON"): "done",
}
RUN_STATES = (State.READY, State.RUNNING, State.DONE)
RUN_TRANSITIONS = (Transition.CLAIM, Transition.RELEASE, Transition.FINISH, Transition.ABANDON)


def create_ticket(member, state):
    definition, _created = Definition.objects.get_or_create(pk="f", defaults={"text": "{}"})
    return Ticket.objects.create(member=member, definition=definition, state=state)


def create_run(member, state):
    lease = "process" if state is State.RUNNING else ""
    return Run.objects.create(member=member, started=1, due_at=now(), lease=lease, is_done=state is State.DONE)


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("create", "states", "transitions"),
    [(create_ticket, State, Transition), (create_run, RUN_STATES, RUN_TRANSITIONS)],
    ids=["ticket", "run"],
)
def test_a_transition_is_made_once_and_only_from_the_states_that_allow_it(create, states, transitions):
    member = User.objects.create(username="dev")
    for state in states:
        for transition in transitions:
            row = create(member, state)
            values = {"lease": "process"} if transition is Transition.CLAIM else {}
            target = ALLOWED.get((state, transition.name))

            attempts = [move(select(row), transition, **values) for _ in range(2)]

            assert attempts == [target is not None, False], (state, transition)
            assert select(row).get().current_state == (target or state), (state, transition)
            row.delete()
