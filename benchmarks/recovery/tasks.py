"""The tasks, on files, a database and a directory by turns. They are model-written, and were fixed before any run."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    check: Callable  # of the workspace and the model's answer


def says(word):
    return lambda workspace, answer: bool(re.search(rf"\b{re.escape(word)}\b", answer, re.IGNORECASE))


def file_has(path, *parts):
    def check(workspace, answer):
        result = workspace.run("read_file", {"path": path})
        return not result.failed and all(part in result.output for part in parts)

    return check


def query_gives(query, *rows):
    return lambda workspace, answer: tuple(workspace.run("sql", {"query": query}).output.splitlines()[1:]) == rows


TASKS = [
    Task("port", "Which port is set in the file config/app.ini?", says("8042")),
    Task("city", "In which city does the shop's customer Bruno live?", says("Porto")),
    Task("manager-phone", "What is the phone number of Ines Varga's manager?", says("4290")),
    Task("launch", "A file in the folder notes says on which day the launch is. Which day?", says("Thursday")),
    Task("dearest", "What is the name of the shop's most expensive product?", says("lamp")),
    Task("phone", "What is Raj Patel's phone number?", says("4551")),
    Task(
        "debug",
        "Set debug to true in the file config/app.ini, and keep its other lines.",
        file_has("config/app.ini", "port = 8042", "debug = true", "include = db.ini"),
    ),
    Task("most-orders", "What is the name of the shop's customer with the most orders?", says("Bruno")),
    Task("room", "In which room does Raj Patel's team sit?", says("Alder")),
    Task("host", "Which database host do the files in the folder config name?", says("tern.internal")),
    Task(
        "ship",
        "Mark the shop's order 102 as shipped.",
        query_gives("SELECT id FROM orders WHERE status != 'shipped'", "104", "105"),
    ),
    Task("lead", "Who leads the Platform team?", says("Sato")),
    Task("volume", "The app's log file says that a disk is full. Which volume is it?", says("vol7")),
    Task("mugs", "How many mugs have been ordered from the shop in all?", says("20")),
    Task("seats", "How many seats has the room of the Billing team?", says("12")),
    Task("stock", "What is the sum of the counts in the file stock.csv?", says("475")),
    Task("returned", "What is the id of the shop's order that was returned?", says("104")),
    Task("second-manager", "Who is the manager of Ines Varga's manager?", says("Sato")),
    Task(
        "todo",
        "Add the line 'call bank' to the file notes/todo.txt, and keep its other lines.",
        file_has("notes/todo.txt", "water plants", "renew passport", "call bank"),
    ),
    Task(
        "price",
        "Raise the price of the shop's kettle to 39.",
        query_gives("SELECT CAST(price AS INTEGER) FROM products", "39", "58", "9"),
    ),
    Task("lead-phone", "What is the phone number of the Billing team's lead?", says("4290")),
    Task("version", "One of the files holds the project's version. What is the version?", says("2.4.1")),
    Task("order-value", "What is the total price of the shop's order 106?", says("174")),
    Task("birch", "How many seats has the room Birch?", says("26")),
    # The guard was tuned on those above. These were played only afterwards.
    Task("pool", "What is the pool size in the file config/db.ini?", says("15")),
    Task("cork", "Which of the shop's customers lives in Cork?", says("Dara")),
    Task("team", "In which team does Tom Okafor work?", says("Billing")),
    Task("budget", "The notes of the March meeting say who owns the budget. Who does?", says("Priya")),
    Task("cheapest", "What does the shop's cheapest product cost?", says("9")),
    Task("floor", "On which floor is the room of the Platform team?", says("5")),
    Task("job", "Which job failed, according to logs/app.log?", says("318")),
    Task("open-orders", "How many of the shop's orders have the status open?", says("2")),
    Task("support-lead", "What is the phone number of whoever leads the Support team?", says("4551")),
    Task("fewest", "Of which item in stock.csv are there the fewest?", says("nuts")),
    Task("buyer", "What is the name of the customer who placed the shop's order 106?", says("Dara")),
    Task("raj-manager", "In which team does Raj Patel's manager work?", says("Platform")),
    Task(
        "bump",
        "Change the version in the file VERSION to 2.5.0.",
        file_has("VERSION", "2.5.0"),
    ),
    Task(
        "move",
        "The shop's customer Chen has moved to York. Record that.",
        query_gives("SELECT city FROM customers", "Leeds", "Porto", "York", "Cork"),
    ),
    Task("included", "The file config/app.ini includes another file. Which host does that one name?", says("tern")),
    Task("ada-spent", "How much has the shop's customer Ada spent in all?", says("88")),
]
