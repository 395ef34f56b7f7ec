"""What to do after a loop: resume, steer, compact or give up, within a budget. Nothing here does I/O."""

from spinguard.policy.actions import Action, Compact, GiveUp, Resume, Steer, SupervisorEvent
from spinguard.policy.supervisor import Supervisor
from spinguard.policy_config import Policy

__all__ = ["Action", "Compact", "GiveUp", "Policy", "Resume", "Steer", "Supervisor", "SupervisorEvent"]
