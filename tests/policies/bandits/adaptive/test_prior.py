from tests.policies.bandits.adaptive.rigs import weigh, with_and_without


@with_and_without("pooled prior")
def test_at_low_rates_a_few_impressions_without_a_click_do_not_make_a_favourite(parameters, holds):
    assert (weigh([20_000, 20_000, 20_000, 20], [0.004, 0.003, 0.002, 0], parameters)[3] < 0.6) == holds


@with_and_without("hope")
def test_a_barely_tried_ad_is_taken_to_be_as_good_as_the_best(parameters, holds):
    assert (weigh([9000, 9000, 9000, 1], [0.01, 0.015, 0.03, 0], parameters)[3] > 0.35) == holds
