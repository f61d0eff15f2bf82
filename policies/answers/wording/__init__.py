"""The answers as sentences that an analyst can repeat. The terminal, the pages and `compare` all use these."""

from policies.answers.wording.conditions import unheard_in_words, wrong_split_in_words
from policies.answers.wording.gain import gain_in_words
from policies.answers.wording.phrases import Role, decimals, percents
from policies.answers.wording.segments import context_in_words
from policies.answers.wording.verdict import headline, no_winner, verdict_in_words, verdict_sentences

__all__ = [
    "Role",
    "context_in_words",
    "decimals",
    "gain_in_words",
    "headline",
    "no_winner",
    "percents",
    "unheard_in_words",
    "verdict_in_words",
    "verdict_sentences",
    "wrong_split_in_words",
]
