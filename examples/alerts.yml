# Prometheus alert rules for pgsource. docs/operations.md says what to do about each.
# The limits are starting points: fit the one for WAL to the server's disk.
groups:
  - name: pgsource
    rules:
      # The process exits when its last connector halts, and takes the metrics with it.
      - alert: PgsourceDown
        expr: up{job="pgsource"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: pgsource is not running, and its slots retain WAL. Run pgsource status.

      - alert: PgsourceHalted
        expr: pgsource_halted == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.connector }} has halted with {{ $labels.reason }}."

      - alert: PgsourceWALRetained
        expr: pgsource_wal_retained_bytes > 10 * 2^30 or pgsource_wal_safe_bytes < pgsource_wal_retained_bytes
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.connector }} retains over 10 GiB of WAL, or over half of what the server allows."

      - alert: PgsourceLagging
        expr: pgsource_lag_seconds > 60 unless ignoring (state) pgsource_state{state="paused"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.connector }} is over a minute behind."

      # The series is absent for a connector that is idle, paused or standing by for the slot.
      # The range bridges the gaps between waits that follow one another.
      - alert: PgsourceWaiting
        expr: max without (pid) (max_over_time(pgsource_waiting_seconds[1m])) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.connector }} keeps waiting for: {{ $labels.for }} {{ $labels.table }}. Run pgsource status."

      # Lag cannot be measured without PostgreSQL, so an outage needs its own alert.
      - alert: PgsourceRetrying
        expr: max_over_time(pgsource_state{state="retrying"}[1m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.connector }} keeps losing PostgreSQL or Kafka."

      - alert: PgsourceBackfillStalled
        expr: >
          pgsource_backfill_tables_remaining > 0
          and changes(pgsource_backfill_tables_remaining[5m]) == 0
          and changes(pgsource_backfill_rows[5m]) == 0
          and pgsource_backfill_paused == 0
          unless ignoring (state) pgsource_state{state="paused"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The backfill of {{ $labels.connector }} makes no progress."

      - alert: PgsourceTableNeedsBackfill
        expr: pgsource_table_needs_backfill == 1
        labels:
          severity: warning
        annotations:
          summary: "The topic of {{ $labels.table }} no longer equals the table."

      # The range bridges the tries of a table that is set aside again and again.
      - alert: PgsourceTableNotDelivered
        expr: max_over_time(pgsource_table_not_delivered[2m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.table }} is not delivered: {{ $labels.reason }}."

      - alert: PgsourceRowsLeftOut
        expr: pgsource_table_rows_left_out_open > 0
        labels:
          severity: warning
        annotations:
          summary: "The topic of {{ $labels.table }} may lack rows: {{ $value }} could not be delivered. Run pgsource status."

      - alert: PgsourceRowsLackLargeValues
        expr: pgsource_table_rows_to_reread > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Rows of {{ $labels.table }} went out without their large values, and have not been read again."

      # The wait gives a repair time to turn the result into "repaired".
      - alert: PgsourceAuditFoundDifferences
        expr: pgsource_table_audit_age_seconds{result="different"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "An audit found that {{ $labels.table }} differs from its topic, and it has not been repaired."

      - alert: PgsourceAuditFailed
        expr: pgsource_table_audit_age_seconds{result="failed"}
        labels:
          severity: warning
        annotations:
          summary: "The audit of {{ $labels.table }} failed. Run pgsource status."

      - alert: PgsourceAuditOverdue
        expr: >
          pgsource_audits_overdue > 0
          and pgsource_backfill_paused == 0
          unless ignoring (state) pgsource_state{state="paused"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.connector }} is behind with the audits of {{ $value }} of its tables."

      - alert: PgsourceReloadFailed
        expr: pgsource_reload_failed == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its configuration file, and runs with older settings."
