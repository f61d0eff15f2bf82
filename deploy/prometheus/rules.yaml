# One `job` is one app.
#
# A counter is a shard's restored total. It shows on whichever worker owns the shard: briefly on none, or on two.
# So each :total rule takes the highest value of any worker in the last 2 minutes. `max` gives one series that
# follows the shard. `max_over_time` keeps it from stepping back to an old owner's value, which rate() would take
# for a reset and count in full.
#
# The rules share a group because each reads the ones above it.
groups:
  - name: adbandit.rules
    rules:
      - record: job_campaign_ad:adbandit_impressions:total
        expr: max by (job, campaign, ad) (max_over_time(adbandit_impressions_total[2m]))
      - record: job_campaign_ad:adbandit_clicks:total
        expr: max by (job, campaign, ad) (max_over_time(adbandit_clicks_total[2m]))
      - record: job_campaign:adbandit_impressions:total
        expr: max by (job, campaign) (max_over_time(adbandit_campaign_impressions_total[2m]))
      - record: job_campaign:adbandit_clicks:total
        expr: max by (job, campaign) (max_over_time(adbandit_campaign_clicks_total[2m]))
      - record: job_campaign:adbandit_conversions:total
        expr: max by (job, campaign) (max_over_time(adbandit_campaign_conversions_total[2m]))
      - record: job_shard:adbandit_late_conversions:total
        expr: max by (job, shard) (max_over_time(adbandit_late_conversions_total[2m]))
      - record: job_shard:adbandit_records_read:total
        expr: max by (job, shard) (max_over_time(adbandit_records_read_total[2m]))
      - record: job_shard_outcome:adbandit_records:total
        expr: max by (job, shard, outcome) (max_over_time(adbandit_records_total[2m]))
      - record: job_event:adbandit_nameless_offered:total
        expr: max by (job, event) (max_over_time(adbandit_nameless_offered_total[2m]))
      - record: job_shard_event:adbandit_nameless_claimed:total
        expr: max by (job, shard, event) (max_over_time(adbandit_nameless_claimed_total[2m]))
      - record: job_shard:adbandit_evicted_ids:total
        expr: max by (job, shard) (max_over_time(adbandit_evicted_ids_total[2m]))
      - record: job_shard_le:adbandit_click_delay_seconds_bucket:total
        expr: max by (job, shard, le) (max_over_time(adbandit_click_delay_seconds_bucket[2m]))

      # Of two owners, the one with the lower age is the real one.
      - record: job_shard:adbandit_data_age_seconds:min
        expr: min by (job, shard) (adbandit_data_age_seconds)
      - record: job_shard:adbandit_snapshot_age_seconds:min
        expr: min by (job, shard) (adbandit_snapshot_age_seconds)
      - record: job_shard:adbandit_waiting_clicks:max
        expr: max by (job, shard) (adbandit_waiting_clicks)
      - record: job:adbandit_unowned_shards:count
        expr: |
          max by (job) (adbandit_shards)
          - (sum by (job) (max by (job, shard) (adbandit_shard_ready)) or 0 * max by (job) (adbandit_shards))

      - record: job_campaign_ad:adbandit_impressions:rate5m
        expr: rate(job_campaign_ad:adbandit_impressions:total[5m])
      - record: job_campaign_ad:adbandit_clicks:rate5m
        expr: rate(job_campaign_ad:adbandit_clicks:total[5m])
      - record: job_outcome:adbandit_records:rate5m
        expr: sum by (job, outcome) (rate(job_shard_outcome:adbandit_records:total[5m]))
      - record: job_le:adbandit_click_delay_seconds_bucket:rate5m
        expr: sum by (job, le) (rate(job_shard_le:adbandit_click_delay_seconds_bucket:total[5m]))

      - record: job:adbandit_records_read:increase30m
        expr: sum by (job) (increase(job_shard:adbandit_records_read:total[30m]))
      - record: job_outcome:adbandit_records:increase30m
        expr: sum by (job, outcome) (increase(job_shard_outcome:adbandit_records:total[30m]))
      - record: job_campaign:adbandit_clicks:increase30m
        expr: increase(job_campaign:adbandit_clicks:total[30m])
      # Recent impressions at the campaign's lifetime click rate. With a view window, an ad that nobody clicks may have
      # the traffic, so there it is left to the workers' `no_clicks`.
      - record: job_campaign:adbandit_expected_clicks:increase30m
        expr: |
          increase(job_campaign:adbandit_impressions:total[30m])
          * job_campaign:adbandit_clicks:total / clamp_min(job_campaign:adbandit_impressions:total, 1)
          unless on (job, campaign) max_over_time(adbandit_campaign_view_window_seconds[2m])
      # Conversions are rarer than clicks, so a silence is judged over an hour and over half a day.
      - record: job_campaign:adbandit_conversions:increase1h
        expr: increase(job_campaign:adbandit_conversions:total[1h])
      # With a view window, orders need no click, so they are expected from the impressions.
      - record: job_campaign:adbandit_expected_conversions:increase1h
        expr: |
          (
            increase(job_campaign:adbandit_impressions:total[1h])
            * job_campaign:adbandit_conversions:total / clamp_min(job_campaign:adbandit_impressions:total, 1)
            and on (job, campaign) max_over_time(adbandit_campaign_view_window_seconds[2m])
          ) or (
            increase(job_campaign:adbandit_clicks:total[1h])
            * job_campaign:adbandit_conversions:total / clamp_min(job_campaign:adbandit_clicks:total, 1)
          )
      # An order that names no campaign may count in several. An app that has any takes the highest, and not the sum.
      - record: job:adbandit_conversions:increase1h
        expr: |
          sum by (job) (job_campaign:adbandit_conversions:increase1h)
          unless on (job) job_shard_outcome:adbandit_records:total{outcome="shared"} > 0
          or max by (job) (job_campaign:adbandit_conversions:increase1h)
      - record: job:adbandit_expected_conversions:increase1h
        expr: |
          sum by (job) (job_campaign:adbandit_expected_conversions:increase1h)
          unless on (job) job_shard_outcome:adbandit_records:total{outcome="shared"} > 0
          or max by (job) (job_campaign:adbandit_expected_conversions:increase1h)
      # A click becomes an orphan only after the window and the grace. Counting it while it waits shows trouble
      # sooner, and the two terms cancel when it stops waiting.
      - record: job:adbandit_unjoined_clicks:increase30m
        expr: |
          sum by (job) (job_outcome:adbandit_records:increase30m{outcome=~"late|orphan"})
          + sum by (job) (delta(job_shard:adbandit_waiting_clicks:max[30m]))
          + (
            sum by (job) (increase(job_event:adbandit_nameless_offered:total{event="click"}[30m]))
            - sum by (job) (increase(job_shard_event:adbandit_nameless_claimed:total{event="click"}[30m]))
            or 0 * job:adbandit_records_read:increase30m
          )
          - (
            sum by (job) (increase(job_shard:adbandit_late_conversions:total[30m]))
            or 0 * job:adbandit_records_read:increase30m
          )
