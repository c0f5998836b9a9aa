package chaos

import (
	"errors"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
)

// clients holds the module clients of one worker or auditor.
type clients struct {
	factory     *factory.Factory
	locks       *lock.Client
	semaphore   *semaphore.Semaphore
	collections *collections.Client
	latches     *latch.Client
	trees       *tree.Client
}

func newClients(settings map[string]string, customize factory.Customizer) (*clients, error) {
	env, err := properties.FromMap(settings)
	if err != nil {
		return nil, err
	}
	f, err := factory.New(env, factory.WithCustomizer(customize))
	if err != nil {
		return nil, err
	}
	locks, lockErr := lock.New(f)
	semaphores, semaphoreErr := semaphore.New(f)
	collectionsClient, collectionsErr := collections.New(f)
	latches, latchErr := latch.New(f)
	trees, treeErr := tree.New(f)
	if err := errors.Join(lockErr, semaphoreErr, collectionsErr, latchErr, treeErr); err != nil {
		return nil, err
	}
	return &clients{
		factory: f, locks: locks, semaphore: semaphores.Semaphore(string(Permit), PermitCount),
		collections: collectionsClient, latches: latches, trees: trees,
	}, nil
}
