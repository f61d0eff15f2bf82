"""What the API takes and gives, from which its OpenAPI document is generated."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from consumer.config.campaigns_file import MAX_NAME_LENGTH, CampaignSpec, Name
from consumer.config.files import Strict
from consumer.pages import listing
from consumer.web.http.openapi import Operation, Parameter, document

CAMPAIGNS = "/v1/campaigns"
MAX_BODY_BYTES = 4 << 20  # Room for the largest definition, even with its names escaped.
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, MAX_PAGE = 50, 1000, 999_999_999


class PauseRequest(Strict):
    """Without an ad, it is about the whole campaign."""

    ad: Name | None = None


class Done(Struct):
    message: str


class ListedCampaign(Struct):
    """The totals are of all the ads that it has had."""

    name: str
    paused: bool
    ads: Annotated[int, Meta(description="How many it has.")]
    impressions: int
    clicks: int
    conversions: int
    revenue: float
    attention: list[str]
    data_age_seconds: Annotated[
        float | None, Meta(description="The totals hold every event up to this long ago. Null if that is not known.")
    ]


class CampaignList(Struct):
    campaigns: list[ListedCampaign]
    total: Annotated[int, Meta(description="On all the pages together.")]
    next_page: Annotated[int | None, Meta(description="Null on the last page.")]
    verdict_lag_seconds: Annotated[
        float | None,
        Meta(description="How far the verdicts behind `show` and `sort` lag, at most. Null if those use none."),
    ]


class AdResult(Struct):
    impressions: int
    clicks: int
    conversions: int
    revenue: float
    weight: float | None
    paused: bool
    interval: list[float | None]


class CampaignResult(Struct):
    """The campaign's entry in `adbandit status --json`. These are its main keys."""

    verdict: str
    summary: str
    leader: str | None
    winner: str | None
    lift: float | None
    lift_interval: list[float | None] | None
    paused: bool
    ads: dict[str, AdResult]
    attention: list[str]
    ledger: dict[str, int]


def _one_of(values: list[str]) -> Any:
    return Literal[tuple(values)]


NAME = Parameter(
    "name", "path", Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)], "Percent-encoded, slashes too."
)
LIST_PARAMETERS = [
    Parameter("q", "query", Annotated[str, Meta(max_length=listing.LONGEST_SEARCH)], "Words that the name holds."),
    Parameter("show", "query", _one_of(list(listing.FILTERS)), "Only these campaigns."),
    Parameter(
        "sort",
        "query",
        _one_of([sign + column for column in listing.SORTS for sign in ("", "-")]),
        "By name, unless given. A leading minus turns the order round.",
    ),
    Parameter("page", "query", Annotated[int, Meta(ge=1, le=MAX_PAGE)], "From 1."),
    Parameter("page_size", "query", Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE)], f"{DEFAULT_PAGE_SIZE} by default."),
]
ERRORS = {
    400: "The request is invalid.",
    401: "The token is missing or wrong.",
    403: "The token does not allow this, or the request comes from a page of another origin.",
    503: "Kafka cannot be reached, or is being resharded. The request may be sent again.",
}
NOT_FOUND = {404: "No campaign of that name is being served."}
REFUSED = {409: "The app or the campaign is in a state that does not allow this change."}
TOO_LARGE = {413: f"The body is over {MAX_BODY_BYTES:,} bytes."}


def _on_one(name: str, method: str, action: str, summary: str, answers: dict[int, Any], body: Any = None) -> Operation:
    errors = ERRORS | NOT_FOUND | ({} if method == "GET" else REFUSED) | (TOO_LARGE if body else {})
    return Operation(name, method, f"{CAMPAIGNS}/{{name}}{action}", summary, answers, errors, body, [NAME], True)


OPERATIONS = [
    Operation(
        "list_campaigns",
        "GET",
        CAMPAIGNS,
        "List the campaigns that are served.",
        {200: CampaignList},
        ERRORS,
        parameters=LIST_PARAMETERS,
        needs_token=True,
    ),
    _on_one("get_campaign", "GET", "", "Read a definition.", {200: CampaignSpec}),
    _on_one("put_campaign", "PUT", "", "Declare or change it.", {200: CampaignSpec, 201: CampaignSpec}, CampaignSpec),
    _on_one("delete_campaign", "DELETE", "", "Stop serving it now, and delete it in an hour.", {204: None}),
    _on_one("pause_campaign", "POST", "/pause", "Pause it, or one of its ads.", {200: Done}, PauseRequest),
    _on_one("resume_campaign", "POST", "/resume", "End that pause.", {200: Done}, PauseRequest),
    _on_one("get_result", "GET", "/result", "Read its counts and its verdict.", {200: CampaignResult}),
]


def openapi_document() -> dict[str, Any]:
    description = "Declares campaigns and reads their results. A change needs `admin_token` as the bearer token."
    return document("adbandit campaigns", description, OPERATIONS)
