"""What the words of a call or a result say about it: that it acts, waits, reads, or failed.

The cues are English, as tools' names and error messages nearly always are. Without one, a call that repeats
exactly is taken for a stuck one, and a call with new arguments is taken for work.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

MAX_COMMAND = 200  # Characters of a call that can be a command. A longer one holds content, which gives no cue.
MAX_MESSAGE = 300  # Characters of a result that can be a message, and at each end of a longer one.


class Purpose(Enum):
    """What a tool or a call is for."""

    ACT = auto()  # Each repeat moves something on: a key press, a step, a throw of dice.
    WAIT = auto()
    READ = auto()
    WRITE = auto()
    CHANGE = auto()  # It edits, moves or removes what exists, so that numbered names are a list of real things.
    IDLE = auto()  # It only prints its own words.


# The first purpose that has a word of the tool's name applies.
_NAMES = {
    Purpose.WAIT: "wait sleep poll await watch heartbeat progress inbox output",
    Purpose.READ: "read get list ls cat fetch search find grep glob view show query lookup check describe "
    "look screenshot snapshot",
    Purpose.ACT: "press key keys keypress keyboard hotkey keystroke click tap scroll swipe drag mouse type step "
    "next advance forward turn rotate undo redo increment decrement increase decrease roll pop tick zoom "
    "up down walk flip random sample dequeue",
    Purpose.CHANGE: "edit patch replace apply append prepend insert set update delete remove rm move mv copy cp "
    "rename upload mark tag assign archive close",
    Purpose.WRITE: "write create make new add put post send save mkdir touch",
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_COMMANDS = {
    Purpose.WAIT: re.compile(
        r'\bsleep\W{1,3}(?:[a-z]+ )?\d|"(?:action|command|type)":"(?:wait|sleep|poll)', re.IGNORECASE
    ),
    Purpose.ACT: re.compile(
        r"\b(?:xdotool|send-keys|keyevent|keyboard\.press|pyautogui)\b"
        r'|"(?:action|type)":"\w*(?:key|press|click|tap|scroll|swipe|move|step)|"(?:direction|button)":'
        r'|:"(?:next\w*|step|up|down|left|right|north|south|east|west|forward)"',
        re.IGNORECASE,
    ),
    Purpose.IDLE: re.compile(r"""[(":](?:echo|printf?|Write-Output|Write-Host)[ (][^>|&;]*$"""),
}
_START = r'(?:[("]|&& |; |\| |\\n)(?:sudo )?'  # Of a command, in a call's JSON.
_EDITS = {
    Purpose.WRITE: re.compile(
        _START + r"(?:(?:cat|echo|printf) [^>|;]*(?<![2&])>|(?:tee|touch|mkdir|(?:Set|Add)-Content|New-Item) )"
    ),
    Purpose.CHANGE: re.compile(
        _START + r"(?:sed -i|perl -\w*i|(?:git )?(?:patch|apply|cp|mv|rm|ln|chmod|add|restore) "
        r"|(?:Copy|Move|Remove)-Item |(?i:insert into|update \w+ set|delete from) )"
    ),
}
_FAILURE = re.compile(
    r"""
      (?<!\b0\ )(?<!\bno\ )(?:error|\bfail(?:ed|ure|s)?|exception)\b(?!["']?[:=]\ ?(?:null|none|false|0\b|""|\[\]))
    | \b(?:traceback|fatal|invalid|denied|refused|forbidden|unauthori[sz]ed|unavailable|cannot|unable\ to|timed\ out)\b
    | \b(?:not\ found|no\ such|does\ not\ exist|unknown\ (?:tool|command)|no\ tool)\b
    | (?:^|http\S*\ |status\W{1,4})[45]\d\d\b(?![.,]\d) | (?:exit|return)[\ _]?(?:code|status)\W{1,4}[1-9]
    """,
    re.VERBOSE,
)
_PENDING = re.compile(
    r"\b(?:running|pending|queued?|waiting|in[ _-]progress|processing|building|starting|provisioning|deploying"
    r"|loading|working(?! (?:tree|dir|copy))|busy|\w*creating|initiali[sz]ing|scheduled|still"
    r"|not (?:yet )?(?:ready|done|finished|complete)|no (?:new|messages|updates|events))\b"
)
_DONE = re.compile(
    r"\b(?:ok|okay|done|success(?:ful|fully)?|applied|created|updated|deleted|removed|added|saved|written|wrote"
    r"|moved|renamed|sent|posted|patched|edited|inserted|passed|valid)\b"
    r"|(?:exit|return)[ _]?code\W{1,4}0\W*(?:output\W*)*$"
)


@lru_cache(maxsize=256)
def _purpose_of_tool(name: str) -> Purpose | None:
    words = {word.lower() for word in _WORD.findall(name)}
    if "status" in words and words & {"job", "task", "build", "run", "deploy", "deployment", "ci", "operation"}:
        return Purpose.WAIT
    return next((purpose for purpose, cues in _NAMES.items() if not words.isdisjoint(cues.split())), None)


def purpose_of(name: str, call: str) -> Purpose | None:
    """What a call is for, by its tool's name or, for a shell or the like, by its command."""
    purpose = _purpose_of_tool(name[:MAX_COMMAND])
    if len(call) > MAX_COMMAND:
        return purpose
    if purpose is None:
        return next((meant for meant, cue in _COMMANDS.items() if cue.search(call)), None)
    is_in_a_game = purpose is Purpose.CHANGE and "move" in name.lower() and _COMMANDS[Purpose.ACT].search(call)
    return Purpose.ACT if is_in_a_game else purpose


def edit_in(call: str) -> Purpose | None:
    """How a shell command changes files, if it does. Its start says so, even where a whole file follows."""
    return next((purpose for purpose, cue in _EDITS.items() if cue.search(call, 0, MAX_COMMAND)), None)


class Outcome(Enum):
    """What a result says of its call."""

    FAILED = auto()
    PENDING = auto()
    DONE = auto()


def outcome_of(result: str) -> Outcome | None:
    """What a result says of its call. An empty one means that it is done."""
    if len(result) > MAX_MESSAGE:
        ends = f"{result[: MAX_MESSAGE // 2]}\n{result[-MAX_MESSAGE:]}"
        return Outcome.FAILED if _FAILURE.search(ends.lower()) else None
    message = result.strip().lower()
    if _FAILURE.search(message):
        return Outcome.FAILED
    if _PENDING.search(message):
        return Outcome.PENDING
    return Outcome.DONE if not message or _DONE.search(message) else None
