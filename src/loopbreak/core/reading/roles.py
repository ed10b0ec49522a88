"""What a call does to the world, as far as we can tell."""

READ = "read"
LOOKUP = "lookup"  # named like a read, but unknown to us, so it may write too
EDIT = "edit"
WRITE = "write"  # may alter anything: the role of whatever we do not know
SEND = "send"  # sends or pays, so each repeat does harm
POLL = "poll"
INPUT = "input"  # a key press, an undo, a debugger's step
SCREEN = "screen"  # only in the history: input whose result shows the page
PASSING_TEST = "passing-test"  # likewise
OPEN = "open"  # a read that also picks the file that later calls act on
QUESTION = "question"  # asks the person
BOOKKEEPING = "bookkeeping"  # transparent to other calls, but its own repeats count
TRANSPARENT = "transparent"  # the user's setting: it neither counts nor resets
ALLOWED = "allow"  # the user's setting: never judged, though it still counts as a change
SHELL = "shell"  # only in a tool's description: its command decides

READING = frozenset({READ, LOOKUP})
HARMLESS = frozenset({READ, POLL, BOOKKEEPING})
UNCOUNTED = frozenset({TRANSPARENT, QUESTION})
