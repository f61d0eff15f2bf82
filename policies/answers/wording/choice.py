"""The leader's chance of being the best and its expected loss, in a manager's words. Neither is ever 0% or 100%."""

from policies.answers.finding import Finding

LEVEL = 0.0005  # A smaller lift is printed as zero.
LEAST_CHANCE, LEAST_LOSS = 0.01, 0.001  # That are printed as numbers.


def chance_text(chance: float) -> str:
    if chance > 1 - LEAST_CHANCE:
        return f"over {1 - LEAST_CHANCE:.0%}"
    return f"under {LEAST_CHANCE:.0%}" if chance < LEAST_CHANCE else f"{chance:.0%}"


def loss_text(loss: float) -> str:
    if loss < LEAST_LOSS:
        return f"under {LEAST_LOSS:.1%}"
    return f"{loss:.1%}" if loss < 0.1 else f"{loss:,.0%}"


def lead_in_words(finding: Finding) -> str:
    is_level = finding.lift is not None and abs(finding.lift) < LEVEL
    lead = f"{finding.leader} is level with {finding.runner_up}" if is_level else f"{finding.leader} leads"
    if finding.chance_best is None:
        return f"{lead}."
    return f"{lead}, and its chance of being {_the_best(finding)} is {chance_text(finding.chance_best)}."


def loss_in_words(finding: Finding) -> str | None:
    if finding.expected_loss is None:
        return None
    amount = f"{loss_text(finding.expected_loss)} in {finding.reward}"
    rival = "whichever of them" if finding.not_judged else "whichever ad"
    return f"If you keep it, you can expect to give up {amount}, against {rival} is really the best."


def figures_in_words(finding: Finding) -> str | None:
    """For a verdict that is settled, where they matter less."""
    if finding.chance_best is None or finding.expected_loss is None:
        return None
    chance, loss = chance_text(finding.chance_best), loss_text(finding.expected_loss)
    chance = f"{finding.leader}'s chance of being {_the_best(finding)} is {chance}"
    return f"{chance}, and the expected loss from keeping it is {loss}."


def _the_best(finding: Finding) -> str:
    return "the best of the ads that are compared" if finding.not_judged else "the best ad"
