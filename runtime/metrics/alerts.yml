# Prometheus rules to start from. Suit the thresholds to your own flows.
groups:
  - name: matsgen
    rules:
      - alert: MatsDeadLetter
        expr: sum by (app, stage) (increase(mats_dead_letters_total[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.stage }} made a dead letter. See matsctl dlq list."
      - alert: MatsLateSuccess
        expr: sum by (app) (increase(mats_late_successes_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Work took effect after {{ $labels.app }} had given up on it. Its log has the trace id."
      - alert: MatsUnclaimedResume
        expr: sum by (app) (increase(mats_unclaimed_resumes_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }} dropped a held resume that no flow came for. Its log has the key."
      - alert: MatsManyBusyRefusals
        expr: sum by (app) (rate(mats_busy_refusals_total[15m])) > 0.1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }} keeps refusing requests whose unique key is live. See matsctl flows list."
      - alert: MatsFlowParkedLong
        expr: max by (app, stage) (mats_parked_oldest_seconds) > 35 * 86400
        labels: {severity: ticket}
        annotations:
          summary: "A flow has waited over 35 days for {{ $labels.stage }}. See matsctl flows list."
      - alert: MatsParkedFlowsPileUp
        expr: >-
          max by (app, stage) (mats_parked_flows) > 1000
          and max by (app, stage) (mats_parked_flows) > 2 * max by (app, stage) (mats_parked_flows offset 1h)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The flows that wait for {{ $labels.stage }} have doubled within an hour. See matsctl flows list."
      - alert: MatsNodeUnhealthy
        expr: mats_healthy == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }} cannot use its broker or its database. Its log has the cause."
      - alert: MatsDestinationStuck
        expr: max by (app) (mats_stuck_destinations) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }} has messages for a queue or topic that does not take them. See matsctl nodes."
      - alert: MatsOutboxStuck
        expr: max by (app) (mats_outbox_oldest_unsent_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.app }} has committed messages that the broker does not take."
      - alert: MatsOutboxUnreadable
        expr: mats_healthy unless mats_outbox_unsent_messages
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.app }} cannot read its outbox within 3 seconds."
      - alert: MatsManyRetries
        expr: >-
          sum by (app, stage) (rate(mats_stage_runs_total{verdict="retried"}[5m]))
          / sum by (app, stage) (rate(mats_stage_runs_total[5m])) > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "More than 5% of the runs of {{ $labels.stage }} end in an error."
      - alert: MatsBacklog
        expr: >-
          histogram_quantile(0.95,
          sum by (app, stage, le) (rate(mats_stage_duration_seconds_bucket{phase="queue"}[5m]))) > 60
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Messages wait over a minute for {{ $labels.stage }}."
      - alert: MatsStageLeftPaused
        expr: max by (app, stage) (mats_stage_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.stage }} has been paused for an hour."
