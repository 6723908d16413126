# Run by promtool. Each case has series that must fire and others that must not.
rule_files: [../../../../examples/alerts.yml]
evaluation_interval: 1m
tests:
  - name: down and halted
    interval: 1m
    input_series:
      - { series: 'up{job="pgsource",instance="a"}', values: 1 0x5 }
      - { series: 'up{job="pgsource",instance="restarted"}', values: 1 0 1x4 }
      - { series: 'pgsource_halted{connector="shop",reason="slot_lost"}', values: 1x5 }
    promql_expr_test:
      - expr: count by (alertname, instance, reason) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="PgsourceDown",instance="a"}', value: 1 }
          - { labels: '{alertname="PgsourceHalted",reason="slot_lost"}', value: 1 }
    alert_rule_test:
      - alertname: PgsourceHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, connector: shop, reason: slot_lost }
            exp_annotations: { summary: shop has halted with slot_lost. }

  - name: WAL retained
    interval: 1m
    input_series:
      - { series: 'pgsource_wal_retained_bytes{connector="large"}', values: 11000000000x10 }
      - { series: 'pgsource_wal_retained_bytes{connector="near"}', values: 600x10 }
      - { series: 'pgsource_wal_safe_bytes{connector="near"}', values: 400x10 }
      - { series: 'pgsource_wal_retained_bytes{connector="fine"}', values: 400x10 }
      - { series: 'pgsource_wal_safe_bytes{connector="fine"}', values: 600x10 }
    promql_expr_test:
      - expr: count by (alertname, connector) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="PgsourceWALRetained",connector="large"}', value: 1 }
          - { labels: '{alertname="PgsourceWALRetained",connector="near"}', value: 1 }

  - name: lag and outages
    interval: 30s
    input_series:
      - { series: 'pgsource_lag_seconds{connector="behind"}', values: 0+30x20 }
      - { series: 'pgsource_state{connector="behind",state="paused"}', values: 0x20 }
      - { series: 'pgsource_lag_seconds{connector="paused"}', values: 0+30x20 }
      - { series: 'pgsource_state{connector="paused",state="paused"}', values: 1x20 }
      - { series: 'pgsource_lag_seconds{connector="burst"}', values: 0x14 90x5 }
      - { series: 'pgsource_state{connector="away",state="retrying"}', values: 1x9 0 1x9 }
      - { series: 'pgsource_state{connector="blip",state="retrying"}', values: 0x14 1 0x4 }
    promql_expr_test:
      - expr: count by (alertname, connector) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="PgsourceLagging",connector="behind"}', value: 1 }
          - { labels: '{alertname="PgsourceRetrying",connector="away"}', value: 1 }

  - name: waits
    interval: 30s
    input_series:
      - { series: 'pgsource_waiting_seconds{connector="locked",for="lock",table="public.a",pid="7"}', values: 5+30x4 stale }
      - { series: 'pgsource_waiting_seconds{connector="locked",for="lock",table="public.a",pid="8"}', values: _x5 155+30x4 }
      - { series: 'pgsource_waiting_seconds{connector="blip",for="retry"}', values: _x5 9 stale }
    promql_expr_test:
      - expr: count by (alertname, connector, for, table) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="PgsourceWaiting",connector="locked",for="lock",table="public.a"}', value: 1 }

  - name: stalled backfill
    interval: 1m
    input_series:
      - { series: 'pgsource_backfill_tables_remaining{connector="stalled"}', values: 2x20 }
      - { series: 'pgsource_backfill_rows{connector="stalled"}', values: 0 100 200x18 }
      - { series: 'pgsource_backfill_paused{connector="stalled"}', values: 0x20 }
      - { series: 'pgsource_backfill_tables_remaining{connector="moving"}', values: 2x20 }
      - { series: 'pgsource_backfill_rows{connector="moving"}', values: 0+1x20 }
      - { series: 'pgsource_backfill_paused{connector="moving"}', values: 0x20 }
      - { series: 'pgsource_backfill_tables_remaining{connector="paused"}', values: 2x20 }
      - { series: 'pgsource_backfill_rows{connector="paused"}', values: 5x20 }
      - { series: 'pgsource_backfill_paused{connector="paused"}', values: 1x20 }
      - { series: 'pgsource_backfill_tables_remaining{connector="done"}', values: 0x20 }
      - { series: 'pgsource_backfill_rows{connector="done"}', values: 5x20 }
      - { series: 'pgsource_backfill_paused{connector="done"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (alertname, connector) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="PgsourceBackfillStalled",connector="stalled"}', value: 1 }

  - name: tables
    interval: 1m
    input_series:
      - { series: 'pgsource_table_needs_backfill{connector="shop",table="public.a"}', values: 1x10 }
      - { series: 'pgsource_table_not_delivered{connector="shop",table="public.b",reason="replica_identity_missing"}', values: 1x10 }
      - { series: 'pgsource_table_not_delivered{connector="shop",table="public.mended",reason="replica_identity_missing"}', values: 1 1 stale }
    promql_expr_test:
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="PgsourceTableNeedsBackfill",table="public.a"}', value: 1 }
          - { labels: '{alertname="PgsourceTableNotDelivered",table="public.b"}', value: 1 }

  - name: rows and tables that cannot be delivered
    interval: 1m
    input_series:
      - { series: 'pgsource_table_not_delivered{connector="shop",table="public.retried",reason="schema_rejected"}', values: 1x3 stale 1x3 stale 1x3 stale 1x3 }
      - { series: 'pgsource_table_rows_left_out_open{connector="shop",table="public.large"}', values: _x16 3x2 }
      - { series: 'pgsource_table_rows_left_out_open{connector="shop",table="public.repaired"}', values: 3x10 0x8 }
      - { series: 'pgsource_table_rows_to_reread{connector="shop",table="public.locked"}', values: 1+1x18 }
      - { series: 'pgsource_table_rows_to_reread{connector="shop",table="public.briefly"}', values: _x15 5x3 }
    promql_expr_test:
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - { labels: '{alertname="PgsourceTableNotDelivered",table="public.retried"}', value: 1 }
          - { labels: '{alertname="PgsourceRowsLeftOut",table="public.large"}', value: 1 }
          - { labels: '{alertname="PgsourceRowsLackLargeValues",table="public.locked"}', value: 1 }

  - name: audits
    interval: 1m
    input_series:
      - { series: 'pgsource_table_audit_age_seconds{connector="shop",table="public.equal",result="equal"}', values: 0+60x35 }
      - { series: 'pgsource_table_audit_age_seconds{connector="shop",table="public.differs",result="different"}', values: 0+60x35 }
      - { series: 'pgsource_table_audit_age_seconds{connector="shop",table="public.repaired",result="different"}', values: 0+60x3 stale }
      - { series: 'pgsource_table_audit_age_seconds{connector="shop",table="public.repaired",result="repaired"}', values: _x4 240+60x31 }
      - { series: 'pgsource_table_audit_age_seconds{connector="shop",table="public.failed",result="failed"}', values: _x32 0+60x3 }
      - { series: 'pgsource_audits_overdue{connector="shop"}', values: 0x35 }
      - { series: 'pgsource_backfill_paused{connector="shop"}', values: 0x35 }
      - { series: 'pgsource_audits_overdue{connector="late"}', values: 2x35 }
      - { series: 'pgsource_backfill_paused{connector="late"}', values: 0x35 }
      - { series: 'pgsource_state{connector="late",state="paused"}', values: 0x35 }
      - { series: 'pgsource_audits_overdue{connector="paused"}', values: 2x35 }
      - { series: 'pgsource_backfill_paused{connector="paused"}', values: 0x35 }
      - { series: 'pgsource_state{connector="paused",state="paused"}', values: 1x35 }
      - { series: 'pgsource_audits_overdue{connector="backfill paused"}', values: 2x35 }
      - { series: 'pgsource_backfill_paused{connector="backfill paused"}', values: 1x35 }
    promql_expr_test:
      - expr: count by (alertname, connector, table) (ALERTS{alertstate="firing"})
        eval_time: 32m
        exp_samples:
          - { labels: '{alertname="PgsourceAuditFoundDifferences",connector="shop",table="public.differs"}', value: 1 }
          - { labels: '{alertname="PgsourceAuditFailed",connector="shop",table="public.failed"}', value: 1 }
          - { labels: '{alertname="PgsourceAuditOverdue",connector="late"}', value: 1 }

  - name: reloads
    interval: 1m
    input_series:
      - { series: 'pgsource_reload_failed{instance="refused"}', values: 0 1x9 }
      - { series: 'pgsource_reload_failed{instance="fixed"}', values: 0 1 1 0x7 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="PgsourceReloadFailed",instance="refused"}', value: 1 }
