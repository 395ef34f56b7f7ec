"""What to do after a loop: steer, compact or give up, within a budget. Nothing here does I/O."""

from spinguard.policy.actions import Action, Compact, Event, GiveUp, Steer
from spinguard.policy.supervisor import Supervisor
from spinguard.policy_config import Policy

__all__ = ["Action", "Compact", "Event", "GiveUp", "Policy", "Steer", "Supervisor"]
