"""What the words of a call or a result say about it: that it acts, waits, reads, or failed.

The cues are English, as tools' names and error messages nearly always are. `is_brief` goes by shape instead, so that
a key press or a poll needs no cue to be given room.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

from spinguard._core import CallMemory

MAX_COMMAND = 200  # Characters of a call that can be a command. A longer one holds content, which gives no cue.
MAX_MESSAGE = 300  # Characters of a result that can be a message, and at each end of a longer one.
MAX_STATUS = 160  # Characters of a result that can be a mere status.
MAX_TERSE = 4  # Words in the arguments of a call that names a thing, and does not spell out a query.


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
# Commands that read what is at rest, whose answer stays however short it is.
_LOOKUP = re.compile(r'[(:]"?(?:ls|cat|pwd|head|grep|rg|find|git (?:status|diff|log|show)|(?i:select|show))[ ")]')
# In "tool:result", the state of something: by its label, as a flag that is not yet set, or as a share.
_STATE = re.compile(r'^check|(?i:stat(?:us|e)|phase|stage)"?[:=]|: ?(?i:false|null)\b|\d ?%|\b\d+/\d+\b')
_KEY = re.compile(r'"\w+":')
_TOKEN = re.compile(r"\w+(?:[-./:]\w+)*")
_DATA = re.compile(r"[\d\n]|\w[./]\w|\w/|\[\]")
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


def words_in(name: str, call: str) -> list[str]:
    """The words, numbers and paths in the values of a call's arguments."""
    return _TOKEN.findall(_KEY.sub(" ", call[len(name) :]))


def may_act(name: str, call: str) -> bool:
    """Whether a call without a cue has the shape of a key press or a create, before its result is known."""
    return len(call) <= MAX_COMMAND and len(words_in(name, call)) <= MAX_TERSE and not _LOOKUP.search(call)


def is_brief(name: str, call: str, result: str, purpose: Purpose | None, is_exact: bool) -> bool:
    """Whether a result only acknowledges its call or gives a state, as that of a key press or a poll does.

    Such a result is short. It is a status, a flag or a share, or else holds no data beside noise and the call's own
    words: no number, path or second line. If this call has had it before, which `is_exact` says, the call must be terse
    too, since a query that is spelled out has had its answer.
    """
    result = result.strip()
    if len(result) > MAX_STATUS or len(call) > MAX_COMMAND or purpose is Purpose.IDLE or (result and result in call):
        return False
    words = words_in(name, call)
    is_edit = purpose in (Purpose.WRITE, Purpose.CHANGE)  # Two words are then a place and its content.
    if is_exact and sum(not word.isdigit() for word in words) > (1 if is_edit else MAX_TERSE):
        return False
    if _STATE.search(f"{name}:{result}"):
        return True
    if purpose is Purpose.READ or _LOOKUP.search(call):
        return False
    rest = CallMemory.without_noise(result.encode(errors="replace")).decode(errors="replace")
    return not _DATA.search(_TOKEN.sub(lambda word: "" if word[0] in words else word[0], rest))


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
