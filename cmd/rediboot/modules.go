package main

import (
	"github.com/spf13/cobra"

	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
)

// module is the section of a module that is linked into this program.
type module struct {
	name string
	// explainInstance returns the section's settings. With a nil env, those are the defaults.
	explain   func(env *properties.Environment, instance string) ([]properties.Setting, error)
	listNotes func(env *properties.Environment, instance string) []string
}

func addSectionFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "section", nil, "accept redis.`NAME`.*, the section of one of the app's own modules; may be repeated")
}

func listModules() []module {
	return []module{
		newModule("lock", lock.DefaultProperties()),
		newModule("latch", latch.DefaultProperties()),
		newModule("pubsub", pubsub.DefaultProperties()),
		newModule("semaphore", semaphore.DefaultProperties()),
		newModule("collections", collections.DefaultProperties()),
		newModule("tree", tree.DefaultProperties()),
	}
}

func newModule[T any](name string, defaults T) module {
	return module{
		name: name,
		explain: func(env *properties.Environment, instance string) ([]properties.Setting, error) {
			return properties.ExplainModule(env, instance, name, defaults)
		},
		listNotes: func(env *properties.Environment, instance string) []string {
			return properties.ListModuleNotes[T](env, instance, name)
		},
	}
}
