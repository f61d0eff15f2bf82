"""Makes the changes that requests ask for, with the commands' own code. Those that wait together share one command."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from adbandit._errors import AdbanditError, Denied, Refused, TryAgain, Unavailable
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.apply import apply_with
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.pause import NoSuchAd, pause_with
from consumer.admin.campaigns.retire import retire_with
from consumer.admin.campaigns.sending import NO_WORKER
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile, CampaignSpec
from consumer.config.settings import Settings
from consumer.storage.topics import Layout, layout_if_any, prepare_topics
from consumer.web.http.errors import ApiError
from consumer.web.ui.api.desk import Desk, Errand
from consumer.web.ui.api.kept_editor import KeptEditor
from consumer.web.ui.api.reads import not_found, served


class Put(NamedTuple):
    """Its outcome is whether the campaign is new."""

    name: str
    definition: CampaignSpec


class Discard(NamedTuple):
    name: str


class SetPause(NamedTuple):
    """Its outcome is what the command would print."""

    name: str
    ad: str | None
    paused: bool


Change = Put | Discard | SetPause


class Changes(Desk[Change]):
    def __init__(self, connect: Callable[[], Cluster], settings: Settings, clock: Clock) -> None:
        super().__init__(connect, clock)
        self._settings = settings
        self._editor: KeptEditor | None = None
        self._prepared: Layout | None = None  # The topics, when they were last found fit for an `apply`.

    def unavailable(self, cause: str, has_begun: bool) -> ApiError:
        outcome = "The change may have been made. It is safe to send it again." if has_begun else "Nothing was changed."
        return super().unavailable(f"{cause} {outcome}", has_begun)

    def hang_up(self) -> None:
        editor, self._editor = self._editor, None
        if editor:
            editor.close()
        super().hang_up()

    def work(self, errands: list[Errand[Change]]) -> None:
        editor = self._up_to_date(will_declare=any(isinstance(errand.wish, Put) for errand in errands))
        if not editor:
            for errand in errands:
                errand.fail(not_found(errand.wish.name))
            return
        for number, group in enumerate(_groups(errands)):
            if number:
                editor.catch_up(editor.shards)
            self._change(editor, [errand for errand in group if errand.begin()])

    def _up_to_date(self, will_declare: bool) -> KeptEditor | None:
        """None while the app has no topics."""
        cluster = self.line.cluster
        layout = layout_if_any(cluster, self._settings)
        if will_declare and (layout is None or layout != self._prepared):
            prepared = prepare_topics(cluster, self._settings)
            layout = self._prepared = Layout(prepared.journal, prepared.snapshots)
        if self._editor and self._editor.layout == layout:
            with suppress(Unavailable):  # A worker may have trimmed the journal past it.
                self._editor.catch_up(self._editor.shards)
                return self._editor
        if self._editor:
            self.hang_up()
        if layout:
            self._editor = KeptEditor.open(cluster, self._settings, self.clock, layout)
            self._editor.by = f"api@{socket.gethostname()}"
        return self._editor

    def _change(self, editor: Editor, group: list[Errand[Change]]) -> None:
        """A refusal changes nothing, so halving the group finds whose it is and lets the others through."""
        if not group:
            return
        try:
            outcomes = _make(editor, [errand.wish for errand in group])
        except (AdbanditError, ApiError) as error:
            if isinstance(error, Unavailable | TryAgain | Denied | Refused) and not _lacks_a_shard(editor, group):
                raise
            if len(group) == 1:
                group[0].fail(self._as_answer(error))
            else:
                self._change(editor, group[: len(group) // 2])
                self._change(editor, group[len(group) // 2 :])
            return
        for errand, outcome in zip(group, outcomes, strict=True):
            errand.outcome.set_result(outcome)

    def _as_answer(self, error: AdbanditError | ApiError) -> ApiError:
        if isinstance(error, ApiError):
            return error
        if isinstance(error, NoSuchAd):
            return ApiError(400, "invalid", str(error), "ad")
        if isinstance(error, Unavailable):
            return self.unavailable(str(error), has_begun=False)
        return ApiError(409, "refused", str(error))


def _groups(errands: list[Errand[Change]]) -> list[list[Errand[Change]]]:
    """Each can be one command. The changes of one campaign stay in their order."""
    groups: dict[tuple[int, object], list[Errand[Change]]] = {}
    turns: dict[str, int] = {}
    for errand in errands:
        wish = errand.wish
        turn = turns[wish.name] = turns.get(wish.name, 0) + 1
        kind = wish.name if isinstance(wish, SetPause) else type(wish)
        groups.setdefault((turn, kind), []).append(errand)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _make(editor: Editor, wishes: list[Change]) -> list[object]:
    """They are all of one kind. Returns their outcomes."""
    first, names = wishes[0], [wish.name for wish in wishes]
    if isinstance(first, SetPause):
        campaign = served(first.name, editor.campaign(first.name))
        lines = pause_with(editor, campaign, first.ad, first.paused).lines
        with suppress(AdbanditError):  # The change has been made, whether or not Kafka says who is there.
            lines += [] if editor.cluster.client_ids(editor.settings.app_id) else [NO_WORKER]
        return [" ".join(lines)]
    if isinstance(first, Discard):
        for name in names:
            campaign_or_none = editor.campaign(name)
            if not campaign_or_none or campaign_or_none.discarded_ms is not None:
                raise not_found(name)
        retire_with(editor, names, discard=True)
        return [None] * len(names)
    definitions = {wish.name: wish.definition for wish in wishes if isinstance(wish, Put)}
    for name, definition in definitions.items():
        if definition.expiry_ms <= editor.clock.now_ms():  # No caller would read what `apply` says of that.
            raise AdbanditError(f"{name} would be deleted at once, since its keep_days are over. Nothing was changed.")
    added = apply_with(editor, CampaignsFile.model_construct(campaigns=definitions)).added
    return [name in added for name in names]


def _lacks_a_shard(editor: Editor, group: list[Errand[Change]]) -> bool:
    """If so, the command was refused before it wrote, and the campaigns of other shards can still be changed."""
    try:
        editor.by_shard([errand.wish.name for errand in group])
    except Unavailable:
        return True
    return False
