# The policy of `serve --demo`, which fills in the paths, and whether this machine has a sandbox.
users:
  dev: {name: Developer}
  ops1: {name: Operator 1}
  ops2: {name: Operator 2}
  auditor: {name: Auditor, auditor: true}
  admin: {name: Administrator, admin: true}
  checker: {kind: service}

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

skills:
  propose_refund:
    description: Verify an order, read its refund policy, and open a merge request that proposes a refund.
    inputs: {order: {type: string, description: "An order's id, such as A-1001"}}
    steps:
      - {id: verify, server: orders, tool: api.verifyOrder, arguments: {orderId: {from: inputs.order}}}
      - {id: note, server: repo, tool: read_file, arguments: {path: {from: steps.verify.structuredContent.note}}}
      - id: propose
        server: repo
        tool: create_merge_request
        arguments:
          title: {from: "join(' ', ['Refund', steps.verify.structuredContent.item])"}
          source_branch: {from: inputs.order}
    output: steps.propose.content[0].text
  check_order:
    description: Verify an order and read its note.
    inputs: {order: {type: string, description: "An order's id, such as A-1001"}}
    steps:
      - {id: verify, server: orders, tool: api.verifyOrder, arguments: {orderId: {from: inputs.order}}}
      - {id: note, server: repo, tool: read_file, arguments: {path: {from: steps.verify.structuredContent.note}}}
    output: steps.note.content[0].text

checks:
  order_is_there:
    skill: check_order
    account: checker
    inputs: {order: A-1001}
    expect: ["steps.verify.structuredContent.item == 'Keyboard'"]

roles:
  developer:
    members: [dev, checker]
    grants:
      - {skills: [propose_refund]}
      - {server: "*", up_to: low}
      - {server: repo, tools: [create_merge_request]}
  ops:
    members: [ops1, ops2, admin]
    grants:
      - {server: "*", up_to: critical}
    approves: [repo, orders]
