"""A FastMCP server, on the HOST:PORT that its argument gives."""

import sys
from dataclasses import dataclass

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.elicitation import AcceptedElicitation

server = FastMCP("orders", instructions="Quote before ordering.")


@dataclass
class Line:
    item: str
    count: int = 1


@dataclass
class Quote:
    lines: list[Line]
    cents: int


@dataclass
class Customer:
    name: str


@server.tool(annotations={"readOnlyHint": True}, tags={"sales"})
def quote(lines: list[Line], coupon: str | None = None) -> Quote:
    """Price some lines."""
    if coupon:
        raise ToolError(f"The coupon {coupon} has expired")
    return Quote(lines, 250 * sum(line.count for line in lines))


@server.tool
def successor(number: int) -> int:
    """Add one."""
    return number + 1


@server.tool
async def greet(context: Context) -> str:
    """Ask who is there."""
    # mypy sees only the first of the overloads, because FastMCP has docstrings between them.
    answer = await context.elicit("Who is there?", Customer)  # type: ignore[arg-type]
    return f"Hello, {answer.data}" if isinstance(answer, AcceptedElicitation) else "Nobody"


@server.tool
async def slogan(context: Context) -> str:
    """Have the agent's model write a slogan."""
    return f"Slogan: {(await context.sample('Write a slogan.')).text}"


@server.tool
async def use(db: str, context: Context) -> str:
    """Select a database for the rest of the session."""
    await context.set_state("db", db)
    return f"Using {db}"


@server.tool
async def current(context: Context) -> str:
    """Name the selected database."""
    return await context.get_state("db") or "production"


@server.tool
async def drop(table: str, context: Context) -> str:
    """Drop a table of the selected database."""
    return f"Dropped {await current(context)}.{table}"


@server.resource("orders://terms")
def terms() -> str:
    """The terms of sale."""
    return "Net 30 — no returns"


@server.resource("orders://order/{number}")
def order(number: int) -> str:
    """One order."""
    return f"Order {number} has shipped"


@server.prompt
def apologise(customer: str) -> str:
    """Draft an apology."""
    return f"Apologise to {customer} for the delay."


if __name__ == "__main__":
    host, port = sys.argv[1].split(":")
    # The banner looks for a newer release on the Internet.
    server.run(transport="http", host=host, port=int(port), show_banner=False)
