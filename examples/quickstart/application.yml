redis:
  # Runs Redis inside the process, until an address is given:
  # REDIS_URL, REDIS_SENTINEL_MASTER with REDIS_SENTINEL_NODES, or REDIS_CLUSTER_NODES.
  embedded: true
  client-name: quickstart
  lock:
    lease: 10s
