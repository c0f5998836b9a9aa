# Cases for "rediboot config", one rule each. See configCase in config_test.go.

# Prefixes and variables
- {name: native-prefix-wins-in-one-source, files: {application.yml: "{redis.host: a, spring.data.redis: {host: b, port: 1}}"}, expected: {addresses: ["a:1"]}}
- {name: higher-source-beats-better-prefix, files: {application.yml: "redis.host: a"}, env: {SPRING_REDIS_HOST: b}, expected: {addresses: ["b:6379"]}}
- {name: spring-variable-silences-bare-ones, env: {SPRING_DATA_REDIS_PORT: "7000", REDIS_HOST: b}, expected: {addresses: ["localhost:7000"]}}
- {name: stray-spring-variable-silences-nothing, env: {SPRING_REDIS_VERSION: "7", REDIS_HOST: b}, expected: {addresses: ["b:6379"]}}
- {name: bare-variable-serves-placeholder, files: {application.yml: "spring.data.redis.host: ${REDIS_HOST:x}"}, env: {REDIS_HOST: b, REDIS_DATABASE: "4"}, expected: {addresses: ["b:6379"], database: 0}}
- {name: own-variable-in-placeholder-is-no-cycle, files: {application.yml: "redis.host: ${REDIS_HOST:x}\nspring.redis.port: ${redis.port:1}"}, expected: {addresses: ["x:1"]}}
- {name: service-link-not-read-by-placeholder, files: {application.yml: "redis.port: ${REDIS_PORT:6380}"}, env: {REDIS_PORT: "tcp://192.0.2.7:6379"}, expected: {addresses: ["localhost:6380"]}}
- {name: variables-that-match-no-key, env: {REDIS_CLUSTER: "yes", REDIS_HOST_NAME: x, REDIS_PASSWORD_FILE: /x, REDIS_SENTINEL_NODES_COUNT: "3", REDIS_SSL_PORT: "1"}, expected: {mode: standalone, addresses: ["localhost:6379"], password: "", tls: false}}
- {name: variable-with-underscores-for-dashes, env: {SPRING_DATA_REDIS_MASTER_REPLICA_NODES: "a,b", SPRING_DATA_REDIS_JEDIS_POOL_TIME_BETWEEN_EVICTION_RUNS: 1s}, expected: {mode: master-replica, addresses: ["a:6379", "b:6379"], poolEvictionIntervalMs: 1000}}
- {name: variable-index-with-closing-underscore, env: {REDIS_CLUSTER_NODES_0_: a, REDIS_CLUSTER_NODES_1: b}, expected: {addresses: ["a:6379", "b:6379"]}}
- {name: variable-in-lower-case-or-dotted, env: {redis_host: a, redis.client-name: c}, expected: {addresses: ["a:6379"], clientName: c}}
- {name: scalar-ssl-variable, files: {application.yml: "redis.ssl.enabled: true"}, env: {REDIS_SSL: "false"}, expected: {tls: false}}
- {name: scalar-ssl-as-the-only-variable, env: {REDIS_SSL: "true"}, expected: {tls: true}}
- {name: spring-pool-as-the-only-variable, env: {SPRING_DATA_REDIS_LETTUCE_POOL_MAX_ACTIVE: "5"}, expected: {poolMaxActive: 5}}
- {name: spring-read-from-as-the-only-variable, env: {SPRING_REDIS_LETTUCE_READFROM: replica}, expected: {readFrom: replica}}
- {name: better-pool-beats-better-prefix, files: {application.yml: "redis.jedis.pool.max-active: 4\nspring.redis.pool.max-active: 3"}, expected: {poolMaxActive: 3}}
- {name: scalar-ssl-under-better-prefix-wins, files: {application.yml: "redis.ssl: true\nspring.redis.ssl.enabled: false"}, expected: {tls: true}}
- {name: bare-sections-set-nothing, files: {application.yml: "redis:\n  ssl:\n  pool:\n  sentinel:\n  lettuce: {pool: {}}\n  lock:"}, expected: {mode: standalone, tls: false}}
- {name: other-letter-case, files: {application.yml: "REDIS:\n  Host : ' a '\n  CLIENT_NAME: c"}, expected: {addresses: ["a:6379"], clientName: c}}

# Arguments and JSON
- {name: other-arguments-left-alone, args: [serve, -v, --port, "80", --redis=x, --redis-host=y, --redis.password=a=b, --, --redis.port=1], expected: {addresses: ["localhost:6379"], password: a=b}}
- {name: argument-without-equals, args: [--redis.host, cache], error: [redis.host, "="]}
- {name: argument-typo, args: [--redis.pasword=marker], error: [command line, redis.password], never: [marker]}
- {name: json-null-and-arrays, files: {application.yml: "redis.password: p"}, env: {SPRING_APPLICATION_JSON: '{"redis.password":null,"redis":{"cluster.nodes":["a:1","b:2"],"username":123456789012345678901234}}'}, expected: {password: p, addresses: ["a:1", "b:2"], username: "123456789012345678901234"}}
- {name: json-malformed, env: {SPRING_APPLICATION_JSON: '{"redis.password":marker}'}, error: [SPRING_APPLICATION_JSON], never: [marker]}

# Modes
- {name: higher-bare-section-switches-mode-off, files: {application.yml: "redis.sentinel: {master: m, nodes: a}", config/application.yml: "redis.sentinel:"}, expected: {mode: standalone, sentinelMaster: ""}}
- {name: lower-bare-section-switches-nothing-off, files: {config/application.yml: "redis.sentinel: {master: m, nodes: a}", application.yml: "redis.sentinel:"}, expected: {mode: sentinel}}
- {name: empty-master-alone-switches-sentinel-off, files: {application.yml: "redis: {sentinel: {master: m, nodes: a}, cluster.nodes: b}"}, env: {REDIS_SENTINEL_MASTER: ""}, expected: {mode: cluster}}
- {name: empty-list-switches-cluster-off, files: {application.yml: "redis.cluster: {nodes: [], max-redirects: 3}"}, expected: {mode: standalone}}
- {name: sentinel-without-master, env: {REDIS_SENTINEL_NODES: a}, error: [sentinel.master]}
- {name: redirects-without-nodes, env: {REDIS_CLUSTER_MAXREDIRECTS: "3"}, error: [cluster.nodes]}
- {name: refresh-keys-select-nothing, files: {application.yml: "redis.lettuce.cluster.refresh: {period: 9s, adaptive: true, dynamic-refresh-sources: false}"}, expected: {mode: standalone, clusterRefreshPeriodMs: 9000, dynamicRefreshSources: false}}
- {name: repeated-and-empty-nodes, env: {REDIS_CLUSTER_NODES: "b:1,a,,b:1,a:6379,[::1],"}, expected: {addresses: ["b:1", "a:6379", "[::1]:6379"]}}
- {name: node-ipv6-needs-brackets, env: {REDIS_CLUSTER_NODES: "::1"}, error: [cluster.nodes, brackets]}
- {name: node-is-a-url, env: {REDIS_CLUSTER_NODES: "redis://:marker@a:1"}, error: [cluster.nodes], never: [marker]}
- {name: host-is-a-url, env: {REDIS_HOST: "redis://:marker@a:1"}, error: [redis.host, url], never: [marker]}
- {name: host-empty, env: {REDIS_HOST: ""}, error: [redis.host]}
- {name: port-empty, env: {REDIS_PORT: ""}, error: [redis.port]}
- {name: ssl-enabled-empty, env: {REDIS_SSL_ENABLED: ""}, error: [ssl.enabled]}
- {name: empty-redirects-select-nothing, files: {application.yml: "redis.cluster.max-redirects: ${R:}"}, expected: {mode: standalone, maxRedirects: 5}}
- {name: negative-values, env: {REDIS_DATABASE: "-1", REDIS_CLUSTER_NODES: a, REDIS_CLUSTER_MAXREDIRECTS: "-1"}, error: [database, max-redirects]}
- {name: database-with-master-replica, env: {REDIS_MASTERREPLICA_NODES: a, REDIS_DATABASE: "0x1F"}, expected: {database: 31}}
- {name: embedded, files: {application.yml: "redis.embedded: true"}, expected: {mode: embedded, addresses: []}}
- {name: address-outranks-embedded, files: {application.yml: "redis.embedded: true"}, env: {REDIS_URL: "redis://a"}, expected: {mode: standalone}}

# Other keys
- {name: pool-spellings-fill-each-other, files: {application.yml: "redis: {pool.max-active: 1, lettuce.pool: {max-active: 2, max-idle: 2}, jedis.pool: {max-idle: 3, min-idle: 3}}"}, expected: {poolMaxActive: 1, poolMaxIdle: 2, poolMinIdle: 3}}
- {name: higher-source-beats-better-pool, files: {application.yml: "redis.pool.max-active: 1"}, env: {REDIS_JEDIS_POOL_MAXACTIVE: "9"}, expected: {poolMaxActive: 9}}
- {name: max-wait-follows-timeout, env: {REDIS_TIMEOUT: 1m30s}, expected: {poolMaxWaitMs: 90000, connectTimeoutMs: 3000, poolMaxActive: 64, poolMaxIdle: 16}}
- {name: no-timeout-means-no-max-wait, env: {REDIS_TIMEOUT: "0"}, expected: {timeoutMs: 0, poolMaxWaitMs: -1}}
- {name: zero-retries-means-none, env: {REDIS_RETRY_ATTEMPTS: "0"}, expected: {retryAttempts: 0}}
- {name: read-from-older-name, env: {REDIS_READ_FROM: slavePreferred}, expected: {readFrom: replica-preferred}}
- {name: read-from-regex, env: {REDIS_READ_FROM: "regex:.*Master-1.*"}, expected: {readFrom: "regex:.*Master-1.*"}}
- {name: bad-choices, env: {REDIS_READ_FROM: "subnet:x", REDIS_CLIENT_TYPE: x, REDIS_READ_BALANCING: x, REDIS_POOL_MAX_ACTIVE: "0"}, error: [read-from, client-type, read-balancing, max-active]}
- {name: spring-keys-with-no-effect, files: {application.yml: "spring.data.redis: {repositories.enabled: false, listener.recovery.delay: '${UNSET}', lettuce.shutdown-timeout: 1ms}"}, expected: {shutdownTimeoutMs: 5000}}
- {name: section-given-a-value, files: {application.yml: "redis.cluster: true"}, error: ["application.yml:1", redis.cluster]}
- {name: typo-in-an-instance, files: {application.yml: "redis.instances.jobs.hots: a"}, error: [redis.instances.jobs.host]}
- {name: bad-value-in-an-instance, env: {REDIS_INSTANCES_JOBS_PORT: x}, error: [redis.instances.jobs.port]}
- {name: module-key, files: {application.yml: "spring.data.redis.lock.lease: 10s"}, expected: {origins: {redis.lock.lease: "application.yml:1"}}}
- {name: module-problems-join-the-others, files: {application.yml: "redis: {port: x, lock.leese: 1s, instances.jobs.tree.history: 0}"}, error: [redis.port, redis.lock.lease, redis.instances.jobs.tree]}
- {name: blank-password-is-none, env: {REDIS_PASSWORD: "  "}, expected: {password: ""}}

# url
- {name: url-lone-password, env: {REDIS_URL: "redis://a%3Ab@h", REDIS_USERNAME: u}, expected: {username: "", password: "a:b"}}
- {name: url-colon-in-username, env: {REDIS_URL: "redis://a%3Ab:c@h"}, expected: {username: "a:b", password: c}}
- {name: url-beats-higher-keys, files: {application.yml: "redis.url: redis://h:1/0"}, args: [--redis.host=x, --redis.port=2, --redis.database=3], expected: {addresses: ["h:1"], database: 0}}
- {name: url-without-path-uses-database-key, env: {REDIS_URL: "redis://h", REDIS_DATABASE: "5"}, expected: {database: 5}}
- {name: url-empty-is-unset, files: {application.yml: "redis: {url: '${X:}', host: a}"}, expected: {addresses: ["a:6379"]}}
- {name: url-tls-cannot-be-switched-off, env: {REDIS_URL: "rediss://h", REDIS_SSL_ENABLED: "false"}, expected: {tls: true}}
- {name: url-does-not-switch-tls-off, env: {REDIS_URL: "redis://h", REDIS_SSL_ENABLED: "true"}, expected: {tls: true}}
- {name: url-parameters, env: {REDIS_URL: "redis://h?dial_timeout=2&read_timeout=250ms&client_name=c&pool_size=7&max_retries=-1&max_redirects=2"}, expected: {mode: standalone, connectTimeoutMs: 2000, timeoutMs: 250, poolMaxWaitMs: 250, clientName: c, poolMaxActive: 7, retryAttempts: 0}}
- {name: url-cannot-skip-verification, env: {REDIS_URL: "rediss://h?skip_verify=true"}, error: [url, skip_verify]}
- {name: url-database-with-cluster, env: {REDIS_URL: "redis://h/2", REDIS_CLUSTER_NODES: a}, error: [database, REDIS_URL]}
- {name: url-sentinel-scheme, env: {REDIS_URL: "redis-sentinel://:marker@h"}, error: [sentinel.nodes], never: [marker]}
- {name: url-upper-case-scheme, env: {REDIS_URL: "REDIS://h"}, error: [url]}
- {name: url-raw-slash-in-password, env: {REDIS_URL: "redis://u:12/marker@h"}, error: [url, "%2F"], never: [marker]}
- {name: url-without-host, env: {REDIS_URL: "redis://u:marker"}, error: [url], never: [marker]}

# Passwords that YAML takes for syntax
- {name: password-like-alias, files: {application.yml: "redis.password: *marker"}, error: [application.yml, quotes], never: [marker]}
- {name: password-like-tag, files: {application.yml: "redis.password: !marker"}, error: ["application.yml:1", quotes], never: [marker]}
- {name: password-like-anchor, files: {application.yml: "redis.password: &marker"}, error: ["application.yml:1", quotes], never: [marker]}
- {name: password-like-mapping, files: {application.yml: "redis.password: {marker}"}, error: [redis.password, quotes], never: [marker]}
- {name: password-without-space, files: {application.yml: "redis: {password:marker}"}, error: [redis.password], never: [marker]}
- {name: password-in-wrong-key, files: {application.yml: "redis.port: ${P}"}, env: {P: marker}, error: [redis.port], never: [marker]}

# Placeholders
- {name: placeholder-nested, files: {application.yml: "redis.url: ${A:${B:redis://h:7}}\nredis.password: ${k.${Z}}\nk.eu: p"}, env: {Z: eu}, expected: {addresses: ["h:7"], password: p}}
- {name: placeholder-escapes, env: {REDIS_PASSWORD: 'a$$b$c\${D}${'}, expected: {password: 'a$$b$c${D}${'}}
- {name: placeholder-gives-a-list, files: {application.yml: "redis.cluster.nodes: ${N}"}, env: {N: "a:1, b:2"}, expected: {addresses: ["a:1", "b:2"]}}
- {name: placeholder-finds-other-prefix, files: {application.yml: "redis: {host: a, client-name: '${spring.data.redis.host}'}"}, expected: {clientName: a}}
- {name: placeholder-random-range, env: {REDIS_DATABASE: "${random.int[3,4]}"}, expected: {database: 3}}

# Files
- {name: properties-list-shortcut, files: {application.properties: "redis.cluster.nodes[]=a:1, b:2"}, expected: {addresses: ["a:1", "b:2"]}}
- {name: properties-surrogates-and-escaped-space, files: {application.properties: 'redis.password=\uD83D\uDE00\ '}, expected: {password: "😀 "}}
- {name: properties-line-after-continuation, files: {application.properties: "a=\\\n b\nredis.prot=1"}, error: ["application.properties:3", redis.port]}
- {name: xml-ranks-between, files: {application.xml: '<properties><entry key="redis.host">x</entry><entry key="redis.port">1</entry></properties>', application.yml: "redis.host: y", application.properties: "redis.port=2"}, expected: {addresses: ["x:2"]}}
- {name: merge-key-is-shallow, files: {application.yml: "x: &x {pool: {max-idle: 1}, host: a}\ny: &y {host: b, port: 1}\nredis: {<<: [*x, *y], pool: {min-idle: 2}}"}, expected: {addresses: ["a:1"], poolMaxIdle: 16, poolMinIdle: 2}}
- {name: file-named-config, files: {config: x}, expected: {mode: standalone}}
- {name: config-name, files: {application.yml: "redis.port: 1", shop.yml: "redis.host: a"}, env: {SPRING_CONFIG_NAME: shop}, expected: {addresses: ["a:6379"]}}
- {name: location-in-a-file-does-nothing, files: {application.yml: "spring.config.location: b.yml", b.yml: "redis.host: b"}, expected: {addresses: ["localhost:6379"]}}
- {name: location-missing, args: [--spring.config.location=gone/], error: [gone/, "optional:"]}
- {name: location-directory-needs-slash, files: {d/application.yml: ""}, args: [--spring.config.location=d], error: [slash]}
- {name: later-location-beats-earlier-profile, files: {a/application-p.yml: "redis.host: a", b/application.yml: "redis.host: b"}, args: ["--spring.config.location=a/,b/", --spring.profiles.active=p], expected: {addresses: ["b:6379"]}}
- {name: location-group-ranks-profile-first, files: {a/application-p.yml: "redis.host: a", b/application.yml: "redis.host: b"}, args: ["--spring.config.location=a/;b/", --spring.profiles.active=p], expected: {addresses: ["a:6379"]}}

# Profiles
- {name: default-profile, files: {application-default.yml: "redis.host: d"}, expected: {addresses: ["d:6379"], profiles: [default]}}
- {name: default-profile-renamed, files: {application.yml: "spring.profiles.default: x", application-x.yml: "redis.host: x"}, expected: {addresses: ["x:6379"]}}
- {name: later-profile-beats-better-directory, files: {config/application-a.yml: "redis.host: a", application-b.yml: "redis.host: b"}, env: {SPRING_PROFILES_ACTIVE: "a, b"}, expected: {addresses: ["b:6379"]}}
- {name: profile-order, files: {application.yml: "spring.profiles: {active: '${P:a},z', include: [i], group: {a: [b, c], b: [a, d]}}"}, expected: {profiles: [i, a, b, d, c, z]}}
- {name: strongest-active-list-replaces, files: {application.yml: "spring.profiles.active: [a, b]"}, env: {SPRING_PROFILES_ACTIVE: c}, expected: {profiles: [c]}}
- {name: profile-name-is-no-path, env: {SPRING_PROFILES_ACTIVE: ../x}, error: [spring.profiles.active]}
- {name: old-profile-key, files: {application.yml: "spring.profiles: prod"}, error: [spring.profiles, on-profile]}
- {name: conditional-document-may-not-include, files: {application.yml: "spring: {config.activate.on-profile: a, profiles.include: b}"}, error: [profiles.include]}
- {name: expression-needs-parentheses, files: {application.yml: "spring.config.activate.on-profile: a & b | c"}, error: [on-profile, parentheses]}
- {name: negated-profile-with-none-active, files: {application.yml: "spring.config.activate.on-profile: '!prod'\nredis.host: a"}, expected: {addresses: ["a:6379"]}}
- {name: inactive-document-is-not-checked, files: {application.yml: "spring.config: {activate.on-profile: a, import: gone.yml}\nredis.hots: x"}, expected: {mode: standalone}}
- {name: cloud-platform, files: {application.yml: "spring.config.activate.on-cloud-platform: kubernetes\nredis.host: k\n---\nspring.config.activate.on-cloud-platform: heroku\nredis.port: 1"}, env: {KUBERNETES_SERVICE_HOST: x, KUBERNETES_SERVICE_PORT: "1"}, expected: {addresses: ["k:6379"]}}

# Imports
- {name: import-order, files: {application.yml: "spring.config.import: [a.yml, b.yml]\nredis: {host: x, port: 9, database: 9}\n---\nredis.database: 3", a.yml: "redis: {host: a, port: 1, database: 1}", b.yml: "redis.host: b"}, expected: {addresses: ["b:1"], database: 3}}
- {name: import-relative-to-importer, files: {config/application.yml: "spring.config.import: a.yml,file:b.yml", config/a.yml: "redis.host: a", b.yml: "redis.port: 1"}, expected: {addresses: ["a:1"]}}
- {name: import-cycle-loads-once, files: {application.yml: "spring.config.import: a.yml\nredis.host: x", a.yml: "spring.config.import: ./application.yml\nredis.host: a"}, expected: {addresses: ["a:6379"]}}
- {name: import-sets-profile-and-has-variant, files: {application.yml: "spring.config.import: a.yml", a.yml: "spring.profiles.active: p\nredis.host: a", a-p.yml: "redis.host: ap"}, expected: {addresses: ["ap:6379"]}}
- {name: import-ranks-below-profile-file, files: {application.yml: "spring.config.import: a.yml", a.yml: "redis.host: a", application-p.yml: "redis.host: p"}, env: {SPRING_PROFILES_ACTIVE: p}, expected: {addresses: ["p:6379"]}}
- {name: import-from-conditional-document, files: {application.yml: "f: a\n---\nspring.config: {activate.on-profile: p, import: '${f}.yml'}", a.yml: "redis.host: a"}, env: {SPRING_PROFILES_ACTIVE: p}, expected: {addresses: ["a:6379"]}}
- {name: import-variable, env: {SPRING_CONFIG_IMPORT: "env:BLOB[.yaml]", BLOB: "redis.host: e"}, expected: {addresses: ["e:6379"]}}
- {name: import-unsupported-kind, files: {application.yml: "spring.config.import: configserver:http://u:marker@h"}, error: [configserver], never: [marker]}
- {name: configtree-needs-slash, files: {s/a: b}, env: {SPRING_CONFIG_IMPORT: "configtree:s"}, error: [slash]}
- {name: configtree-wildcard-and-literal-text, files: {s/a/redis.host: "a\r\n", s/b/redis/password: "p${x}\n", s/b/..data/redis.port: "1"}, env: {SPRING_CONFIG_IMPORT: "configtree:s/*/,optional:configtree:gone/"}, expected: {addresses: ["a:6379"], password: "p${x}"}}
- {name: configtree-keeps-several-lines, files: {s/redis.password: "a\nb\n"}, env: {SPRING_CONFIG_IMPORT: "configtree:s/"}, expected: {password: "a\nb\n"}}

# Unknown keys
- {name: undeclared-section, files: {application.yml: "redis.histogram.buckets: 3"}, error: ["application.yml:1: redis.histogram.buckets", ignore-unknown-keys, --section]}
- {name: typo-in-a-module-name, files: {application.yml: "redis.lokc.lease: 3s"}, error: ["application.yml:1", the nearest is redis.lock.lease]}
- {name: typo-in-a-module-name-under-spring-prefix, files: {application.yml: "spring.redis.lokc.lease: 3s"}, error: [the nearest is spring.redis.lock.lease]}
- {name: typo-is-an-error-despite-ignore-unknown-keys, files: {application.yml: "redis: {ignore-unknown-keys: true, pasword: marker}"}, error: [redis.password], never: [marker]}
- {name: typo-beside-spring-keys, files: {application.yml: "{spring.redis.host: a, redis.pasword: marker}"}, error: [redis.password], never: [marker]}
- {name: own-key-beside-a-valid-one-and-spring-keys, files: {application.yml: "{spring.redis.host: a, redis: {port: 1, basket: b}}"}, error: [redis.basket, ignore-unknown-keys]}
- {name: unset-placeholder-beside-spring-keys, files: {application.yml: "spring.redis.host: a\nredis.password: ${GONE}"}, error: [GONE]}
- {name: invalid-argument-beside-spring-keys, files: {application.yml: "spring.redis.host: a"}, args: [--redis.port=sixty], error: [redis.port]}
- {name: invalid-module-key-beside-spring-keys, files: {application.yml: "{spring.redis.host: a, redis.lock.lease: soon}"}, error: [redis.lock.lease]}
- {name: own-keys-in-a-module-section-beside-spring-keys, files: {application.yml: "{spring.redis: {host: a, ttl: 3, lock.expire: 3}, redis.tree.depth: 3}"}, expected: {addresses: ["a:6379"]}}
