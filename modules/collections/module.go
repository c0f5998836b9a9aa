package collections

import "github.com/rediboot/rediboot/autoconfig"

// Module provides *Client. Module.For("cache") provides one for a named instance.
var Module = autoconfig.RedisModule(New, autoconfig.WithProperties("collections", DefaultProperties()))
