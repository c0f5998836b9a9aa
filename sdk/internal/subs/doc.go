// Package subs manages every subscription of a router: topics, wake-up messages
// and cache invalidation.
//
// Listeners of a channel share one server subscription, and channels share a
// bounded number of sockets per node. A channel is subscribed on the master that
// owns its name. When its socket breaks or times out, its node is demoted or its
// slot moves, each listener receives Down, and then Up once the new node has
// confirmed the subscription. Messages published in between are lost, and none is
// delivered twice.
//
// A manager runs one goroutine while it has channels, and two per socket.
package subs
