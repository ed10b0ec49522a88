"""What the model reads, by the keys under which the user may replace it. `messages.py` fills in the fields."""

_NOT_AGAIN = "Do not call {tool} like that again"
_NO_MORE = "Do not call {tool} again: {reason}."
_REPORT = "tell the user and offer to fix, skip or abort"
_REMOVE_CAUSE = f"Remove the cause, or {_REPORT}."
_MOVE_ON = "Use the result that you have, or tell the user what you are stuck on."
_REFUSAL_ENDS = "{lift} {way_on}"

TEXTS = {
    "refuse-failure": f"{_NOT_AGAIN}: {{reason}} with the same error. {_REMOVE_CAUSE} {_REFUSAL_ENDS}",
    "refuse-transient": (
        f"Wait before you call {{tool}} again: {{reason}} with an error that may pass. Or {_REPORT}. {_REFUSAL_ENDS}"
    ),
    "refuse-repeat": f"{_NOT_AGAIN}: {{reason}}. Use the result that you have, or {_REPORT}. {_REFUSAL_ENDS}",
    "refuse-flip": (
        "Do not flip it again blindly: {reason}. Run a check to find out which version is right, and then you may "
        f"choose either. Or {_REPORT}. {_REFUSAL_ENDS}"
    ),
    "refuse-copy": f"{_NOT_AGAIN}: {{reason}}. Use the first one's result, or {_REPORT}. {_REFUSAL_ENDS}",
    "refuse-dead-end": f"{_NOT_AGAIN}: {{reason}}. No argument can cure it. {_REMOVE_CAUSE} {_REFUSAL_ENDS}",
    "refuse-limit": f"{_NO_MORE} Use the result that you have, or {_REPORT}. {_REFUSAL_ENDS}",
    "last-chance": (
        "One more refused call ends the turn, so this is your chance to report. Tell the user now: the call, "
        "its error, what is done so far, and that you can fix it, skip it or abort."
    ),
    "remind-first": f"{_NOT_AGAIN}: {{reason}}. {_MOVE_ON} {{way_on}}",
    "remind-again": f"{_NOT_AGAIN}: it gave the same result {{count}} times{{arguments}}. {_MOVE_ON} {{way_on}}",
    "remind-restart": "Do not start it again: {reason}. Look at its output, or end it first. {way_on}",
    "remind-failure": f"{_NOT_AGAIN}: {{reason}} with the same error{{arguments}}. {_REMOVE_CAUSE} {{way_on}}",
    "remind-alike-failure": f"{_NOT_AGAIN}: {{reason}}. {_REMOVE_CAUSE} {{way_on}}",
    "remind-flip": f"Do not flip it again: {{reason}}. Find out which version is right, or {_REPORT}. {{way_on}}",
    "remind-waiting": "{reason}. If you are waiting for something, check that it is alive and wait longer. {way_on}",
    "remind-no-progress": f"Do not repeat these calls: {{reason}}. {_MOVE_ON} {{way_on}}",
    "remind-laps": (
        "You may be going round in circles: {reason}. Unless that is the work itself, find out why it does not "
        "advance, or tell the user what you are stuck on."
    ),
    "remind-dead-end": (
        "Do not try more variations: {reason}. Find out why, or tell the user what blocks you. {way_on}"
    ),
    "remind-no-op": "Do not go on like this: {reason}. Take a real step, or end your turn. {way_on}",
    "remind-fruitless": (
        "Stop editing: {reason}. Check that the edited code is what runs, and find the cause first. {way_on}"
    ),
    "remind-limit": f"{_NO_MORE} {{way_on}}",
    "remind-idle": "{reason}. Do the next piece of work now, or say once what blocks you and send no more.",
    "remind-chant": "Stop repeating yourself: {reason}. Take the next step now, or give your answer briefly.",
    "remind-redelegation": (
        "Do not start another subagent for this: {reason}. "
        "Use the report that you have, do the work yourself, or tell the user what blocks it. {way_on}"
    ),
    "remind-budget": "{reason}. Finish up, and tell the user what is left.",
    "stop": "The turn ends here: {reason}. {lift}",
    "stop-subagent": "Make no more tool calls: {reason}. Report back now with what you found and what blocked you.",
}
TEXTS_FOR_BUILDERS = {
    # Here we name only tools that read. As the last words, they send a small model round and round among those.
    "refuse-failure": f"{_NOT_AGAIN}: {{reason}} with the same error. {{way_on}} {_REMOVE_CAUSE} {{lift}}",
    # A builder's agent speaks to customers, who must not be shown its tools and their errors.
    "last-chance": (
        "One more refused call ends the turn, so this is your chance to report. Answer the user now, in their terms "
        "and without internal details: what is done so far, and what you could not do."
    ),
}
# It joins `{lift}` in the refusal of a loop that is only likely.
RUNS_IF_MEANT = "If you really mean it, send it again and it will run."
