package latch

import "github.com/rediboot/rediboot/autoconfig"

// Module provides a *[Client].
var Module = autoconfig.RedisModule(New, autoconfig.WithProperties("latch", DefaultProperties()))
