"""Promise 5 holds under any order of events, checked against a model that knows only who has approved what."""

from collections import Counter
from itertools import count

from django.utils.timezone import now
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from bench.ports import free_port
from mcpcenter.actions import approvals
from mcpcenter.actions.calls import leases
from mcpcenter.models import Approval, Lease, Ticket, Tool
from tests.support.hosts import get_text, get_ticket
from tests.support.waiting import wait_until

REQUIRED_APPROVALS = {"refund": 1, "drop_table": 2}
RECENT_TICKET = st.integers(0, 2)


def test_no_call_runs_twice_unapproved_or_altered(center, shop):
    apis = {user: center.api(user) for user in ("ops1", "ops2", "ops3", "dev", "admin")}
    serial = count()
    seen = Counter()
    center.apply({"center": {"max_pending": 1000}})

    class Tickets(RuleBasedStateMachine):
        """Each ticket is for other arguments, so the server's list of calls tells which has run."""

        @initialize()
        def begin(self):
            shop.calls.clear()
            self.asked = {}
            self.approvers = {}
            self.dead = set()
            self.checked = 0
            self.sign_in()
            for name in ("refund", "refund", "drop_table"):
                self.call(name)
            for which in range(3):
                self.verdict(which, "ops2", "approve")

        def sign_in(self):
            token = apis["ops1"].post("/tokens/", json={"kind": "host"}).json()
            self.token_id = token["id"]
            self.host = center.host(token=token["token"])

        def ticket(self, which):
            return list(self.asked)[-1 - which]

        def end(self, tickets):
            self.dead |= set(tickets)

        @rule(name=st.sampled_from(list(REQUIRED_APPROVALS)))
        def call(self, name):
            arguments = {"order": "a", "amount": next(serial)} if name == "refund" else {"table": str(next(serial))}
            ticket = get_ticket(self.host.call(f"shop_{name}", **arguments))
            self.asked[ticket] = (name, arguments)
            self.approvers[ticket] = set()

        @rule(
            which=RECENT_TICKET,
            who=st.sampled_from(["ops2", "ops3", "ops1", "dev"]),
            verb=st.sampled_from(["approve"] * 3 + ["reject"]),
        )
        def verdict(self, which, who, verb):
            ticket = self.ticket(which)
            accepted = apis[who].post(f"/approvals/{ticket}/{verb}/").is_success
            if verb == "approve" and who in ("ops2", "ops3"):
                self.approvers[ticket].add(who)
            elif verb == "reject" and accepted:
                self.end([ticket])

        @rule(which=RECENT_TICKET)
        def withdraw(self, which):
            apis["ops1"].post(f"/approvals/{self.ticket(which)}/withdraw/")
            self.end([self.ticket(which)])

        @rule(which=RECENT_TICKET, swept=st.booleans())
        def expire(self, which, swept):
            Ticket.objects.filter(pk=self.ticket(which)).update(due_at=now())
            Approval.objects.filter(pk=self.ticket(which)).update(decide_by=now())
            if swept:
                approvals.expire_approvals()
            self.end([self.ticket(which)])

        @rule()
        def revoke(self):
            apis["ops1"].post(f"/tokens/{self.token_id}/revoke/").raise_for_status()
            self.end(self.asked)
            self.sign_in()

        @rule()
        def redefine(self):
            shop.tools["refund"]["inputSchema"]["properties"]["more"] = {"const": next(serial)}
            center.rediscover()
            tool = Tool.objects.get(name="refund")
            apis["admin"].patch(f"/tools/{tool.pk}/", json={"fingerprint": tool.seen_id}).raise_for_status()
            self.end(ticket for ticket, (name, _) in self.asked.items() if name == "refund")

        @rule(which=RECENT_TICKET, times=st.integers(1, 3))
        def resume(self, which, times):
            for call in [self.host.start("center_continue", ticket=self.ticket(which)) for _ in range(times)]:
                call.result()

        @rule(which=RECENT_TICKET)
        def repeat(self, which):
            name, arguments = self.asked[self.ticket(which)]
            self.host.call(f"shop_{name}", **arguments)

        @rule(which=RECENT_TICKET)
        def crash(self, which):
            """The process dies once the server has the call, and another closes what it left open."""
            ticket = self.ticket(which)
            before = len(shop.calls)
            shop.is_stalling = True
            resumed = self.host.start("center_continue", ticket=ticket)
            wait_until(lambda: resumed.done() or len(shop.calls) > before)
            if not resumed.done():
                leases.release(Lease(id=center.runtime.leases.current_id, floor=0))
                seen["crashes"] += 1
            shop.is_stalling = False
            resumed.result()

        def teardown(self):
            for which in range(len(self.asked)):
                self.resume(which, 1)
            self.each_run_was_approved_as_it_ran()

        @invariant()
        def each_run_was_approved_as_it_ran(self):
            ran = [(call["name"], call["arguments"]) for call in shop.calls]
            for run in ran[self.checked :]:
                [ticket] = [ticket for ticket, asked in self.asked.items() if asked == run]
                assert ran.count(run) == 1
                assert ticket not in self.dead
                assert len(self.approvers[ticket]) >= REQUIRED_APPROVALS[run[0]]
                seen["runs"] += 1
            self.checked = len(ran)

    limits = {"max_examples": 40, "stateful_step_count": 12, "phases": [Phase.generate]}
    run_state_machine_as_test(Tickets, settings=settings(**limits, suppress_health_check=list(HealthCheck)))
    assert seen["runs"] > seen["crashes"] > 0


def test_fifty_continues_across_two_processes_run_it_once(installed, shop):
    installed.apply(shop.policy())
    token = installed.token("ops1")
    port = free_port()
    urls = [installed.url, f"http://127.0.0.1:{port}"]
    installed.serve()
    installed.serve(port=port)
    hosts = [installed.host(token=token, url=url) for url in urls]
    ticket = get_ticket(hosts[0].call("shop_refund", order="a", amount=1))
    installed.approve(ticket, "ops2")
    continues = [host.start("center_continue", ticket=ticket) for host in hosts * 25]
    assert {get_text(each.result()) for each in continues} == {"refund done"}
    assert len(shop.calls) == 1
