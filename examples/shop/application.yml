# Pick a topology with --spring.profiles.active=standalone, sentinel or cluster.
# `rediboot dev KIND` starts one and prints variables that replace the addresses below.
spring.profiles.default: embedded
redis:
  client-name: shop
  key-prefix: "shop:"
  lock:
    lease: 5s
shop:
  listen: localhost:8080
  initial-stock: 100
---
spring.config.activate.on-profile: embedded
redis.embedded: true
---
spring.config.activate.on-profile: standalone
redis.host: localhost
---
spring.config.activate.on-profile: sentinel
redis.sentinel:
  master: mymaster
  nodes: localhost:26379
shop.replicas: 1
---
spring.config.activate.on-profile: cluster
redis.cluster.nodes: localhost:7000
