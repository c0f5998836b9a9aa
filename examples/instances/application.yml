# Two embedded servers. REDIS_INSTANCES_CACHE_URL and REDIS_INSTANCES_JOBS_URL name real ones.
redis:
  instances:
    cache:
      embedded: true
      timeout: 250ms
    jobs:
      embedded: true
      lock:
        lease: 1m
