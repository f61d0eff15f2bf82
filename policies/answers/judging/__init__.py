"""The steps from a campaign's counts to a finding about which ad is best."""
