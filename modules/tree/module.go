package tree

import "github.com/rediboot/rediboot/autoconfig"

// Module provides *Client.
var Module = autoconfig.RedisModule(New, autoconfig.WithProperties("tree", DefaultProperties()))
