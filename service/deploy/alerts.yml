# Example Prometheus rules for the quality of models. They need REGRETLESS_QUALITY_GAUGES.
# Every replica reports the same figures, hence the max.
groups:
  - name: regretless-quality
    rules:
      - alert: RegretlessNoBetterThanBaseline
        expr: >-
          max by (session, metric) (
            regretless_session_quality{metric=~"error_rate|mae"} > 0
            and regretless_session_quality >= regretless_session_baseline
            and regretless_session_recent_rounds >= 1000
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.session }} is no better than its baseline"
          description: >-
            Its recent {{ $labels.metric }} is {{ $value | printf "%.3g" }}.
            Run `regretless report {{ $labels.session }}`.

      - alert: RegretlessDrift
        # A busy session's alarm soon leaves its recent rounds, so hold it for a while.
        expr: max by (session) (max_over_time(regretless_session_drifting[30m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.session }} has got worse"
          description: "Run `regretless report {{ $labels.session }}` to see at which round."
