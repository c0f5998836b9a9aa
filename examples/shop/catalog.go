package main

import (
	"context"
	"errors"
	"time"

	"github.com/rediboot/rediboot/modules/collections"
)

var errNoProduct = errors.New("no such product; try desk or lamp")

type product struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// readDatabase stands for the slow system of record.
func readDatabase() map[string]product {
	return map[string]product{
		"desk": {Name: "Walnut desk", Cents: 24900},
		"lamp": {Name: "Brass lamp", Cents: 5900},
	}
}

type catalog struct {
	cache *collections.MapCache[string, product]
}

func newCatalog(c *collections.Client) *catalog {
	return &catalog{cache: collections.NewMapCache[string, product](c, "products")}
}

// findProduct queries the database once, however many processes miss the cache together.
func (c *catalog) findProduct(ctx context.Context, id string) (product, error) {
	return c.cache.GetOrLoad(ctx, id, time.Minute, func(context.Context) (product, error) {
		if p, ok := readDatabase()[id]; ok {
			return p, nil
		}
		return product{}, errNoProduct
	})
}
