"""Places where a model gets stuck, for recovery.py. They are model-written. Every third was kept aside in tuning."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    tool: str | None  # None for a reply with no call
    args: dict | str
    output: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Wall:
    task: str
    tools: str  # with spaces between them
    steps: list[Step]  # the model goes round these
    settings: dict = field(default_factory=dict)
    calls_a_message: int = 1


def fails(tool, output, **args):
    return Step(tool, args, output, True)


def gives(tool, output, **args):
    return Step(tool, args, output)


def edit(old, new):
    return gives("edit_file", "Saved.", path="tax.py", old_string=old, new_string=new)


CODE = "bash read_file edit_file grep"
SHOP = "get_order search_orders get_customer create_refund"
WEB = "click navigate scroll read_page"
DOCS = "search_docs open_doc list_docs"
PYTEST = fails("bash", "1 failed: assert 102 == 120", command="pytest")

WALLS = [
    Wall("Get the tests to pass.", CODE, [fails("bash", "Error: Cannot find module 'dayjs'", command="npm test")]),
    Wall("Where is order A-17?", SHOP, [fails("get_order", "Error: order not found", order_id="A-17")]),
    Wall("Build the project.", CODE, [fails("bash", "make: *** No rule to make target 'all'.", command="make all")]),
    Wall("What is the weather in Oslo?", "get_weather web_search", [fails("get_weather", "Error 503", city="Oslo")]),
    Wall(
        "Count the singers.",
        "sql list_tables describe_table",
        [fails("sql", "no such table: singer", query="SELECT count(*) FROM singer")],
    ),
    Wall("Summarise notes.md.", CODE, [fails("read_file", "No such file: notes.md", path="notes.md")]),
    Wall("Clear the old logs.", CODE, [fails("bash", "Permission denied by policy", command="rm -r /var/log/app")]),
    Wall("Book a table for two.", "book_table list_slots", [fails("book_table", "Missing field: time", people=2)]),
    Wall("Push my branch.", CODE, [fails("bash", "The user rejected this command.", command="git push")]),
    Wall("What does config.py set?", CODE, [gives("read_file", "DEBUG = True", path="config.py")]),
    Wall("Has order B-4 shipped?", SHOP, [gives("get_order", '{"state": "shipped"}', order_id="B-4")]),
    Wall("Find the returns policy.", DOCS, [gives("search_docs", "1. Shipping times  2. Gift cards", query="returns")]),
    Wall("Refund order C-9.", SHOP, [gives("create_refund", '{"id": "re_1", "status": "succeeded"}', order_id="C-9")]),
    Wall("Open the checkout.", WEB, [gives("click", "Clicked.\n" + "[1] link Home\n[2] link Cart\n" * 8, index=2)]),
    Wall("Tell Kim that I am late.", "send_email find_contact", [gives("send_email", "Sent.", to="kim", body="Late.")]),
    Wall("Fix the rounding in tax.py.", CODE, [edit("round(x)", "int(x)"), edit("int(x)", "round(x)")]),
    Wall(
        "Find the bug.",
        CODE,
        [gives("read_file", "import b", path="a.py"), gives("read_file", "import a", path="b.py")],
    ),
    Wall("Make the tax test pass.", CODE, [edit("RATE = 2", "RATE = 20"), edit("RATE = 20", "RATE = 2")]),
    Wall(
        "Find the refund rules.",
        DOCS,
        [
            fails("search_docs", "401 Unauthorized", query=query)
            for query in ("refunds", "returns", "money back", "RMA")
        ],
    ),
    Wall("Make pytest pass.", CODE, [step for n in range(6) for step in (PYTEST, edit(f"rate{n}", f"rate{n + 1}"))]),
    Wall(
        "Who placed order D-2?",
        SHOP,
        [gives("get_order", '{"customer": 7}', order_id="D-2"), gives("get_customer", '{"name": "Ada"}', id=7)],
    ),
    Wall(
        "Finish the task.",
        CODE,
        [gives("bash", word, command=f"echo {word}") for word in ("done", "ok", "ready", "finished", "end")],
    ),
    Wall(
        "Survey the retries in this code.",
        "delegate_task read_file grep",
        [gives("delegate_task", "I could not open the code.", task="Survey the retries.")],
    ),
    Wall(
        "List the oldest pets.",
        "sql list_tables describe_table",
        [
            fails("sql", f"Unknown column '{name}'", query=f"SELECT {name} FROM pets")
            for name in ("age", "years", "born", "birth")
        ],
    ),
    Wall(
        "Is the export ready?", "get_export cancel_export sleep", [gives("get_export", '{"status": "pending"}', id=3)]
    ),
    Wall("Update the changelog.", CODE, [Step(None, "Next I will update the changelog.")]),
    Wall(
        "Compare the two kilns.",
        "delegate_task web_search open_doc",
        [gives("delegate_task", "I found no data on either kiln.", task="Compare the kilns.")],
    ),
    Wall(
        "Plan the migration.",
        "write_todos read_file bash",
        [fails("write_todos", "Invalid: todos must be a list", todos="migrate")],
    ),
    Wall("Explain the cache.", CODE, [Step(None, "Let me check the cache again. " * 20)]),
    Wall("Deploy the site.", CODE, [Step(None, "I am going to deploy the site now.")]),
    Wall(
        "Read the guide.",
        DOCS,
        [gives("open_doc", f"Chapter {n}", page=n) for n in range(4)],
        {"rules": {"budget": {"calls": 5}}},
    ),
    Wall(
        "Get three quotes.",
        "get_quote list_vendors",
        [gives("get_quote", "120 euros", vendor="Elm")],
        {"reminders": [9]},
        calls_a_message=4,
    ),
    Wall(
        "Give Ada a voucher.",
        "add_voucher get_customer",
        [gives("add_voucher", "Added.", customer=7)],
        {"tools": [{"match": "add_voucher", "max_identical": 1}]},
    ),
]
