# For `promtool test rules`. In each test the workspace `bad` must alert, and the others must not.
# The tests read ALERTS, so that they need not repeat each summary.
rule_files:
  - ../../deploy/alerts.yml

tests:
  - name: down, but not for one failed scrape or for another job
    interval: 1m
    input_series:
      - { series: 'up{workspace="bad", job="edgepool-bad"}', values: 0x10 }
      - { series: 'up{workspace="blip", job="edgepool-blip"}', values: 1x4 0 1x4 }
      - { series: 'up{workspace="other", job="node"}', values: 0x10 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDown", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: not connected
    interval: 1m
    input_series:
      - { series: 'edgepool_connected{workspace="bad"}', values: 0x10 }
      - { series: 'edgepool_connected{workspace="good"}', values: 1x10 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolNotConnected", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolNotConnected", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: a forgotten drain, but not one that ended
    interval: 1m
    input_series:
      - { series: 'edgepool_draining{workspace="bad"}', values: 1x45 }
      - { series: 'edgepool_draining{workspace="ended"}', values: 1x30 0x15 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDrainForgotten", alertstate="firing"})
        eval_time: 44m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDrainForgotten", alertstate="firing"})
        eval_time: 45m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: an old queue, but not behind a drain or a share
    interval: 1m
    input_series:
      - { series: 'edgepool_queue_oldest_age_seconds{workspace="bad", on="slot"}', values: 0+60x20 }
      - { series: 'edgepool_queue_oldest_age_seconds{workspace="moving", on="slot"}', values: 300x20 }
      - { series: 'edgepool_queue_oldest_age_seconds{workspace="draining", on="drain"}', values: 0+60x20 }
      - { series: 'edgepool_queue_oldest_age_seconds{workspace="limited", on="share"}', values: 0+60x20 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolQueueOld", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolQueueOld", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: a nearly full queue, whatever it waits on, unless that is a drain
    interval: 1m
    input_series:
      - { series: 'edgepool_queue_depth{workspace="bad", on="slot"}', values: 50x5 }
      - { series: 'edgepool_queue_depth{workspace="bad", on="share"}', values: 31x5 }
      - { series: 'edgepool_queue_max{workspace="bad"}', values: 100x5 }
      - { series: 'edgepool_draining{workspace="bad"}', values: 0x5 }
      - { series: 'edgepool_queue_depth{workspace="roomy", on="slot"}', values: 80x5 }
      - { series: 'edgepool_queue_max{workspace="roomy"}', values: 100x5 }
      - { series: 'edgepool_queue_depth{workspace="draining", on="drain"}', values: 99x5 }
      - { series: 'edgepool_queue_max{workspace="draining"}', values: 100x5 }
      - { series: 'edgepool_draining{workspace="draining"}', values: 1x5 }
      - { series: 'edgepool_queue_depth{workspace="no-queue", on="slot"}', values: 0x5 }
      - { series: 'edgepool_queue_max{workspace="no-queue"}', values: 0x5 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolQueueNearlyFull", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolQueueNearlyFull", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: slow starts, but not a single one
    interval: 1m
    input_series:
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="bad", start="cold", le="60.0"}', values: 0+1x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="bad", start="cold", le="120.0"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="bad", start="cold", le="+Inf"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_count{workspace="bad", start="cold"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="quick", start="cold", le="60.0"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="quick", start="cold", le="120.0"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="quick", start="cold", le="+Inf"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_count{workspace="quick", start="cold"}', values: 0+2x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="single", start="cold", le="60.0"}', values: 0x30 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="single", start="cold", le="120.0"}', values: 0x5 1x25 }
      - { series: 'edgepool_start_duration_seconds_bucket{workspace="single", start="cold", le="+Inf"}', values: 0x5 1x25 }
      - { series: 'edgepool_start_duration_seconds_count{workspace="single", start="cold"}', values: 0x5 1x25 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolSlowStarts", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolSlowStarts", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: an empty warm pool, unless none is wanted, or the pool is draining or full
    interval: 1m
    input_series:
      - { series: 'edgepool_warm_pods_ready{workspace="bad"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_wanted{workspace="bad"}', values: 2x15 }
      - { series: 'edgepool_draining{workspace="bad"}', values: 0x15 }
      - { series: 'edgepool_queue_depth{workspace="bad", on="slot"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_ready{workspace="ready"}', values: 1x15 }
      - { series: 'edgepool_warm_pods_wanted{workspace="ready"}', values: 2x15 }
      - { series: 'edgepool_draining{workspace="ready"}', values: 0x15 }
      - { series: 'edgepool_queue_depth{workspace="ready", on="slot"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_ready{workspace="unwanted"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_wanted{workspace="unwanted"}', values: 0x15 }
      - { series: 'edgepool_draining{workspace="unwanted"}', values: 0x15 }
      - { series: 'edgepool_queue_depth{workspace="unwanted", on="slot"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_ready{workspace="draining"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_wanted{workspace="draining"}', values: 2x15 }
      - { series: 'edgepool_draining{workspace="draining"}', values: 1x15 }
      - { series: 'edgepool_queue_depth{workspace="draining", on="slot"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_ready{workspace="full"}', values: 0x15 }
      - { series: 'edgepool_warm_pods_wanted{workspace="full"}', values: 2x15 }
      - { series: 'edgepool_draining{workspace="full"}', values: 0x15 }
      - { series: 'edgepool_queue_depth{workspace="full", on="slot"}', values: 3x15 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolWarmPoolEmpty", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolWarmPoolEmpty", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: the first job that is lost for a reason, but no old loss or failed job
    interval: 1m
    input_series:
      - { series: 'edgepool_jobs_ended_total{workspace="bad", state="lost"}', values: 0x40 }
      - { series: 'edgepool_jobs_ended_total{workspace="bad", state="lost", reason="Evicted"}', values: _x20 1x20 }
      - { series: 'edgepool_jobs_ended_total{workspace="old", state="lost", reason="Evicted"}', values: 3x40 }
      - { series: 'edgepool_jobs_ended_total{workspace="failing", state="failed"}', values: 0+1x40 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolJobsLost", alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolJobsLost", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolJobsLost", alertstate="firing"})
        eval_time: 36m
        exp_samples: []

  - name: overdue deletes, but not for a moment
    interval: 1m
    input_series:
      - { series: 'edgepool_overdue_deletes{workspace="bad"}', values: 1x10 }
      - { series: 'edgepool_overdue_deletes{workspace="slow"}', values: 0x7 1x3 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDeletesOverdue", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolDeletesOverdue", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: newly abandoned pods, for six hours
    interval: 5m
    input_series:
      - { series: 'edgepool_abandoned_pods{workspace="bad"}', values: 0x2 1x100 }
      - { series: 'edgepool_abandoned_pods{workspace="old"}', values: 2x100 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolPodsAbandoned", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolPodsAbandoned", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolPodsAbandoned", alertstate="firing"})
        eval_time: 7h
        exp_samples: []

  - name: a failing webhook, but not one that recovered
    interval: 1m
    input_series:
      - { series: 'edgepool_webhook_failing_seconds{workspace="bad", webhook="wh_1"}', values: 0+60x20 }
      - { series: 'edgepool_webhook_failing_seconds{workspace="recovered", webhook="wh_2"}', values: 0+60x10 0x10 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolWebhookFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolWebhookFailing", alertstate="firing"})
        eval_time: 16m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: a cluster token with under 7 days left
    interval: 1m
    input_series:
      - { series: 'edgepool_cluster_token_expiry_timestamp_seconds{workspace="bad"}', values: 605100x10 }
      - { series: 'edgepool_cluster_token_expiry_timestamp_seconds{workspace="lasting"}', values: 2592000x10 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolClusterTokenExpiring", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolClusterTokenExpiring", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]

  - name: a workspace token with under 7 days left
    interval: 1m
    input_series:
      - { series: 'edgepool_token_expiry_timestamp_seconds{workspace="bad", token="tok_1", name="ci"}', values: 605100x10 }
      - { series: 'edgepool_token_expiry_timestamp_seconds{workspace="lasting", token="tok_2", name="ci"}', values: 2592000x10 }
    promql_expr_test:
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolTokenExpiring", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (workspace) (ALERTS{alertname="EdgepoolTokenExpiring", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{workspace="bad"}', value: 1 }]
    alert_rule_test:
      - alertname: EdgepoolTokenExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: { workspace: bad, token: tok_1, name: ci, severity: warning }
            exp_annotations:
              summary: >-
                Token ci of workspace bad expires within 7 days. Give its holder a new one, and then run
                `edgepool token revoke tok_1`.
