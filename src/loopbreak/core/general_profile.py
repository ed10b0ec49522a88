"""The profile of an agent of which we know nothing. Each host's own profile starts from it.

It holds the tool names that mean the same wherever they are used. A plain word such as `task` or `process` may be
anything in someone's own agent, so it belongs in the profile of the host that has such a tool.
"""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.profile import Profile
from loopbreak.core.reading import roles
from loopbreak.core.reading.tools import CAPTIONS, NOTES, Tool, table
from loopbreak.core.texts import TEXTS_FOR_BUILDERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Result
    from loopbreak.core.reading.actions import Action

SHELL = Tool(roles.SHELL, CAPTIONS)
READ = Tool(roles.READ, CAPTIONS)
EDIT = Tool(roles.EDIT, NOTES | {"instruction", "instructions", "explanation"})
POLL = Tool(roles.POLL, NOTES)
QUESTION = Tool(roles.QUESTION)
BOOKKEEPING = Tool(roles.BOOKKEEPING)

_TOOLS = table(
    (
        "bash powershell exec_command shell_command local_shell container.exec run_shell_command run_shell shellrun "
        "execute_command execute_bash bash_execute bash_exec bash_command run_terminal_cmd run_in_terminal run_command",
        SHELL,
    ),
    (
        "Read read_file readfile read_many_files notebookread view_file view_image ls list_dir list_directory "
        "list_files glob grep grep_search search_files search_file_content file_search codebase_search lsp "
        "list_code_definition_names webfetch web_fetch websearch web_search google_web_search web_extract "
        "memory_search memory_get listmcpresourcestool readmcpresourcetool list_mcp_resources "
        "list_mcp_resource_templates read_mcp_resource find_file search_dir search_file",
        READ,
    ),
    (
        "Edit Write multiedit notebookedit write_file writefile edit_file create_file str_replace search_replace "
        "apply_patch apply_diff write_to_file replace_in_file replace_string_in_file",
        EDIT,
    ),
    (
        "str_replace_editor str_replace_based_edit_tool file_editor text_editor",
        Tool(roles.EDIT, CAPTIONS, "command", {"view": roles.READ, "undo_edit": roles.INPUT}),
    ),
    # These words tell the role, but not which arguments are mere captions.
    ("shell exec terminal", Tool(roles.SHELL)),
    ("edit write", Tool(roles.EDIT)),
    ("read", Tool(roles.READ)),
    ("scroll_down scroll_up", Tool(roles.INPUT)),
    (
        "Monitor bashoutput bash_output taskoutput agentoutputtool read_background_output list_background_processes "
        "mcptaskcheck readnotifications fetchinboxmessage schedulewakeup get_terminal_output command_status",
        POLL,
    ),
    ("write_stdin", Tool(roles.INPUT, switch="chars", cases={"": roles.POLL, "None": roles.POLL})),
    ("Task Agent", Tool(roles.WRITE, frozenset({"description"}), delegates=True)),
    ("askuserquestion ask_user ask_followup_question request_user_input", QUESTION),
    # Bookkeeping, and the tools by which a stopped subagent reports back.
    (
        "todowrite todoread todo_write write_todos update_todo_list manage_todo_list task_tracker taskcreate "
        "taskupdate tasklist taskget update_plan think toolsearch tool_search activate_skill enterplanmode "
        "exitplanmode enter_plan_mode exit_plan_mode structuredoutput",
        BOOKKEEPING,
    ),
)

# Many agents put this line before a command's output. What only one host writes is in that host's folder.
EXIT_CODE = pattern(r"Exit code:? (-?\d{1,10})(?:\n|$)")  # Exit code 1


def _unframe(result: Result, text: str, action: Action) -> Result:
    if not text.startswith("Exit code") or not action.runs_a_process or result.exit_status is not None:
        return result
    found = EXIT_CODE.match(text)
    return result.but(output=text[found.end() :], exit_status=int(found[1])) if found else result


GENERAL = Profile(_TOOLS, frames=(_unframe,))
# For an agent that someone has built on a framework or put behind the gateway.
FOR_BUILDERS = GENERAL.but(defaults={"texts": TEXTS_FOR_BUILDERS})
