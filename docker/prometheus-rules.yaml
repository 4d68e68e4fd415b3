# Example alert rules for /metrics. Add this file to `rule_files`, and name the scrape job cxrweb.
groups:
  - name: cxrweb
    rules:
      - alert: CXRwebDown
        expr: up{job="cxrweb"} == 0
        for: 1m
        annotations:
          summary: CXRweb does not answer, or cannot reach its database.
      - alert: CXRwebPartDown
        expr: cxrweb_up == 0
        for: 1m
        annotations:
          summary: "This part of CXRweb is not working: {{ $labels.part }}."
      - alert: CXRwebQueueStalled
        expr: cxrweb_queue_wait_seconds > 600 and on (instance) delta(cxrweb_cases{status="scored"}[10m]) <= 0
        for: 5m
        annotations:
          summary: Images are waiting, and none is being scored.
      - alert: CXRwebDeliveriesStuck
        expr: min_over_time(cxrweb_deliveries_waiting[30m]) > 10
        annotations:
          summary: "Deliveries to {{ $labels.destination }} are not getting through."
      - alert: CXRwebDeliveriesFailed
        expr: cxrweb_deliveries_failed > min_over_time(cxrweb_deliveries_failed[1d])
        annotations:
          summary: "Deliveries to {{ $labels.destination }} have failed in the last day."
      - alert: CXRwebAlert
        expr: cxrweb_open_alerts > 0
        annotations:
          summary: "The Monitoring page has an open alert: {{ $labels.kind }}."
