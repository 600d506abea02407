global:
  scrape_interval: 15s

scrape_configs:
  - job_name: shunlu
    scheme: https
    tls_config:
      ca_file: /run/secrets/ca.pem
    authorization:
      credentials_file: /run/secrets/prometheus.token
    static_configs:
      - targets: ["replica-1:9090", "replica-2:9090"]
