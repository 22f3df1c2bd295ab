"""This example MCP server is an orders service on a sample SQLite database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

SCHEMA = Path(__file__).resolve().parent / "repository" / "schema.sql"
READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
OrderId = Annotated[str, Field(description="An order's id, such as A-1001")]
server = MCPServer("orders", log_level="WARNING")


@contextmanager
def open_database() -> Iterator[sqlite3.Connection]:
    """Open the sample database in a transaction, and report its errors as tool errors."""
    with closing(sqlite3.connect(Path.home() / "orders.sqlite3")) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.executescript(SCHEMA.read_text(encoding="utf-8"))
        try:
            yield connection
        except sqlite3.Error as error:
            raise ToolError(str(error)) from None


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def run_sql(sql: Annotated[str, Field(description="Such as: SELECT * FROM orders")]) -> dict[str, Any]:
    """Run a query on the orders database. It can only read, and gives at most 100 rows."""
    with open_database() as connection:
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in READ_ACTIONS else sqlite3.SQLITE_DENY
        )
        return {"rows": [dict(row) for row in connection.execute(sql).fetchmany(100)]}


@server.tool(name="api.verifyOrder", annotations=ToolAnnotations(read_only_hint=True))
def verify_order(orderId: OrderId) -> dict[str, Any]:
    """Verify that an order exists, and give its state."""
    with open_database() as connection:
        order = connection.execute("SELECT * FROM orders WHERE id = ?", [orderId]).fetchone()
    if order is None:
        raise ToolError(f"There is no order {orderId}.")
    return dict(order)


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def refund_order(orderId: OrderId, amount: Annotated[float, Field(gt=0)]) -> str:
    """Refund part or all of an order."""
    with open_database() as connection:
        refund = "UPDATE orders SET refunded = refunded + :amount WHERE id = :id AND refunded + :amount <= total"
        if not connection.execute(refund, {"id": orderId, "amount": amount}).rowcount:
            raise ToolError(f"There is no order {orderId} with {amount:g} left to refund.")
    return f"Refunded {amount:g} of order {orderId}."


if __name__ == "__main__":
    server.run()
