"""The commands that change campaigns. Each appends to the journal, so no worker needs to be running."""

from consumer.admin.campaigns.apply import apply
from consumer.admin.campaigns.changes import changes
from consumer.admin.campaigns.pause import pause, pause_everywhere
from consumer.admin.campaigns.reset import erase_feature, reset
from consumer.admin.campaigns.retire import delete, retire
from consumer.admin.campaigns.sending import report_on_workers
from consumer.admin.campaigns.undo import undo

__all__ = [
    "apply",
    "changes",
    "delete",
    "erase_feature",
    "pause",
    "pause_everywhere",
    "report_on_workers",
    "reset",
    "retire",
    "undo",
]
