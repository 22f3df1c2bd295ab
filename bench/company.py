"""This module makes up a company's center. At size 10 it has 200 servers, 5,000 tools, 100 roles and 5,000 members."""

from bench.driver import Json
from bench.processes import Center


def build_policy(size: int, url: str, members: int = 0) -> Json:
    """Return a policy in which each role is granted a tenth of the servers, and each member has two roles."""
    server_count = 20 * size
    role_count = 10 * size
    people = [f"user{number}" for number in range(members or 500 * size)]
    roles: Json = {}
    for role in range(role_count):
        role_members = people[role::role_count] + people[(role + 1) % role_count :: role_count]
        if role < 2:
            role_members.append("bench")
        roles[f"r{role}"] = {
            "members": role_members,
            "grants": [{"server": f"s{server}", "up_to": "critical"} for server in range(role % 10, server_count, 10)],
            "approves": [f"s{server}" for server in range(role, server_count, role_count)],
        }
    return {
        "users": {name: {"name": f"成员 {name}"} for name in people} | {"bench": {}, "admin": {"admin": True}},
        "servers": {
            f"s{number}": {"url": f"{url}/25", "owner": people[number], "tools": {"*": "low"}}
            for number in range(server_count)
        },
        "roles": roles,
        "center": {"max_pending": 10_000},
    }


def issue_tokens(center: Center) -> list[str]:
    """Issue a token to each of the company's members, and return them."""
    return center.manage("shell", "-v0", "-c", "from bench.seeding import print_new_tokens; print_new_tokens()").split()
