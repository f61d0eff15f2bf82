# Needs rules.yaml. Each alert on traffic has a floor on volume, so small campaigns and idle apps stay quiet.
groups:
  - name: adbandit.alerts
    rules:
      - alert: AdbanditNoWorker
        # Names the app for a day. After that, or if no worker was ever scraped, it fires without a job.
        expr: |
          (group by (job) (last_over_time(adbandit_shards[1d])) unless group by (job) (adbandit_shards))
          or absent_over_time(adbandit_shards[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker is up.
          description: No worker answers scrapes, so no shard has an owner and recommendations are not updated.
          runbook_url: docs/runbook.md#adbanditnoworker

      - alert: AdbanditShardUnowned
        expr: job:adbandit_unowned_shards:count > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A shard has no ready worker.
          description: "Shards of {{ $labels.job }} that no worker serves: {{ $value }}. Their campaigns do not learn."
          runbook_url: docs/runbook.md#adbanditshardunowned

      - alert: AdbanditLagging
        expr: max by (job) (job_shard:adbandit_data_age_seconds:min) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Counts are behind the input.
          description: "{{ $labels.job }} is {{ $value | humanizeDuration }} behind its input."
          runbook_url: docs/runbook.md#adbanditlagging

      - alert: AdbanditSnapshotStale
        expr: job_shard:adbandit_snapshot_age_seconds:min > 900
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A shard has no recent snapshot.
          description: >-
            The newest snapshot of shard {{ $labels.shard }} of {{ $labels.job }} is
            {{ $value | humanizeDuration }} old. The journal grows and restores get slower.
          runbook_url: docs/runbook.md#adbanditsnapshotstale

      - alert: AdbanditClicksStopped
        expr: |
          sum by (job) (job_campaign:adbandit_expected_clicks:increase30m) >= 50
          and sum by (job) (job_campaign:adbandit_clicks:increase30m) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Impressions are counted, but no clicks.
          description: >-
            {{ $labels.job }} counted no click in 30 minutes, where about {{ $value | printf "%.0f" }} were expected.
          runbook_url: docs/runbook.md#adbanditclicksstopped

      - alert: AdbanditCampaignClicksStopped
        # Quiet when the whole app has no clicks: that is one alert, not one per campaign.
        expr: |
          job_campaign:adbandit_expected_clicks:increase30m >= 50
          and job_campaign:adbandit_clicks:increase30m == 0
          and on (job) sum by (job) (job_campaign:adbandit_clicks:increase30m) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: One campaign has impressions, but no clicks.
          description: >-
            Campaign {{ $labels.campaign }} of {{ $labels.job }} counted no click in 30 minutes, where about
            {{ $value | printf "%.0f" }} were expected.
          runbook_url: docs/runbook.md#adbanditcampaignclicksstopped

      - alert: AdbanditConversionsStopped
        expr: |
          (job:adbandit_expected_conversions:increase1h >= 20 and job:adbandit_conversions:increase1h == 0)
          or (
            12 * avg_over_time(job:adbandit_expected_conversions:increase1h[12h]) >= 20
            and max_over_time(job:adbandit_conversions:increase1h[12h]) == 0
            and job:adbandit_conversions:increase1h offset 12h
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Traffic is counted, but no conversions.
          description: >-
            {{ $labels.job }} counted no conversion in a time when about {{ $value | printf "%.0f" }} were expected.
            The weights hold meanwhile.
          runbook_url: docs/runbook.md#adbanditconversionsstopped

      - alert: AdbanditClicksNotJoining
        expr: |
          (job:adbandit_unjoined_clicks:increase30m >= 100)
          / (job:adbandit_unjoined_clicks:increase30m + sum by (job) (job_campaign:adbandit_clicks:increase30m))
          > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many clicks do not meet their impression.
          description: >-
            {{ $value | humanizePercentage }} of the clicks that {{ $labels.job }} read in 30 minutes are waiting,
            orphans or late.
          runbook_url: docs/runbook.md#adbanditclicksnotjoining

      - alert: AdbanditInvalidRecords
        expr: |
          sum by (job) (job_outcome:adbandit_records:increase30m{outcome="invalid"} >= 100)
          / job:adbandit_records_read:increase30m > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many records cannot be read.
          description: >-
            {{ $value | humanizePercentage }} of the records that {{ $labels.job }} read in 30 minutes are invalid.
          runbook_url: docs/runbook.md#adbanditinvalidrecords

      - alert: AdbanditUndeclaredRecords
        expr: |
          sum by (job) (job_outcome:adbandit_records:increase30m{outcome="undeclared"} >= 100)
          / job:adbandit_records_read:increase30m > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many events name a campaign or ad that is not declared.
          description: >-
            {{ $value | humanizePercentage }} of the records that {{ $labels.job }} read in 30 minutes are undeclared.
          runbook_url: docs/runbook.md#adbanditundeclaredrecords

      - alert: AdbanditCampaignFault
        expr: max by (job, campaign, part) (adbandit_campaign_fault) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A campaign's weights or answers cannot be worked out.
          description: >-
            The {{ $labels.part }} of {{ $labels.campaign }} in {{ $labels.job }} fail. It is still counted and served,
            and the other campaigns are not affected.
          runbook_url: docs/runbook.md#adbanditcampaignfault

      - alert: AdbanditImpressionsWaiting
        expr: |
          adbandit_serve_waiting_impressions > 0
          and ignoring (outcome) increase(adbandit_serve_recorded_impressions_total{outcome="sent"}[2m]) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A server cannot send the impressions that it records.
          description: >-
            {{ $labels.instance }} of {{ $labels.job }} holds {{ $value }} impressions that Kafka has not taken.
            They are lost if it stops.
          runbook_url: docs/runbook.md#adbanditimpressionswaiting

      - alert: AdbanditImpressionsLost
        expr: sum by (job) (increase(adbandit_serve_recorded_impressions_total{outcome="lost"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Recorded impressions are being lost.
          description: >-
            {{ $labels.job }} has dropped about {{ $value | humanize }} impressions in 15 minutes, because its buffer
            was full. Their clicks will not count.
          runbook_url: docs/runbook.md#adbanditimpressionslost

      - alert: AdbanditEvictingIds
        expr: increase(job_shard:adbandit_evicted_ids:total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A shard forgets ids early.
          description: >-
            Shard {{ $labels.shard }} of {{ $labels.job }} is at its cap on remembered ids. Slow clicks may become
            orphans, and repeats may count twice.
          runbook_url: docs/runbook.md#adbanditevictingids

      - alert: AdbanditNeedsAttention
        # The same list as in `status`. When the whole app has no clicks, that is one alert, not one per campaign.
        expr: |
          max by (job, campaign, cause, ad) (adbandit_attention)
          unless on (job, cause) label_replace(ALERTS{alertname="AdbanditClicksStopped"}, "cause", "no_clicks", "", "")
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A campaign needs attention.
          description: >-
            Campaign {{ $labels.campaign }} of {{ $labels.job }}: {{ $labels.cause }}
            {{- if $labels.ad }}, ad {{ $labels.ad }}{{ end }}
            {{- if gt $value 0.0 }}, since {{ $value | humanizeTimestamp }}{{ end }}.
          runbook_url: docs/runbook.md#adbanditneedsattention
