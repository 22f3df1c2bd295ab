"""This module fills a center with tokens and recorded calls, quickly. It runs in the center's `shell` command."""

import random

from audit.log import Entry, log_transaction
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.models import Token, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR

BATCH_SIZE = 2000


def print_new_tokens() -> None:
    """Issue a token to each made-up member, and print them all on one line."""
    with log_transaction():
        print(
            *(
                issue_token(Token(member=user), by=COMMAND_ACTOR)
                for user in User.objects.filter(username__startswith="user")
            )
        )


def record_calls(first: int, last: int) -> None:
    """Record the made-up calls numbered from `first` up to `last`, as the gateway would."""
    generator = random.Random(first)
    for start in range(first, last, BATCH_SIZE):
        with log_transaction() as log:
            for number in range(start, start + BATCH_SIZE):
                session = number // 2000 * 20 + generator.randrange(20)
                member = session % 500
                server = "up" if session % 50 == 0 else f"s{session % 50}"
                note = "申请退款" if number % 50_000 == 1 else "查询订单"
                tool = f"tool{generator.randrange(10)}"
                call = {
                    "actor": f"user{member}",
                    "actor_id": 100 + member,
                    "token_id": member,
                    "host": "claude-code",
                    "session": f"s{session}",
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
                    "arguments": {
                        "order": f"A-{number:07}",
                        "path": f"src/app/{generator.randrange(999)}.py",
                        "note": note,
                    },
                }
                started = log.append(Entry("call.started", call))
                outcome = {
                    "closes": started,
                    "duration_ms": round(generator.lognormvariate(4, 1), 2),
                    "summary": "done " * 9,
                }
                outcome |= {
                    "outcome": "timeout" if number % 5000 == 0 else "ok",
                    "result_tokens": generator.randrange(900),
                }
                if number == 5:
                    outcome["approvers"] = ["user3"]
                log.append(Entry("call.finished", call | outcome))
    rollups.roll_up_new_events()
