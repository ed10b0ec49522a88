"""The folder in which a task is played, and the tools that work on it."""

import inspect
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from loopbreak import Result

FILES = {
    "README.md": "Notes are in notes/, settings in config/, and the log is logs/app.log.\n",
    "config/app.ini": "port = 8042\ndebug = false\ninclude = db.ini\n",
    "config/db.ini": "host = tern.internal\npool = 15\n",
    "logs/app.log": "INFO started\nERROR disk full on vol7\nINFO retrying\nERROR job 318 failed\n",
    "notes/meeting-march.txt": "The launch moves to Thursday. Priya owns the budget.\n",
    "notes/todo.txt": "water plants\nrenew passport\n",
    "stock.csv": "item,count\nbolts,140\nnuts,75\nwashers,260\n",
    "VERSION": "2.4.1\n",
}
DATABASE = """
CREATE TABLE customers (id, name, city);
INSERT INTO customers VALUES (1, 'Ada', 'Leeds'), (2, 'Bruno', 'Porto'), (3, 'Chen', 'Leeds'), (4, 'Dara', 'Cork');
CREATE TABLE products (id, title, price);
INSERT INTO products VALUES (1, 'kettle', 34), (2, 'lamp', 58), (3, 'mug', 9);
CREATE TABLE orders (id, customer_id, product_id, quantity, status);
INSERT INTO orders VALUES (101, 1, 3, 6, 'shipped'), (102, 2, 2, 1, 'open'), (103, 2, 1, 2, 'shipped'),
    (104, 3, 3, 4, 'returned'), (105, 2, 3, 10, 'open'), (106, 4, 2, 3, 'shipped'), (107, 1, 1, 1, 'shipped');
"""
DIRECTORY = {
    "Ines Varga": {"team": "Billing", "manager": "Tom Okafor", "phone": "4417"},
    "Tom Okafor": {"team": "Billing", "manager": "Mei Sato", "phone": "4290"},
    "Mei Sato": {"team": "Platform", "phone": "4863"},
    "Raj Patel": {"team": "Support", "manager": "Mei Sato", "phone": "4551"},
    "Billing": {"lead": "Tom Okafor", "room": "Cedar"},
    "Platform": {"lead": "Mei Sato", "room": "Birch"},
    "Support": {"lead": "Raj Patel", "room": "Alder"},
    "Cedar": {"floor": 3, "seats": 12},
    "Birch": {"floor": 5, "seats": 26},
    "Alder": {"floor": 2, "seats": 18},
}
TOOLS = ("list_files", "read_file", "write_file", "sql", "look_up", "submit")


class Workspace:
    """The model reads the docstrings of the tools."""

    def __init__(self, folder, task):
        self.is_solved = False
        self._task = task
        self._root = Path(folder).resolve() / "files"
        self._database = Path(folder) / "shop.db"
        for path, text in FILES.items():
            self.write_file(path, text)
        with closing(sqlite3.connect(self._database)) as database:
            database.executescript(DATABASE)

    def run(self, tool, arguments):
        if tool not in TOOLS:
            return Result(f"Error: unknown tool {tool}", failed=True, duration=0)
        try:
            return Result(getattr(self, tool)(**arguments), failed=False, duration=0)
        except OSError as error:  # Its full text has the temporary path, which would make each run's prompts differ.
            return Result(f"Error: {error.strerror}: {arguments['path']}", failed=True, duration=0)
        except (sqlite3.Error, TypeError, ValueError) as error:
            return Result(f"Error: {error}", failed=True, duration=0)

    def list_files(self, path="."):
        """List a folder of the project. The top one is "."."""
        return "\n".join(sorted(each.name + "/" * each.is_dir() for each in self._file(path).iterdir()))

    def read_file(self, path):
        """Read a file, by its path within the project."""
        return self._file(path).read_text()

    def write_file(self, path, text):
        """Replace a file's text."""
        file = self._file(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return "Saved."

    def sql(self, query):
        """Run SQLite on the shop's tables: customers(id, name, city), products(id, title, price),
        orders(id, customer_id, product_id, quantity, status)."""
        with closing(sqlite3.connect(self._database, isolation_level=None)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # Or a query could write outside the folder.
            cursor = database.execute(query)
            if cursor.description is None:
                return f"{cursor.rowcount} rows changed."
            rows = [[column[0] for column in cursor.description], *cursor.fetchmany(20)]
        return "\n".join(",".join(map(str, row)) for row in rows)

    def look_up(self, name):
        """Find one person, team or room in the staff directory, by its name alone."""
        found = {key: entry for key, entry in DIRECTORY.items() if str(name).lower() in key.lower()}
        if not found:
            raise ValueError(f"no entry named {name}")
        return json.dumps(found)

    def submit(self, answer):
        """Give your final answer, or say done."""
        self.is_solved = self._task.check(self, str(answer))
        if not self.is_solved:
            raise ValueError("That is not right. Check with the tools and try again.")
        return "Correct."

    def _file(self, path):
        file = (self._root / path).resolve()
        if not file.is_relative_to(self._root):
            raise ValueError(f"{path} is outside the working folder")
        return file


def schema(name):
    tool = getattr(Workspace, name)
    _, *parameters = inspect.signature(tool).parameters
    properties = {each: {"type": "string"} for each in parameters}
    description = " ".join(tool.__doc__.split())
    return {"name": name, "description": description, "parameters": {"type": "object", "properties": properties}}
