# Scrapes the workspace `main` of an edgepool deployment. Check it with: promtool check config prometheus.yml
global:
  # Each scrape is a request to the workspace's Durable Object, and wakes it if it is idle.
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # Each workspace needs a job of its own, as it has its own tokens. alerts.yml expects names that start with `edgepool`.
  - job_name: edgepool-main
    scheme: https
    metrics_path: /workspaces/main/metrics
    authorization:
      # Holds the token from: edgepool token create prometheus --scope read
      credentials_file: edgepool-main.token
    static_configs:
      - targets: [edgepool.example.com]
        labels:
          workspace: main
