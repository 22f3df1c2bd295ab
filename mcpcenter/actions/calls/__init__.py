"""These actions store the state of calls: tickets, skill runs, results, leases, limits and subscriptions."""
