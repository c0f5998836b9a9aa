package redistest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/redistest"
)

// In a test, redistest.MasterReplica(t) starts the servers and stops them.
func ExampleStart() {
	ctx := context.Background()
	d, err := redistest.Start(ctx, redistest.KindMasterReplica)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	d.Client().Set(ctx, "greeting", "hello", 0)
	old := d.Master("greeting")
	fmt.Println(d.Failover(ctx, "greeting"))
	fmt.Println(d.Master("greeting") != old, d.Client().Get(ctx, "greeting").Val())
	// Output:
	// <nil>
	// true hello
}

// A plain go-redis client resends a write whose reply was lost, so it runs twice.
func ExampleRelay_LoseReply() {
	ctx := context.Background()
	d, err := redistest.Start(ctx, redistest.KindStandalone, redistest.WithRelays())
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	server := d.Master("")
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	server.Relay().LoseReply("incr")
	fmt.Println(client.Incr(ctx, "visits").Val())
	// Output: 2
}
