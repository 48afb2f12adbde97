# Prometheus alert rules for edgepool. They expect the job names and the label `workspace` of prometheus.yml.
# The thresholds suit the pool's default timeouts.
groups:
  - name: edgepool-availability
    rules:
      - alert: EdgepoolDown
        expr: up{job=~"edgepool.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} cannot be scraped. Read the target's error in Prometheus: after a 401,
            give it a new read token; otherwise check the Worker's /healthz and its logs.

      - alert: EdgepoolNotConnected
        expr: edgepool_connected == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} has no pool, and refuses jobs. Run `edgepool connect`; `edgepool events`
            shows who removed the connection.

      - alert: EdgepoolDrainForgotten
        expr: edgepool_draining == 1
        # Queued runs fail after an hour, by default.
        for: 45m
        labels:
          severity: warning
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} has started no pod for 45 minutes, as it is being drained. If the
            maintenance is over, run `edgepool drain --end`.

  - name: edgepool-capacity
    rules:
      # A run that waits on a drain or on its caller's share is meant to wait.
      - alert: EdgepoolQueueOld
        expr: edgepool_queue_oldest_age_seconds{on="slot"} > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            A run of workspace {{ $labels.workspace }} has waited over 10 minutes for a slot. Raise the pool's maxRuns,
            or give a maxRuns to the token that leads edgepool_pod_seconds_total.

      - alert: EdgepoolQueueNearlyFull
        expr: sum without (on) (edgepool_queue_depth) > 0.8 * edgepool_queue_max unless edgepool_draining == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            The queue of workspace {{ $labels.workspace }} is over 80% full, and a full one refuses new runs. Raise
            maxRuns or maxQueuedRuns, or release the runs that are not needed.

      - alert: EdgepoolSlowStarts
        expr: |
          histogram_quantile(0.9, increase(edgepool_start_duration_seconds_bucket{start="cold"}[30m])) > 60
            and increase(edgepool_start_duration_seconds_count{start="cold"}[30m]) >= 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            A tenth of the new pods of workspace {{ $labels.workspace }} take over a minute to start. See what its runs
            wait on; then add nodes or quota, use a smaller image, or set a warmPool.

      # A drain removes the warm pods, and so does a pool whose slots are all needed by runs.
      - alert: EdgepoolWarmPoolEmpty
        expr: |
          edgepool_warm_pods_ready == 0 and edgepool_warm_pods_wanted > 0
            and edgepool_draining == 0 unless ignoring (on) edgepool_queue_depth{on="slot"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} has had no warm pod for 15 minutes. Read warmPods.error in GET /stats; if
            there is none, raise the warmPool's size or maxRuns.

  - name: edgepool-failures
    rules:
      # Each reason is a series that starts at 1, and `increase` would miss that. Hence the difference of the sums.
      - alert: EdgepoolJobsLost
        expr: |
          sum without (reason) (edgepool_jobs_ended_total{state="lost"})
            - sum without (reason) (edgepool_jobs_ended_total{state="lost"} offset 15m) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} lost jobs in the last 15 minutes. GET /jobs?state=lost gives each reason;
            look for evictions, too little memory and failed nodes.

      - alert: EdgepoolDeletesOverdue
        expr: edgepool_overdue_deletes > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Pods of workspace {{ $labels.workspace }} should have been deleted by now. Read overdueDeletes in GET
            /stats, and run `edgepool test` to check the token and its rights.

      # The gauge counts a pod for 7 days, even after it is deleted by hand. So only a rise alerts.
      - alert: EdgepoolPodsAbandoned
        expr: edgepool_abandoned_pods > min_over_time(edgepool_abandoned_pods[6h])
        labels:
          severity: warning
        annotations:
          summary: >-
            Workspace {{ $labels.workspace }} gave up deleting pods, which may still run. Read abandonedPods in GET
            /stats, and delete them with kubectl.

      - alert: EdgepoolWebhookFailing
        expr: edgepool_webhook_failing_seconds > 900
        labels:
          severity: warning
        annotations:
          summary: >-
            Webhook {{ $labels.webhook }} of workspace {{ $labels.workspace }} has failed for 15 minutes, and drops
            events after a day. Read its lastError in GET /webhooks; then repair the receiver or delete the webhook.

  - name: edgepool-credentials
    rules:
      - alert: EdgepoolClusterTokenExpiring
        expr: edgepool_cluster_token_expiry_timestamp_seconds - time() < 7 * 86400
        labels:
          severity: critical
        annotations:
          summary: >-
            The cluster token of workspace {{ $labels.workspace }} expires within 7 days, or has expired. Without it no
            pod starts or is deleted: rotate the connection's secrets.

      - alert: EdgepoolTokenExpiring
        expr: edgepool_token_expiry_timestamp_seconds - time() < 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: >-
            Token {{ $labels.name }} of workspace {{ $labels.workspace }} expires within 7 days. Give its holder a new
            one, and then run `edgepool token revoke {{ $labels.token }}`.
