redis:
  # Runs Redis inside the process, until an address such as REDIS_URL is given.
  embedded: true
  lock:
    # A server that crashes is listed for at most this long.
    lease: 10s
