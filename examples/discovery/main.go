// Command discovery has servers register themselves in a tree and share their
// configuration, while a balancer follows which of them are alive.
//
// Each part would be a process of its own. Here they share one, on the embedded
// server. To use a real one, set REDIS_URL.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
)

//go:embed application.yml
var files embed.FS

const (
	servers = "/services/api"
	config  = "/config/api"
)

func main() {
	autoconfig.New(
		autoconfig.Properties(properties.WithFS(files)),
		autoconfig.Redis, embedded.Module, tree.Module,
		fx.Invoke(func(lc fx.Lifecycle, app fx.Shutdowner, trees *tree.Client) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				// A tree of this run alone, so that runs can share a server.
				t := trees.Tree("discovery:" + rand.Text())
				return errors.Join(run(ctx, t), app.Shutdown())
			}))
		}),
	).Run()
}

func run(ctx context.Context, t *tree.Tree) error {
	if err := t.MakePath(ctx, servers); err != nil {
		return err
	}
	if _, err := t.Create(ctx, config, []byte("timeout=1s"), tree.MakeParents()); err != nil {
		return err
	}
	changes, err := t.Watch(ctx, "/", tree.Subtree())
	if err != nil {
		return err
	}
	defer changes.Close()

	var first *tree.Registration
	steps := []func() error{
		func() (err error) { first, err = registerServer(ctx, t, "10.0.0.1:80"); return err },
		func() error { _, err := registerServer(ctx, t, "10.0.0.2:80"); return err },
		func() error { return reconfigure(ctx, t, "timeout=5s") },
		func() error { return first.Close(ctx) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
		if err := updateRoutes(ctx, t, changes); err != nil {
			return err
		}
	}
	return nil
}

// registerServer lists a server for as long as it lives. If its session expires during an
// outage, the function runs again once Redis is back.
func registerServer(ctx context.Context, t *tree.Tree, addr string) (*tree.Registration, error) {
	return t.Register(ctx, func(ctx context.Context) error {
		_, err := t.Create(ctx, servers+"/server-", []byte(addr), tree.Ephemeral(), tree.Sequential())
		return err
	})
}

// reconfigure fails with tree.ErrBadVersion if someone else changed the settings meanwhile.
func reconfigure(ctx context.Context, t *tree.Tree, settings string) error {
	node, err := t.Get(ctx, config)
	if err != nil {
		return err
	}
	_, err = t.Set(ctx, config, []byte(settings), node.Version)
	return err
}

// updateRoutes waits for a change and reads the tree again, which suits a tree.Resync too.
func updateRoutes(ctx context.Context, t *tree.Tree, changes *tree.Watcher) error {
	event, err := changes.Next(ctx)
	if err != nil {
		return err
	}
	settings, err := t.Get(ctx, config)
	if err != nil {
		return err
	}
	names, err := t.Children(ctx, servers)
	if err != nil {
		return err
	}
	var addrs []string
	for _, name := range names {
		server, err := t.Get(ctx, servers+"/"+name)
		if errors.Is(err, tree.ErrNoNode) {
			continue // it has just left, and an event will say so
		} else if err != nil {
			return err
		}
		addrs = append(addrs, string(server.Data))
	}
	fmt.Printf("%s %s: routing to %v with %s\n", event.Type, event.Path, addrs, settings.Data)
	return nil
}
