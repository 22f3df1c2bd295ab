"""A company's center: at size 10, 200 servers, 5,000 tools, 100 roles and 5,000 members."""

from bench.gateways import Center, Json


def policy(size: int, url: str, members: int = 0) -> Json:
    """Each role is granted a tenth of the servers, and each member has two roles."""
    servers, roles, people = 20 * size, 10 * size, [f"user{number}" for number in range(members or 500 * size)]
    held: Json = {
        f"r{role}": {
            "members": people[role::roles] + people[(role + 1) % roles :: roles] + ["bench"] * (role < 2),
            "grants": [{"server": f"s{server}", "up_to": "critical"} for server in range(role % 10, servers, 10)],
            "approves": [f"s{server}" for server in range(role, servers, roles)],
        }
        for role in range(roles)
    }
    return {
        "users": {name: {"name": f"成员 {name}"} for name in people} | {"bench": {}, "admin": {"admin": True}},
        "servers": {
            f"s{number}": {"url": f"{url}/25", "owner": people[number], "tools": {"*": "low"}}
            for number in range(servers)
        },
        "roles": held,
        "center": {"max_pending": 10_000},
    }


def give_tokens(center: Center) -> list[str]:
    return center.manage("shell", "-v0", "-c", "from bench.seeding import give_tokens; give_tokens()").split()
