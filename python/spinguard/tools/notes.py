"""What the guards tell the model and the user. A note holds nothing that a model or a tool wrote."""

MARK = "[spinguard] "

_ADVICE = "If you are getting somewhere, go on. If not, change your approach, or say what blocks you and stop."

REPEAT = f"{MARK}You have had this result before. The same call will be blocked: choose another action."
STALL = f"{MARK}Your latest tool calls have brought little or nothing new. {_ADVICE}"
WAIT = f"{MARK}What you are checking has not changed. If you expect it to, wait longer between checks. If not, move on."
FAILURE = f"{MARK}This call keeps failing in the same way, so what you changed in between is not the cause. {_ADVICE}"
UNCHANGED = f"{MARK}This call keeps giving much the same result, whatever you do in between. {_ADVICE}"
LAST = f"{MARK}Your tool calls still bring nothing new, and more like them will be blocked. Change your approach now."
BLOCKED = f"{MARK}This call was not run, because it repeats earlier ones."
TURNS = f"{MARK}The latest turns of this conversation only repeat earlier ones. Add something new, or end it."

# Templates of steers, for calls and turns that have already run.
STEER_CALLS = (
    f"{MARK}Repeating your tool call$sample brings nothing new. Do not make it again. Take another action now."
)
STEER_TURNS = f"{MARK}This conversation is going in circles. Do not repeat or acknowledge: do the next step, or end it."
EMPTY_TURNS = "turns that say nothing new"
END = f"{MARK}This turn was ended because the agent is stuck in a loop: {{what}}. Send a new instruction to go on."

_ALL = (REPEAT, STALL, WAIT, FAILURE, UNCHANGED, LAST, TURNS)


def with_note(result: str, note: str | None) -> str:
    """The result as the model should see it."""
    return f"{result}\n\n{note}" if note else result


def without_note(result: str) -> str:
    """The inverse of `with_note`, for a history that holds our notes."""
    if result.endswith(_ALL):
        return result[: result.rindex(MARK)].removesuffix("\n").removesuffix("\n")
    return result
