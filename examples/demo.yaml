# The policy of `serve --demo`, which fills in the paths, and whether this machine has a sandbox.
users:
  dev: {name: Developer}
  ops1: {name: Operator 1}
  ops2: {name: Operator 2}
  auditor: {name: Auditor, auditor: true}
  admin: {name: Administrator, admin: true}

servers:
  repo:
    title: Repository helper
    command: [$python, $repo]
    sandbox: $sandbox
    read_folders: [$examples, $packages]
    env: {PYTHONPATH: $packages}
    shared: true
    owner: ops1
    tools: {read_file: low, search_code: low, create_merge_request: high}
  orders:
    title: Orders service
    command: [$python, $orders]
    sandbox: $sandbox
    read_folders: [$examples, $packages]
    env: {PYTHONPATH: $packages}
    shared: true
    owner: ops2
    tools: {run_sql: low, api.verifyOrder: low, refund_order: high}
    rules:
      - {tool: run_sql, argument: sql, sql_read_only: {dialect: sqlite}}

roles:
  developer:
    members: [dev]
    grants:
      - {server: "*", up_to: low}
      - {server: repo, tools: [create_merge_request]}
  ops:
    members: [ops1, ops2, admin]
    grants:
      - {server: "*", up_to: critical}
    approves: [repo, orders]
