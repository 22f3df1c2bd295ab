"""Recording many calls quickly, as the gateway would. It runs in the center's `shell`."""

import random

from audit.log import Entry, log_transaction
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.models import Token, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR

BATCH = 2000


def give_tokens() -> None:
    with log_transaction():
        print(
            *(
                issue_token(Token(member=user), by=COMMAND_ACTOR)
                for user in User.objects.filter(username__startswith="user")
            )
        )


def seed(first: int, last: int) -> None:
    pick = random.Random(first)
    for start in range(first, last, BATCH):
        with log_transaction() as log:
            for number in range(start, start + BATCH):
                visit = number // 2000 * 20 + pick.randrange(20)
                member, server = visit % 500, ("up" if visit % 50 == 0 else f"s{visit % 50}")
                note = "申请退款" if number % 50_000 == 1 else "查询订单"
                tool = f"tool{pick.randrange(10)}"
                call = {
                    "actor": f"user{member}",
                    "actor_id": 100 + member,
                    "token_id": member,
                    "host": "claude-code",
                    "session": f"s{visit}",
                    "trace_id": f"{number:032x}",
                    "door": "gateway",
                    "source": "10.0.0.1",
                    "server": server,
                    "tool": tool,
                    "name": f"{server}_{tool}",
                    "type": "tool",
                    "grade": "low",
                    "decision": "allow",
                    "reason": "granted",
                    "arguments_digest": "0" * 32,
                    "arguments": {"order": f"A-{number:07}", "path": f"src/app/{pick.randrange(999)}.py", "note": note},
                }
                started = log.append(Entry("call.started", call))
                ending = {"closes": started, "duration_ms": round(pick.lognormvariate(4, 1), 2), "summary": "done " * 9}
                ending |= {"outcome": "timeout" if number % 5000 == 0 else "ok", "result_tokens": pick.randrange(900)}
                log.append(Entry("call.finished", call | ending | ({"approvers": ["user3"]} if number == 5 else {})))
    rollups.roll_up_new_events()
