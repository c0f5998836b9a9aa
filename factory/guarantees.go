package factory

import (
	"context"

	"github.com/rediboot/rediboot/internal/router"
)

// Guarantee has the Name of one guarantee of the modules, whether it Holds on the servers, the Detail that was found, and a Fix.
type Guarantee = router.Guarantee

// Guarantees says whether replica acknowledgement, eviction safety, a single server
// behind each address and restart detection hold on the servers. When a module first needs them, those that do not hold are logged.
func (f *Factory) Guarantees(ctx context.Context) ([]Guarantee, error) {
	return f.router.Guarantees(ctx)
}
